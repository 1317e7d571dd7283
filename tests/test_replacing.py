"""`--overwrite` keeps the old dataset whole until the new one is."""

import contextlib
import itertools
import os
import shutil

import apache_beam as beam
import pytest

import shardmill
from shardmill import files
from shardmill.builds import ledger, replacing
from shardmill.dataset.folder import STAGING
from shardmill.pipelines import PrepareClassification
from shardmill.pipelines.write import shards
from tests.support import contents_of, manifest_of, objects_in


@pytest.fixture
def classify_into(run, letters, tmp_path):
    def build(folder, rows, **flags):
        (path := tmp_path / f"{len(rows)}.csv").exists() or path.write_text(rows)
        return run(
            "prepare_classification", train_file=path, tokenizer=letters, output_dir=folder, **flags
        )

    return build


OLD, NEW = "text,label\na,x\nb,y\n", "text,label\nthe rain,wet\nb c,dry\na,dry\n"


def test_a_job_that_fails_leaves_the_old_dataset(classify_into, tmp_path, monkeypatch):
    classify_into(out := tmp_path / "out", OLD, num_shards=2)
    before = contents_of(out)
    assert classify_into(
        out, "text,label\n" + "a,x,y,z\n" * 50 + "a,x\n" * 99, overwrite=True
    ).error
    assert contents_of(out) == before

    with monkeypatch.context() as patch:
        patch.setattr(shards, "commit_dataset", lambda *_: (tmp_path / "no").read_text())
        assert classify_into(out, NEW, overwrite=True).error
    assert {n: data for n, data in contents_of(out).items() if STAGING not in n} == before
    assert shardmill.verify(shardmill.VerifyConfig(data_dir=out))["problems"] == []
    assert "nothing to do" in classify_into(out, OLD, num_shards=2).err
    assert "writing shards 1 of 1" in classify_into(out, NEW).err
    classify_into(tmp_path / "fresh", NEW)
    assert contents_of(out) == contents_of(tmp_path / "fresh")


def test_a_swap_resumes_wherever_it_is_interrupted(classify_into, tmp_path, monkeypatch):
    def failing(function, calls, moment):
        def wrapped(*arguments):
            if (out / STAGING / "meta_data.json").exists() and next(calls) == moment:
                raise OSError(5, "Struck")
            return function(*arguments)

        return wrapped

    classify_into(tmp_path / "fresh", NEW)
    classify_into(tmp_path / "staged", OLD, num_shards=2)
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "swap_in", lambda *_: True)
        classify_into(tmp_path / "staged", NEW, overwrite=True)
    for moment in itertools.count():
        out = shutil.copytree(tmp_path / "staged", tmp_path / str(moment))
        with monkeypatch.context() as patch:
            calls = itertools.count()
            for name in ("copy", "remove", "publish"):
                patch.setattr(files, name, failing(getattr(files, name), calls, moment))
            if classify_into(out, NEW, overwrite=True).status == 0:
                break
        assert "Tokenizing" not in (again := classify_into(out, NEW, overwrite=True)).err
        assert again.status == 0 and contents_of(out) == contents_of(tmp_path / "fresh")
    assert moment > 10


def test_a_staged_dataset_that_lost_a_shard_is_mended_before_it_replaces_anything(
    classify_into, tmp_path, monkeypatch
):
    classify_into(tmp_path / "fresh", NEW)
    classify_into(out := tmp_path / "out", OLD)
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "swap_in", lambda *_: True)
        classify_into(out, NEW, overwrite=True)
    next((out / STAGING).glob("*.tfrecord")).unlink()
    assert "nothing to do" in classify_into(out, OLD).err
    assert classify_into(out, NEW).status == 0
    assert contents_of(out) == contents_of(tmp_path / "fresh")


def test_what_an_earlier_swap_left_behind_does_not_spoil_the_next(
    classify_into, tmp_path, monkeypatch
):
    classify_into(tmp_path / "fresh", NEW, random_seed=7)
    classify_into(out := tmp_path / "out", OLD)
    with monkeypatch.context() as patch:
        patch.setattr(replacing, "discard", lambda staged: os.remove(staged.path("meta_data.json")))
        classify_into(out, NEW, overwrite=True)
    assert classify_into(out, NEW, overwrite=True, random_seed=7).status == 0
    assert contents_of(out) == contents_of(tmp_path / "fresh")


def test_a_pipeline_of_ones_own_swaps_unless_another_job_holds_the_lock(
    classify_into, letters, tmp_path
):
    def run_pipeline(meanwhile):
        pipeline = beam.Pipeline(runner="FnApiRunner")
        pipeline | PrepareClassification(config)
        with meanwhile:
            pipeline.run()
        return manifest_of(out)["train_data_size"]

    classify_into(out := tmp_path / "out", OLD)
    (new := tmp_path / "new.csv").write_text(NEW)
    paths = {"train_file": new, "tokenizer": letters, "output_dir": out}
    config = shardmill.ClassificationConfig(overwrite=True, **paths)
    assert run_pipeline(files.locked(str(out))) == 2
    shutil.rmtree(out / STAGING)
    assert run_pipeline(contextlib.nullcontext()) == 3


def test_in_a_store_the_new_files_are_copied_there(bucket, classify_into, tmp_path):
    classify_into(tmp_path / "fresh", NEW)
    classify_into(bucket[0], OLD, num_shards=2)
    assert classify_into(bucket[0], NEW, overwrite=True).status == 0
    assert objects_in(bucket[0]) == contents_of(tmp_path / "fresh")
