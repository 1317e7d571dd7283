"""Whole runs: what they say and keep, and how they stop and go on."""

import json
import random
import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shardmill import files
from shardmill.training.display import ProgressDisplay
from shardmill.training.engines.tensorflow.engine import TensorFlowEngine
from shardmill.training.loss_monitor import LossMonitor
from tests.support import ROOT, slow
from tests.training.support import (
    finish,
    last_state_of,
    log_of,
    start,
    start_workers,
    wait_for,
    weights_of,
)


def test_a_run_keeps_its_best_model_its_log_and_its_results(run, tuned, weather):
    results = json.loads((tuned / "eval_results.json").read_text())
    scored = [line for line in log_of(tuned) if "eval" in line]
    assert [(x["step"], x["eval"]["examples"]) for x in scored] == [(50, 20), (100, 20), (120, 20)]
    assert results.pop("step") == max(scored, key=lambda line: line["eval"]["accuracy"])["step"]
    assert (results["examples"], results["accuracy"]) == (37, 1)
    assert json.loads(run("evaluate", model_dir=tuned, data_dir=weather).out) == results
    events = EventAccumulator(str(tuned / "tensorboard"), {"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("train/loss")] == list(range(10, 121, 10))
    rates = [line["learning_rate"] for line in log_of(tuned)]
    assert rates[:3] == pytest.approx([0.01 * 10 / 12, 0.01 * 101 / 108, 0.01 * 91 / 108])
    assert len(list((tuned / "checkpoints").iterdir())) == 2


@slow
def test_a_killed_or_stopped_run_ends_as_an_unbroken_one_does(
    grappler, train, weather, small, tmp_path
):
    flags = {"data_dir": weather, "model_config": small, "num_train_steps": 300, "log_steps": 2}
    flags |= {"save_checkpoints_steps": 25, "dropout": 0.2, "learning_rate": 0.003}
    broken = tmp_path / "broken"
    process = start("train", output_dir=broken, **flags)
    wait_for(broken, 20, process)
    process.kill()
    finish(process, status=-signal.SIGKILL)
    process = start("train", output_dir=broken, **flags)
    wait_for(broken, 65, process)
    process.terminate()
    _, said = finish(process, status=128 + signal.SIGTERM)
    saved = int(last_state_of(broken)["updates"])
    assert f"Stopped, with update {saved} saved" in said and saved >= 130
    assert f"Resuming after update {saved}" in train(output_dir=broken, **flags).err

    train(**flags)
    assert log_of(broken) == log_of(tmp_path / "run")
    for of in (last_state_of, weights_of):
        np.testing.assert_equal(of(broken), of(tmp_path / "run"))


@slow
def test_workers_stop_together_and_one_device_goes_on(train, weather, small, tmp_path):
    flags = {"data_dir": weather, "model_config": small, "num_train_steps": 200, "log_steps": 2}
    flags |= {"dropout": 0, "learning_rate": 0.001}
    workers = start_workers(
        "train", output_dir=tmp_path / "mixed", gradient_accumulation_steps=2, **flags
    )
    wait_for(tmp_path / "mixed", 5, *workers)
    workers[1].terminate()
    finish(*workers, status=128 + signal.SIGTERM)
    assert "Resuming" in train(output_dir=tmp_path / "mixed", **flags).err
    train(**flags)
    mixed, plain = ([line["loss"] for line in log_of(tmp_path / name)] for name in ("mixed", "run"))
    assert mixed == pytest.approx(plain, abs=1e-4)


def test_a_finished_run_says_so_and_goes_on_with_more_steps(train, tmp_path):
    first = train(learning_rate=0.01)
    again = train(learning_rate=0.01)
    assert "finished, after 4 updates" in again.err and again.out == first.out
    assert (
        "finished, and --learning_rate was 0.01 and is now 0.02" in train(learning_rate=0.02).error
    )
    assert "--train_batch_size was 32 and is now 8" in train(train_batch_size=8).error
    longer = train(learning_rate=0.01, num_train_steps=8, gradient_accumulation_steps=2)
    assert "it was 0.0025 at the last update, and is 0.00571 at the next" in longer.err
    assert [line["step"] for line in log_of(tmp_path / "run")] == list(range(1, 9))


def test_a_damaged_checkpoint_is_passed_over(train, tmp_path):
    train(save_checkpoints_steps=2)
    last = max((tmp_path / "run" / "checkpoints").iterdir())
    whole = last_state_of(tmp_path / "run")
    last.write_bytes(last.read_bytes()[:-10])
    said = train(save_checkpoints_steps=2).err
    assert f"{last.name} is damaged" in said and "Resuming after update 2" in said
    np.testing.assert_equal(last_state_of(tmp_path / "run"), whole)


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_checkpoint(train, tmp_path):
    train()
    good = last_state_of(tmp_path / "run")
    error = train(num_train_steps=20, learning_rate=1e30).error
    assert "is not finite at update" in error and "checkpoint of update 4 is intact" in error
    np.testing.assert_equal(last_state_of(tmp_path / "run"), good)
    assert train(num_train_steps=6, learning_rate=0.001).status == 0


def test_a_run_that_gets_no_better_stops_early(train, tmp_path):
    flags = {
        "num_train_steps": 50,
        "learning_rate": 0,
        "eval_steps": 2,
        "early_stopping_patience": 2,
    }
    assert json.loads(train(**flags).out)["step"] == 2
    assert log_of(tmp_path / "run")[-1]["step"] == 6
    assert "raise --early_stopping_patience" in train(**flags).err


def test_pretraining_states_its_plan_and_its_encoder_loads_for_fine_tuning(train, prose, tmp_path):
    assert "Pass --num_train_steps" in train(data_dir=prose, num_train_steps=None).error
    assert "max_predictions_per_seq=5, but the trainer was told 10" in (
        train(data_dir=prose, max_predictions_per_seq=10).error
    )
    said = train(data_dir=prose, num_train_steps=None, num_train_epochs=0.5, optimizer="lamb").err
    assert "epochs x 2 in the dataset" in said and "ALBERT made 125,000 updates of 4,096" in said
    flags = {"init_checkpoint": tmp_path / "run", "learning_rate": 0}
    assert "Fresh: classifier." in train(output_dir=tmp_path / "tuned", **flags).err
    before, after = weights_of(tmp_path / "run"), weights_of(tmp_path / "tuned")
    np.testing.assert_equal(
        {name: value for name, value in after.items() if not name.startswith("classifier")},
        {name: value for name, value in before.items() if name.startswith(("encoder", "pooler"))},
    )
    assert (
        "Fresh: none. Unused: none"
        in train(data_dir=prose, output_dir=tmp_path / "more", **flags).err
    )


def test_a_shard_that_is_cut_short_or_damaged_is_named(train, weather, tmp_path):
    data = shutil.copytree(weather, tmp_path / "data")
    shard = data / "train-00001-of-00003.tfrecord"
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-10])
    assert f"{shard.name} has {len(whole) - 10:,} bytes" in train(data_dir=data).error
    assert not (tmp_path / "run").exists()
    shard.write_bytes(whole[:-10] + bytes(10))
    assert f"{shard.name} or its index is damaged" in train(data_dir=data).error


@slow
def test_running_out_of_memory_gives_advice(train, monkeypatch):
    monkeypatch.setattr(TensorFlowEngine, "put", lambda *_: tf.fill([2**30, 2**20], 1.0))
    assert "out of memory. Pass --gradient_accumulation_steps=2" in train().error


def test_other_files_and_other_jobs_are_left_alone(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "notes.txt").write_text("mine")
    assert "already holds files" in train().error
    with files.locked(str(tmp_path / "run")):
        assert "Another job is writing" in train(overwrite=True).error
    assert train(overwrite=True).status == 0 and (tmp_path / "run" / "notes.txt").exists()
    (tmp_path / "link").symlink_to(tmp_path / "run")
    assert "would replace" in train(init_checkpoint=tmp_path / "link", overwrite=True).error
    (tmp_path / "run" / "run.json").unlink()
    assert "even --overwrite leaves it alone" in train(overwrite=True).error


@slow
def test_a_signal_during_an_evaluation_saves_at_once(train, tmp_path, monkeypatch):
    flags = {"eval_steps": 2, "eval_batch_size": 5}
    with monkeypatch.context() as patch:
        patch.setattr(ProgressDisplay, "examples", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert "Stopped, with update 2 saved" in train(**flags).err
    assert [line["step"] for line in log_of(tmp_path / "run")] == [1]
    train(**flags)
    train(output_dir=tmp_path / "unbroken", **flags)
    assert log_of(tmp_path / "run") == log_of(tmp_path / "unbroken")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"gradient_accumulation_steps": 5}, "a multiple of 5"),
        ({"model_config": "bert-huge"}, "neither a JSON file nor one of bert-tiny"),
        ({"model_config": "albert-tiny", "freeze": 1}, "share their weights"),
        ({"freeze": 3}, "the last layer is number 1"),
        ({"strategy": "multi_worker"}, "TF_CONFIG is not set"),
        ({"strategy": "tpu"}, "needs --tpu"),
        ({"data_dir": ROOT / "docs"}, "has no meta_data.json"),
        ({"init_checkpoint": "./nowhere"}, "does not exist"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(train, tmp_path, flags, message):
    assert message in train(**flags).error
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("curve", "warned"),
    [
        ([8, 6, 5, 5, 7, 7, 7, 7, 7], ["Training has collapsed"]),
        ([8, 6, 5, 7, 7, 5, 7, 7, 5], []),
        ([1, 0.1, 1e-4, 1e-4, 1e-4], ["The loss has collapsed"]),
        ([0.7] * 200, []),
        ([0.7, 70, 70], ["The loss has exploded "]),
    ],
)
def test_only_a_lasting_collapse_gives_a_warning(curve, warned):
    rng, watch = random.Random(0), LossMonitor()
    said = [watch.add(level * rng.uniform(0.8, 1.2)) for level in curve for _ in range(50)]
    assert [warning[:22] for warning in said if warning] == warned
