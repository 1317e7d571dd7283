"""One update: its rules, and its independence of the layout."""

import json

import numpy as np
import pytest
import tensorflow as tf

from shardmill import TrainConfig
from shardmill.training.engines import start_engine
from shardmill.training.optimizers import OPTIMIZERS, Slots
from shardmill.training.train_step import DROPOUT_SEED, TrainStep
from tests.support import slow
from tests.training.models import first_batch, fresh_model
from tests.training.support import (
    finish,
    last_state_of,
    log_of,
    losses_of,
    start,
    start_workers,
    weights_of,
)


def adamw(weight, gradient, m, v, step, rate, decay):
    m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
    corrected = rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    kept = 1 - rate * decay * (weight.ndim > 1)
    return kept * weight - corrected * m / (np.sqrt(v) + 1e-6), m, v


def lamb(weight, gradient, m, v, step, rate, decay):
    m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
    update, ratio = m / (np.sqrt(v) + 1e-6), 1
    if weight.ndim > 1:
        update = update + decay * weight
        ratio = np.linalg.norm(weight) / np.linalg.norm(update) or 1
    return weight - rate * ratio * update, m, v


@pytest.mark.parametrize("rule", [adamw, lamb])
def test_optimizers_follow_their_rules(rule):
    rng, optimizer = np.random.default_rng(0), OPTIMIZERS[rule.__name__](0.3)
    for weight in (rng.normal(size=(4, 3)), rng.normal(size=3), np.zeros((2, 2))):
        expected = (weight, 0 * weight, 0 * weight)
        ours = Slots(*(tf.constant(one, tf.float32) for one in expected))
        for step in (1, 2, 3):
            gradient = rng.normal(size=weight.shape)
            ours = optimizer.update(ours, *(tf.cast(x, tf.float32) for x in (gradient, 0.1, step)))
            expected = rule(expected[0], gradient, *expected[1:], step, 0.1, 0.3)
            np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("micro_batches", [1, 2])
def test_an_update_is_the_clipped_gradient_of_the_whole_batch(prose, small, micro_batches):
    """The two examples have 1 and 19 masked tokens."""
    task = fresh_model(prose, small, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    batch = first_batch(prose, task, 2) | {
        "masked_lm_positions": np.int32([range(1, 20)] * 2) % 3 + 1,
        "masked_lm_ids": np.int32([range(5, 24)] * 2),
        "masked_lm_weights": np.float32([[1] + [0] * 18, [1] * 19]),
        DROPOUT_SEED: np.zeros(2, np.uint32),
    }
    variables = {name: weight.value for name, weight in task.weights().items()}
    with tf.GradientTape() as tape:
        sums = task.loss_sums({name: tf.constant(rows) for name, rows in batch.items()}, None)
        loss = sums["masked_lm_loss"] / 20 + sums["sentence_loss"] / 2
    gradients = {n: tf.convert_to_tensor(g) for n, g in tape.gradient(loss, variables).items()}
    norm = np.sqrt(sum(np.sum(np.square(g)) for g in gradients.values()))

    config = TrainConfig(
        data_dir=prose,
        output_dir="unused",
        model_config=small,
        gradient_accumulation_steps=micro_batches,
        max_grad_norm=0.5,
    )
    engine, step = start_engine(config), TrainStep(task, task.weights(), config)
    (row,) = engine.compile_updates(step, ())([(engine.put(batch), 0, 0.1)])
    report, state = dict(zip(step.report_names, row, strict=True)), engine.fetch(step.state)
    assert norm > 0.5
    assert (report["loss"], report["gradient_norm"]) == pytest.approx((float(loss), norm), rel=1e-5)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(state[f"first/{name}"], 0.1 * gradient * 0.5 / norm, atol=1e-7)


@slow
def test_every_layout_gives_the_same_losses_and_scores(grappler, train, prose, small, tmp_path):
    flags = {"data_dir": prose, "model_config": small, "dropout": 0.1, "learning_rate": 0.01}
    flags |= {"num_train_steps": 20, "log_steps": 1, "train_batch_size": 16, "eval_batch_size": 7}
    assert "the CPU, since TensorFlow sees no GPU" in train(**flags).err
    train(output_dir=tmp_path / "accumulated", gradient_accumulation_steps=4, **flags)
    train(output_dir=tmp_path / "compiled", xla=True, **flags)
    recomputing = {"gradient_checkpointing": True, "gradient_accumulation_steps": 2}
    _, said = finish(
        start("train", output_dir=tmp_path / "two", num_replicas=2, **recomputing, **flags)
    )
    assert "16 examples = 2 replicas x 2 micro-batches x 4" in said
    _, said = finish(*start_workers("train", output_dir=tmp_path / "workers", **flags))
    assert "2 CPU replicas on 2 workers" in said

    expected = log_of(tmp_path / "run")
    assert len(expected) == 20 and expected[-1]["loss"] < expected[0]["loss"] - 1
    for name in ("accumulated", "compiled", "two", "workers"):
        log = log_of(tmp_path / name)
        assert [x["loss"] for x in log] == pytest.approx([x["loss"] for x in expected], abs=1e-4)
        assert log[-1]["eval"] == pytest.approx(expected[-1]["eval"], abs=1e-4)


def test_recomputing_draws_the_same_dropout(train, tmp_path):
    for name, flag in (("kept", False), ("recomputed", True)):
        train(output_dir=tmp_path / name, gradient_checkpointing=flag, dropout=0.3)
    train(dropout=0)
    kept, recomputed, without = (
        [line["gradient_norm"] for line in log_of(tmp_path / name)]
        for name in ("kept", "recomputed", "run")
    )
    assert kept == pytest.approx(recomputed, rel=1e-5) and kept != pytest.approx(without, rel=1e-3)


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_learns(train, precision, tmp_path):
    outcome = train(
        precision=precision, num_train_steps=80, learning_rate=0.01, train_batch_size=16
    )
    assert json.loads(outcome.out)["accuracy"] == 1
    assert {value.dtype for value in weights_of(tmp_path / "run").values()} == {np.dtype("f")}


def test_an_overflow_skips_the_update_and_halves_the_scale(train, tmp_path, monkeypatch):
    monkeypatch.setattr("shardmill.training.optimizers.FIRST_LOSS_SCALE", 2.0**40)
    assert train(precision="mixed_float16", num_train_steps=3).status == 0
    assert [line["loss_scale"] for line in log_of(tmp_path / "run")] == [2**40, 2**39, 2**38]
    assert last_state_of(tmp_path / "run")["updates"] == 0


@pytest.mark.parametrize(
    ("freeze", "fixed"),
    [
        ("embeddings", ("encoder.embeddings",)),
        ("1", ("encoder.embeddings", "encoder.blocks.0")),
        ("encoder", ("encoder",)),
    ],
)
def test_frozen_weights_stay_and_the_others_move(train, tuned, tmp_path, freeze, fixed):
    train(init_checkpoint=tuned, freeze=freeze, learning_rate=0.1, gradient_checkpointing=True)
    before, after = weights_of(tuned), weights_of(tmp_path / "run")
    same = {name for name in before if np.array_equal(before[name], after[name])}
    # Softmax ignores the key's bias, so that has no gradient.
    assert {
        n for n in same ^ {n for n in before if n.startswith(fixed)} if "key.bias" not in n
    } == set()


@slow
def test_a_tpu_is_connected_to_and_gets_one_static_shape(train, prose, monkeypatch, tmp_path):
    """The stand-in for the TPU compiles the whole step with XLA, as a TPU does."""
    asked, programs = [], []

    class StandIn(tf.distribute.OneDeviceStrategy):
        def __init__(self, resolver):
            asked.append(resolver)
            super().__init__("/CPU:0")

        def run(self, function, args):
            compiled = tf.function(function, jit_compile=True, autograph=False)
            programs.append({name: rows.shape.as_list() for name, rows in args[0].items()})
            return super().run(compiled, args)

    resolver = tf.distribute.cluster_resolver.TPUClusterResolver
    monkeypatch.setattr(resolver, "connect", lambda name: f"the resolver of {name}")
    monkeypatch.setattr(tf.distribute, "TPUStrategy", StandIn)
    flags = {"data_dir": prose, "train_batch_size": 2, "num_train_steps": 12, "dropout": 0.1}
    assert "1 TPU replica" in train(tpu="mine", eval_batch_size=16, **flags).err
    assert asked == ["the resolver of mine"]
    assert [shapes["input_ids"] for shapes in programs] == [[2, 32], [16, 32]]
    assert programs[0]["masked_lm_ids"] == [2, 5]
    train(output_dir=tmp_path / "cpu", **flags)
    assert losses_of(tmp_path / "run") == pytest.approx(losses_of(tmp_path / "cpu"), abs=1e-4)
