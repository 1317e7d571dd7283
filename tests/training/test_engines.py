"""Neither the engine nor the devices change an update."""

import functools
import json
import shutil
import signal

import pytest

from tests import release
from tests.support import slow
from tests.test_release import FIXTURES, RELEASE
from tests.training.support import (
    finish,
    last_state_of,
    log_of,
    losses_of,
    start_jax_workers,
    wait_for,
)

QUICK = ("dynamic_packed", "classification")
# These have the model and the losses of another dataset.
ALIKE = ("nsp", "glue", "tables_wikisql")
TASKS = [
    pytest.param(name, marks=() if name in QUICK else slow)
    for name in RELEASE["losses"]
    if name not in ALIKE
]


def close_to(expected):
    return pytest.approx(expected, abs=1e-4)


@pytest.fixture(scope="module")
def trained_on_jax(every_task, run_on_jax):
    """Returns the folder of a run of ten updates."""

    @functools.cache
    def trained_on_jax(name, **changes):
        folder = every_task[0] / " ".join(map(str, ("jax", name, *changes.items())))
        flags = release.training_flags(every_task[0], name) | {"dropout": 0.1} | changes
        outcome = run_on_jax("train", output_dir=folder, **flags)
        assert outcome.status == 0, outcome.err
        return folder

    return trained_on_jax


@pytest.mark.parametrize("name", TASKS)
def test_without_dropout_the_losses_are_those_of_the_release(name, trained_on_jax):
    assert losses_of(trained_on_jax(name, dropout=0)) == close_to(RELEASE["losses"][name])


@pytest.mark.parametrize("name", TASKS)
def test_with_dropout_tensorflow_and_eight_devices_with_a_sharded_state_give_the_same(
    name, trained_on_jax, every_task, run, tmp_path
):
    run("train", output_dir=tmp_path, dropout=0.1, **release.training_flags(every_task[0], name))
    on_jax = trained_on_jax(name, num_replicas=8, shard_state=True)
    assert losses_of(on_jax) == close_to(losses_of(tmp_path)) != RELEASE["losses"][name]
    assert log_of(on_jax)[-1]["eval"] == pytest.approx(log_of(tmp_path)[-1]["eval"], abs=1e-3)


@pytest.mark.parametrize("name", TASKS)
def test_and_so_does_one_device(name, trained_on_jax):
    sharded = trained_on_jax(name, num_replicas=8, shard_state=True)
    assert losses_of(sharded) == close_to(losses_of(trained_on_jax(name)))


@slow
@pytest.mark.parametrize(
    "layout",
    [
        {"num_replicas": 8},
        {"num_replicas": 2, "gradient_accumulation_steps": 2, "gradient_checkpointing": True},
    ],
    ids=str,
)
def test_other_layouts_give_the_same(layout, trained_on_jax):
    one, other = trained_on_jax("dynamic_packed"), trained_on_jax("dynamic_packed", **layout)
    assert losses_of(other) == close_to(losses_of(one))
    assert log_of(other)[-1]["eval"] == close_to(log_of(one)[-1]["eval"])


def test_a_run_goes_from_one_engine_to_the_other_and_back(
    train, run_on_jax, weather, small, tmp_path
):
    flags = {"data_dir": weather, "model_config": small, "log_steps": 1, "dropout": 0.1}
    flags |= {"decay": "none", "warmup_proportion": 0, "learning_rate": 0.01}
    run_on_jax("train", output_dir=tmp_path / "whole", num_train_steps=9, **flags)
    flags["output_dir"] = tmp_path / "run"
    run_on_jax("train", num_train_steps=3, **flags)
    assert "Resuming after update 3" in train(num_train_steps=6, **flags).err
    said = run_on_jax("train", num_train_steps=9, num_replicas=4, shard_state=True, **flags).err
    assert "Resuming after update 6" in said and "4 CPU replicas, with JAX" in said
    assert losses_of(tmp_path / "run") == close_to(losses_of(tmp_path / "whole"))
    forms = (
        {name: (one.shape, one.dtype) for name, one in last_state_of(folder).items()}
        for folder in (tmp_path / "run", tmp_path / "whole")
    )
    assert next(forms) == next(forms)


def test_a_run_of_the_release_goes_on_alike_on_both_engines(run, run_on_jax, tmp_path):
    flags = {"data_dir": FIXTURES / "classification", "model_config": "model.json"}
    flags |= {"learning_rate": 0.05, "train_batch_size": 4, "num_train_steps": 24}
    for name, runner in (("tensorflow", run), ("jax", run_on_jax)):
        folder = shutil.copytree(FIXTURES / "run", tmp_path / name)
        assert "Resuming after update 20" in runner("train", output_dir=folder, **flags).err
    assert losses_of(tmp_path / "jax") == close_to(losses_of(tmp_path / "tensorflow"))


@slow
def test_two_processes_lose_either_one_and_one_goes_on(run_on_jax, prose, small, tmp_path):
    flags = {"data_dir": prose, "model_config": small, "num_train_steps": 400, "log_steps": 1}
    flags |= {"train_batch_size": 8, "dropout": 0.1, "learning_rate": 0.0003}
    flags |= {"save_checkpoints_steps": 10, "eval_steps": 400, "length_buckets": False}
    run_on_jax("train", output_dir=tmp_path / "whole", **flags)
    flags["output_dir"] = broken = tmp_path / "broken"
    for victim, lines, sharded in ((0, 25, False), (1, 60, True)):
        workers = start_jax_workers("train", shard_state=sharded, **flags)
        wait_for(broken, max(lines, victim and len(log_of(broken)) + 25), *workers)
        workers[victim].kill()
        said = workers[1 - victim].stderr
        assert victim == 0 or any("Another worker stopped" in line for line in said)
        for worker in workers:  # JAX lets a survivor wait 100 seconds for its peers' heartbeats.
            worker.kill()
            worker.communicate()

    workers = start_jax_workers("train", **flags)
    wait_for(broken, len(log_of(broken)) + 3, *workers)
    workers[1].terminate()
    _, said = finish(*workers, status=128 + signal.SIGTERM)
    saved = int(last_state_of(broken)["updates"])
    assert "2 CPU replicas on 2 workers" in said and f"with update {saved} saved" in said
    assert f"Resuming after update {saved}." in run_on_jax("train", **flags).err
    assert losses_of(broken) == close_to(losses_of(tmp_path / "whole"))


@slow
def test_the_other_commands_give_the_same_on_jax(run, run_on_jax, tuned, weather, small, tmp_path):
    def outcomes(runner, folder):
        flags = {"model_dir": tuned, "data_dir": weather}
        runner("predict", output_dir=folder / "predicted", split="dev", **flags)
        runner("export", model_dir=tuned, format="huggingface", output_dir=folder / "exported")
        student = {"model_config": small, "num_train_steps": 4, "log_steps": 1}
        runner("distill", data_dir=weather, teacher=tuned, output_dir=folder / "student", **student)
        lines = next((folder / "predicted").glob("*.jsonl")).read_text().splitlines()
        return (
            json.loads(runner("evaluate", **flags).out),
            [json.loads(line)["probabilities"]["wet"] for line in lines],
            losses_of(folder / "student"),
            (folder / "exported" / "model.safetensors").read_bytes(),
        )

    *numbers, exported = outcomes(run, tmp_path / "tensorflow")
    assert outcomes(run_on_jax, tmp_path / "jax") == (*map(close_to, numbers), exported)


@slow
@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_stays_close(precision, trained_on_jax):
    half, full = (
        losses_of(trained_on_jax("dynamic_packed", **own)) for own in ({"precision": precision}, {})
    )
    assert half == pytest.approx(full, abs=0.05) and half != close_to(full)


def test_the_log_gives_the_speed_the_utilization_and_the_wait(trained_on_jax):
    folder = trained_on_jax("classification", dropout=0, peak_tflops=2, num_train_steps=3)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert 0 <= last["input_wait_share"] <= 1
    flops = last["model_flops_per_second"]
    assert last["model_flops_utilization"] == pytest.approx(flops / 2e12, rel=2e-3)
    dense = 6 * (4 * 16 * 16 + 2 * 16 * 32)  # Each token also attends to between 1 and 32 tokens.
    assert dense + 12 * 16 < flops / last["tokens_per_second"] < dense + 12 * 16 * 32.1


@slow
def test_asking_for_the_other_engine_runs_a_child_process(run, tuned, weather):
    flags = {"model_dir": tuned, "data_dir": weather}
    own, other = (run("evaluate", engine=name, **flags) for name in ("tensorflow", "jax"))
    assert json.loads(other.out) == close_to(json.loads(own.out))
    assert (
        "has no meta_data.json"
        in run("evaluate", engine="jax", **flags | {"data_dir": tuned / "model"}).error
    )


def test_what_an_engine_lacks_is_named(run, run_on_jax, tuned, weather, tmp_path):
    flags = {"model_dir": tuned, "data_dir": weather}
    assert "--shard_state needs --engine=jax" in run("evaluate", shard_state=True, **flags).error
    assert "pip install '.[train]'" in run_on_jax("evaluate", engine="tensorflow", **flags).error
    assert "JAX finds no TPU" in run_on_jax("evaluate", strategy="tpu", **flags).error
    outcome = run_on_jax("export", model_dir=tuned, format="saved_model", output_dir=tmp_path)
    assert "A SavedModel needs tensorflow" in outcome.error


def test_a_gpu_that_cannot_be_used_gets_a_warning(run, tuned, weather, tmp_path, monkeypatch):
    (tmp_path / "nvidia0").touch()
    present = {"GPU": f"{tmp_path}/nvidia[0-9]*"}
    monkeypatch.setattr("shardmill.training.engines.accelerators._DEVICE_FILES", present)
    monkeypatch.delenv("JAX_PLATFORMS")
    said = run("evaluate", model_dir=tuned, data_dir=weather).err
    assert "HAS A GPU, BUT TENSORFLOW CANNOT USE IT" in said and "--engine=jax" in said
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "GPU, BUT" not in run("evaluate", model_dir=tuned, data_dir=weather).err
