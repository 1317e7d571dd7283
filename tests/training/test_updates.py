"""One update: its rules, and its independence of the layout."""

import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf

from shardmill import TrainConfig
from shardmill.data.opening import open_dataset
from shardmill.models.checkpoints.loading import initialize_weights
from shardmill.models.config_files import encoder_config_named
from shardmill.training import devices as choosing
from shardmill.training.input_pipeline.batches import batches
from shardmill.training.model_loading import make_model, spec_to_train
from shardmill.training.optimizers import OPTIMIZERS
from shardmill.training.train_step import TrainStep
from tests.support import slow
from tests.training.support import finish, last_state_of, log_of, start, start_workers, weights_of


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
    rng = np.random.default_rng(0)
    values = [rng.normal(size=(4, 3)), rng.normal(size=3), np.zeros((2, 2))]
    variables = {str(n): tf.Variable(value, dtype=tf.float32) for n, value in enumerate(values)}
    optimizer, states = OPTIMIZERS[rule.__name__](variables, 0.3), [(v, 0, 0) for v in values]
    for step in (1, 2, 3):
        gradients = [rng.normal(size=value.shape) for value in values]
        optimizer.apply([tf.constant(g, tf.float32) for g in gradients], tf.constant(0.1))
        pairs = zip(states, gradients, strict=True)
        states = [rule(w, g, m, v, step, 0.1, 0.3) for (w, m, v), g in pairs]
        for variable, (expected, _, _) in zip(variables.values(), states, strict=True):
            np.testing.assert_allclose(variable, expected, atol=1e-5)


def model_for(folder, small):
    dataset = open_dataset(str(folder))
    task = make_model(spec_to_train(dataset, encoder_config_named(str(small)), None))
    initialize_weights(task.weights(), 0.2, 0)
    names = (*task.token_features, *task.other_features)
    return task, batches(dataset.splits("train")[0], names, 2, seed=0)


@pytest.mark.parametrize("micro_batches", [1, 2])
def test_an_update_is_the_clipped_gradient_of_the_whole_batch(prose, small, micro_batches):
    """The two examples have 1 and 19 masked tokens."""
    task, stream = model_for(prose, small)
    batch = next(iter(stream)) | {
        "masked_lm_positions": tf.constant([range(1, 20)] * 2) % 3 + 1,
        "masked_lm_ids": tf.constant([range(5, 24)] * 2),
        "masked_lm_weights": tf.constant([[1.0] + [0.0] * 18, [1.0] * 19]),
    }
    weights = task.weights()
    with tf.GradientTape() as tape:
        sums = task.loss_sums(batch, None)
        loss = sums["masked_lm_loss"] / 20 + sums["sentence_loss"] / 2
    gradients = {n: tf.convert_to_tensor(g) for n, g in tape.gradient(loss, weights).items()}
    norm = np.sqrt(sum(np.sum(np.square(g)) for g in gradients.values()))

    config = TrainConfig(
        data_dir=prose,
        output_dir="unused",
        model_config=small,
        gradient_accumulation_steps=micro_batches,
        max_grad_norm=0.5,
    )
    calm = make_model(dataclasses.replace(task.spec, encoder=task.spec.encoder.with_dropout(0)))
    initialize_weights(calm.weights(), 0.2, 0)
    train_step = TrainStep(
        calm, OPTIMIZERS["adamw"](calm.weights(), 0), choosing.choose_devices(config), config
    )
    (report,) = train_step.run(iter(tf.data.Dataset.from_tensors(batch)), 0, [0.1])
    assert norm > 0.5
    assert (report["loss"], report["gradient_norm"]) == pytest.approx((float(loss), norm), rel=1e-5)
    for name, gradient in gradients.items():
        first_moment = train_step.state()[f"first/{name}"]
        np.testing.assert_allclose(first_moment, 0.1 * gradient * 0.5 / norm, atol=1e-7)


@slow
def test_every_layout_gives_the_same_losses_and_scores(train, prose, small, tmp_path):
    flags = {"data_dir": prose, "model_config": small, "dropout": 0, "learning_rate": 0.01}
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


@slow
@pytest.mark.parametrize("name", ["prose", "weather", "rainfall"])
def test_each_tasks_step_compiles_with_static_shapes(name, small, request):
    folder = request.getfixturevalue(name)
    task, stream = model_for(folder, small)
    config = TrainConfig(data_dir=folder, output_dir="unused", model_config=small)
    like_a_tpu = dataclasses.replace(choosing.choose_devices(config), kind="TPU")
    train_step = TrainStep(task, OPTIMIZERS["lamb"](task.weights(), 0.01), like_a_tpu, config)
    assert all(spec.shape.is_fully_defined() for spec in stream.element_spec.values())
    arguments = (next(iter(stream)), tf.constant(0), tf.constant(0.1))
    for function, given in ((train_step._update, arguments), (task.outputs, arguments[:1])):
        whole = tf.function(function, jit_compile=True, autograph=False)
        assert "<=" not in whole.experimental_get_compiler_ir(*given)("hlo")  # A dynamic size.
        assert all(np.isfinite(value).all() for value in whole(*given).values())


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_learns(train, precision, tmp_path):
    outcome = train(
        precision=precision, num_train_steps=80, learning_rate=0.01, train_batch_size=16
    )
    assert json.loads(outcome.out)["accuracy"] == 1
    assert {value.dtype for value in weights_of(tmp_path / "run").values()} == {np.dtype("f")}


def test_an_overflow_skips_the_update_and_halves_the_scale(train, tmp_path, monkeypatch):
    monkeypatch.setattr("shardmill.training.optimizers._FIRST_SCALE", 2.0**40)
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


def test_the_tpu_strategy_is_set_up_as_tensorflow_documents(train, monkeypatch, tmp_path):
    asked = []
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver
    monkeypatch.setattr(resolver, "connect", lambda name: asked.append(name) or "resolver")
    stand_in = tf.distribute.OneDeviceStrategy("/CPU:0")
    monkeypatch.setattr(tf.distribute, "TPUStrategy", lambda r: asked.append(r) or stand_in)
    assert "1 TPU replicas" in train(tpu="mine").err
    assert asked == ["mine", "resolver"] and len(log_of(tmp_path / "run")) == 4
