"""Interruptions, damage, rivals and late attempts."""

import json
import shutil
from unittest import mock

import pytest

import shardmill
from shardmill import files
from shardmill.beam_runner import choose_runner
from shardmill.builds.ledger import BuildSuperseded, Ledger
from shardmill.dataset.folder import STAGING, WORK, DatasetFolder
from shardmill.pipelines import PreparePretraining, build
from shardmill.pipelines.write import commit
from shardmill.pipelines.write import shards as writing
from shardmill.pipelines.write.shards import WRITE
from tests.faults.trials import run_trials
from tests.support import contents_of, slow


@pytest.fixture
def prepare(run, corpus, tmp_path, monkeypatch):
    """Builds four parts into `tmp_path`."""
    monkeypatch.setattr("shardmill.tasks.pretraining.plan.count_parts", lambda *_: 4)
    paths = {"input_file": corpus.path, "tokenizer": corpus.vocab, "output_dir": tmp_path}
    return lambda **flags: run(
        "prepare_pretraining", max_seq_length=64, dupe_factor=1, **paths | flags
    )


@pytest.fixture
def unfinished(prepare, monkeypatch):
    """Leaves a build that lacks only its manifest."""

    def unfinished(**flags):
        with monkeypatch.context() as patch:
            patch.setattr(commit, "damaged_files", lambda *_: ["a shard"])
            assert prepare(**flags).status == 1

    return unfinished


def times_of(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.tfrecord")}


@slow
def test_builds_struck_at_seeded_moments_resume_to_the_same_bytes(tmp_path):
    assert len(set(run_trials(tmp_path, count=7, tasks=1))) == 7


def test_damaged_shards_and_receipts_are_made_again_and_nothing_else(prepare, unfinished, tmp_path):
    unfinished()
    before, receipts = times_of(tmp_path), tmp_path / WORK / "receipts" / "write"
    shards, whole = sorted(before), {name: (tmp_path / name).read_bytes() for name in before}
    (tmp_path / shards[0]).write_bytes(whole[shards[0]][:-1])
    (receipts / "1").write_bytes((receipts / "1").read_bytes()[:40])
    (receipts / "2").unlink()
    assert "reused: scanning 1 of 1; tokenizing 1 of 1; writing shards 1 of 4." in prepare().err
    assert [name for name in shards if times_of(tmp_path)[name] == before[name]] == shards[3:]
    assert {name: (tmp_path / name).read_bytes() for name in shards} == whole
    assert not (tmp_path / WORK).exists()


@pytest.mark.parametrize("shards", [4, 2])
def test_a_finished_dataset_gets_back_only_what_it_lost(prepare, tmp_path, shards):
    prepare(num_shards=shards)
    whole, before = contents_of(tmp_path), times_of(tmp_path)
    (tmp_path / (lost := max(before))).unlink()
    shutil.rmtree(tmp_path / "tokenizer")
    assert f"1 file, such as {lost}" in prepare(num_shards=shards).err
    assert contents_of(tmp_path) == whole
    assert [name for name in before if times_of(tmp_path)[name] != before[name]] == [lost]


def test_work_by_other_versions_is_never_mixed_in(prepare, unfinished, monkeypatch):
    unfinished()
    with monkeypatch.context() as patch:
        newer = build.library_versions() | {"numpy": "9.0"}
        patch.setattr(build, "library_versions", lambda: newer)
        assert "and is now 9.0. Change that back" in prepare().error
    assert prepare().status == 0
    monkeypatch.setattr(build, "library_versions", lambda: newer)
    assert "nothing to do" in prepare().err


def test_a_worker_with_other_versions_refuses(corpus, tmp_path):
    config = shardmill.PretrainingConfig(
        input_file=corpus.path, tokenizer=corpus.vocab, output_dir=tmp_path
    )
    own = PreparePretraining(config)._build
    own.versions["sentencepiece"] = "0.1"
    with pytest.raises(shardmill.ShardmillError, match=r"and the driver 0\.1"):
        _ = own.tokenizer


def test_a_second_driver_is_turned_away(prepare, tmp_path):
    with files.locked(str(tmp_path)):
        assert "Another job is writing" in prepare(overwrite=True).error
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_duplicate_attempt_that_outlasts_the_job_damages_nothing(
    prepare, unfinished, tmp_path, where, request
):
    root = str(tmp_path)
    if where == "s3":
        request.getfixturevalue("minio")
        root = f"s3://bucket/{tmp_path.name}"
    unfinished(output_dir=root)
    ledger = Ledger(
        DatasetFolder(root), json.loads(files.read_bytes(f"{root}/build.json"))["fingerprint"]
    )
    shard, states = "train-00000-of-00004.tfrecord", []

    def state():
        return {name: files.read_bytes(f"{root}/{name}") for name in files.sizes_under(root)}

    def duplicate(attempt):
        with attempt.publishing(shard) as output:
            output.write(b"half")
            assert prepare(output_dir=root).status == 0  # Meanwhile, the job ends.
            states.append(state())
            raise ZeroDivisionError

    def late(attempt):
        with attempt.publishing(shard) as output:
            output.write(b"other")

    with pytest.raises(ZeroDivisionError):
        ledger.once(WRITE, 99, duplicate)
    with pytest.raises(BuildSuperseded):
        ledger.once(WRITE, 0, late)
    assert [state()] == states and WORK not in files.list_folder(root)

    unfinished(output_dir=root, overwrite=True, random_seed=1)
    before = state()
    with pytest.raises(BuildSuperseded):
        ledger.once(WRITE, 0, late)
    assert state() == before


def test_a_repair_that_loses_its_list_becomes_a_whole_build(prepare, unfinished, tmp_path):
    prepare(num_shards=3)
    whole = contents_of(tmp_path)
    (tmp_path / max(times_of(tmp_path))).unlink()
    unfinished(num_shards=3)
    (tmp_path / WORK / "repair.json").write_text("{")
    assert "writing shards 2 of 2; joining shards 1 of 1" in prepare(num_shards=3).err
    assert contents_of(tmp_path) == whole


def test_a_failure_never_lifts_the_protection_of_shards(prepare, tmp_path, monkeypatch):
    def refuse(*_):
        raise shardmill.ShardmillError("No.")

    prepare()
    (tmp_path / max(times_of(tmp_path))).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(writing, "_list_parts", refuse)
        assert prepare().error == "Error: No."
    assert "holds another build" in prepare(random_seed=1).error


def test_a_glob_that_covers_the_output_does_not_read_it(prepare, corpus, tmp_path):
    shutil.copy(corpus.path, tmp_path)
    flags = {"input_file": tmp_path, "output_dir": tmp_path / "out"}
    assert prepare(**flags).status == 0
    assert "nothing to do" in prepare(**flags).err


def test_a_pipeline_of_ones_own_tidies_up_even_at_its_second_try(corpus, tmp_path, monkeypatch):
    def twice(*arguments):
        with mock.patch.object(Ledger, "close"):
            finish(*arguments)
        return finish(*arguments)

    finish, paths = writing.commit_dataset, {"input_file": corpus.path, "tokenizer": corpus.vocab}
    monkeypatch.setattr(writing, "commit_dataset", twice)
    config = shardmill.PretrainingConfig(output_dir=tmp_path, dupe_factor=1, **paths)
    choose_runner(shardmill.RunOptions(num_workers=1)).run(PreparePretraining(config))
    assert (tmp_path / "meta_data.json").exists() and not (tmp_path / WORK).exists()


def test_a_working_file_that_is_damaged_inside_is_made_again(prepare, unfinished, tmp_path):
    prepare()
    whole = contents_of(tmp_path)
    unfinished(overwrite=True)
    shutil.rmtree(tmp_path / STAGING / WORK / "receipts" / "write")
    (ids,) = (tmp_path / STAGING / WORK / "tokens").glob("*.ids")
    ids.write_bytes((data := ids.read_bytes())[:4096] + bytes(64) + data[4160:])
    assert prepare().status == 0
    assert contents_of(tmp_path) == whole
