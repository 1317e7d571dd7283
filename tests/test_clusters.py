"""Dask for real, and Dataflow as far as its job graph."""

import importlib.metadata
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import pytest

import shardmill
from shardmill.beam_runner import dataflow, shipping
from tests import worker_tasks
from tests.support import contents_of, objects_in, run_program, slow, upload
from tests.test_beam_runner import run_units

CLOUD = ["--project=my-project", "--region=us-central1", "--no_auth"]


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        yield {"runner": "DaskRunner", "dask_client_address": cluster.scheduler_address}


@slow
def test_dask_finishes_a_local_pretraining_build_with_the_same_bytes(
    run, cluster, corpus, tmp_path, monkeypatch
):
    (tmp_path / "large.txt").write_text("\n\n".join(corpus.texts * 4))
    flags = {"input_file": tmp_path / "large.txt", "tokenizer": corpus.vocab, "num_shards": 3}
    flags |= {"max_seq_length": 128, "dev_fraction": 0.1, "dedup": "near"}
    run("prepare_pretraining", output_dir=tmp_path / "local", num_workers=1, **flags)
    assert run("prepare_pretraining", output_dir=tmp_path / "dask", **flags, **cluster).status == 0
    assert contents_of(tmp_path / "dask") == contents_of(tmp_path / "local")

    with monkeypatch.context() as patch:
        patch.setattr(
            "shardmill.builds.shard_writer.write_part", lambda *_: (tmp_path / "no").read_text()
        )
        assert run(
            "prepare_pretraining", output_dir=tmp_path / "both", num_workers=1, **flags
        ).error
    assert (
        "; tokenizing"
        in run("prepare_pretraining", output_dir=tmp_path / "both", **flags, **cluster).err
    )
    assert contents_of(tmp_path / "both") == contents_of(tmp_path / "local")


@slow
def test_a_mistake_on_a_dask_worker_is_one_message(run, cluster, letters, tmp_path):
    (tmp_path / "one.txt").write_text("a b\nc d\n")
    flags = {"input_file": tmp_path / "one.txt", "tokenizer": letters, "objective": "nsp"}
    assert (
        "second document"
        in run("prepare_pretraining", output_dir=tmp_path / "out", **flags, **cluster).error
    )


@slow
def test_one_command_starts_dask_and_builds_glue_in_s3(run, minio, data, bert, tmp_path):
    flags = ["prepare_glue", "--task_name=MRPC", f"--tokenizer={bert}"]
    run(*flags, data_dir=data / "glue", output_dir=tmp_path)
    url = upload(data / "glue" / "MRPC", "s3://bucket/dask/MRPC")
    flags += [f"--data_dir={url}", "--output_dir=s3://bucket/dask/out"]
    outcome = run_program(*flags, "--runner=DaskRunner", "--num_workers=2")
    assert outcome.status == 0 and "distributed" not in outcome.err, outcome.err
    assert objects_in("s3://bucket/dask/out") == contents_of(tmp_path)


@slow
def test_dask_spreads_the_units_and_runs_each_once(tmp_path):
    results = run_units(tmp_path, worker_tasks.leave_a_mark, list(range(16)), 2, "DaskRunner")
    assert len({result["pid"] for result in results}) == 2
    assert len(list(tmp_path.glob("*.mark"))) == 16


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (CLOUD[2:], "needs --project and --region"),
        ([*CLOUD, "--region=us-central1-a"], "not a zone"),
        (CLOUD, "is on this machine"),
        (["--runner=FlinkRunner", "--job_server_java_launcher=no-java"], "needs Java"),
        (["--runner=DaskRunner", "--no_wait_until_finish"], "ends with this process"),
        (["--runner=NoRunner"], "--runner=NoRunner cannot be used"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_written(
    run, corpus, tmp_path, flags, message
):
    paths = {"input_file": corpus.path, "tokenizer": corpus.vocab, "output_dir": tmp_path / "out"}
    assert message in run("prepare_pretraining", "--runner=DataflowRunner", *flags, **paths).error
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("bucket", ["emulated"], indirect=True)
def test_dataflows_job_graph_has_all_that_the_job_needs(bucket, corpus, tmp_path, monkeypatch):
    for number in range(50):
        (tmp_path / f"file{number}.txt").write_text(corpus.texts[number])
    url, results = upload(tmp_path, "gs://bucket/dataflow/in"), []
    monkeypatch.setattr(dataflow.Dataflow, "_wait_for", lambda _, result: results.append(result))
    config = shardmill.PretrainingConfig(
        input_file=url, tokenizer=corpus.vocab, output_dir="gs://bucket/dataflow/out"
    )
    offline = ["--dry_run=true", "--requirements_cache=skip", "--temp_location=gs://bucket/temp"]
    options = shardmill.RunOptions(
        runner="DataflowRunner", num_workers=7, beam_args=CLOUD + offline
    )
    assert shardmill.prepare_pretraining(config, options) == {}
    assert "tokenizer/vocab.txt" in objects_in(config.output_dir)

    job = results[0].job
    assert job.options.get_all_options()["num_workers"] == 7
    graph = job.proto_pipeline.components
    (environment,) = graph.environments.values()
    staged = str(environment.dependencies)
    assert (
        f"shardmill-{shardmill.__version__}-py3-none-any.whl" in staged and "requirements" in staged
    )
    steps = {step.unique_name.partition("/")[2]: step for step in graph.transforms.values()}
    for stage in ("Tokenize", "Shuffle_1", "WriteDataset/Write", "WriteDataset/Join"):
        spread = steps[f"{stage}/Spread"]
        assert spread.spec.urn == "beam:transform:group_by_key:v1"
        assert set(spread.outputs.values()) <= set(steps[f"{stage}/Run"].inputs.values())
    assert "WriteDataset/WriteManifest" in steps
    assert b"file49" not in job.proto_pipeline.SerializeToString()


def test_the_shipped_wheel_is_this_package_at_these_versions(tmp_path):
    wheel = shipping.write_wheel(str(tmp_path))
    pins = Path(shipping.write_requirements(str(tmp_path))).read_text().split()
    for name in ("numba", "llvmlite", "sentencepiece"):
        assert f"{name}=={importlib.metadata.version(name)}" in pins
    assert not [pin for pin in pins if pin.startswith(("tensorflow", "apache-beam"))]
    assert "shardmill/pipelines/write/shards.py" in zipfile.ZipFile(wheel).namelist()
    install = ["pip", "install", "--no-deps", "--no-compile", "--target", tmp_path / "site", wheel]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    (installed,) = importlib.metadata.distributions(path=[str(tmp_path / "site")])
    assert set(installed.requires) == {
        *pins,
        f"apache-beam=={importlib.metadata.version('apache-beam')}",
    }


def test_a_custom_image_gets_no_pins_to_install(tmp_path):
    flags = [*CLOUD, "--sdk_container_image=mine"]
    runner = dataflow.Dataflow(shardmill.RunOptions(beam_args=flags))
    (staged,) = runner._with_package(str(tmp_path))[len(flags) :]
    wheel = zipfile.Path(staged.partition("=")[2], f"shardmill-{shardmill.__version__}.dist-info/")
    assert "Requires-Dist" not in (wheel / "METADATA").read_text()


def test_ctrl_c_says_that_a_dataflow_job_goes_on_and_how_to_stop_it():
    result = mock.Mock(
        job_id=lambda: "job-7", **{"wait_until_finish.side_effect": KeyboardInterrupt}
    )
    runner = dataflow.Dataflow(shardmill.RunOptions(beam_args=CLOUD))
    with pytest.raises(KeyboardInterrupt, match=r"goes on.*cancel job-7 .*--region=us-central1"):
        runner._wait_for(result)
