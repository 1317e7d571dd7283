"""Masks that the trainer draws, and sequences of several examples."""

import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf

import shardmill
from shardmill import rng as draws
from shardmill.data.opening import open_dataset
from shardmill.dataset.reading import Masking
from shardmill.features.documents import WORD_START
from shardmill.features.masking import MaskingParams, masked_columns
from shardmill.models.checkpoints.loading import initialize_weights
from shardmill.models.config_files import encoder_config_named
from shardmill.training.input_pipeline.batches import batches
from shardmill.training.input_pipeline.masking import masked
from shardmill.training.model_loading import make_model, spec_to_train
from tests.support import CLS, MASK, SEP, examples_in, records_of, slow, unmasked
from tests.training.conftest import QUIET
from tests.training.support import last_state_of, log_of

SLOTS = ("masked_lm_positions", "masked_lm_ids", "masked_lm_weights")


@pytest.fixture(scope="module")
def packed(home, letters, prose):
    config = shardmill.PretrainingConfig(
        input_file=home / "prose.txt",
        tokenizer=letters,
        output_dir=home / "packed prose",
        max_seq_length=32,
        dev_fraction=0.1,
        masking="dynamic",
        pack=True,
    )
    shardmill.prepare_pretraining(config, QUIET)
    return home / "packed prose"


def epochs_of(folder, count, seed=1):
    dataset = shardmill.open_dataset(folder)
    stream = dataset.tf_dataset(batch_size=10**6, seed=seed, epochs=count)
    return next(stream.as_numpy_iterator())


@pytest.mark.parametrize("seed", range(8))
def test_tensorflow_makes_the_choices_of_the_compiled_recipe(seed):
    rng, rows, length = np.random.default_rng(seed), 40, 96
    most, paired = (1, 6)[seed % 2], seed % 3 > 0
    a, b = (rng.integers(low, 48 // most + 1, (rows, most)) for low in (3, 2))
    real = np.arange(most) < rng.integers(1, most + 1, (rows, 1))
    a, b = a * real, b * real * paired
    used = np.arange(length) < (a + b).sum(axis=1, keepdims=True)
    ids = (rng.integers(5, 99, (rows, length)) * used).astype(np.int32)
    marked = ids + np.int32(WORD_START) * (used & (rng.random(ids.shape) < rng.random()))
    units = {"whole_words": seed < 6, "ngram": int(rng.integers(1, 6))}
    ordinary = np.arange(5, 99, dtype=np.int32)
    recipe = MaskingParams(
        rng.choice([0.15, 0.5]), int(rng.integers(4, 50)), MASK, ordinary, **units
    )
    keys = rng.integers(-(2**63), 2**63, rows)
    own_keys = np.array([[draws.derive(key, n) for n in range(most)] for key in keys])

    expected, _ = masked_columns(marked, a, b, own_keys, recipe)
    tokens = {"input_ids": ids, "token_boundary": expected["token_boundary"].astype(np.int32)}
    stored = {n: tf.RaggedTensor.from_tensor(x, used.sum(axis=1)) for n, x in tokens.items()}
    stored |= {"a_lengths": tf.constant(a, tf.int32), "b_lengths": tf.constant(b, tf.int32)}
    found = masked(stored, tf.constant(keys), Masking(recipe, swaps=False), length)
    assert expected["masked_lm_weights"].any()
    for name, column in (expected | {"input_ids": marked, "input_mask": used}).items():
        assert np.array_equal(found[name], column), name


def test_dynamic_masks_match_static_ones_in_rate_split_and_spans(pretrain, corpus):
    def statistics(records):
        chosen = np.zeros(records["input_ids"].shape, bool)
        rows, slots = np.nonzero(records["masked_lm_weights"])
        chosen[rows, records["masked_lm_positions"][rows, slots]] = True
        shown, true = records["input_ids"][chosen], unmasked(records)[chosen]
        edges = np.diff(chosen[records["token_boundary"] == 1].astype(int))
        spans = np.flatnonzero(edges < 0) - np.flatnonzero(edges > 0)
        shares = np.bincount(np.minimum(spans, 4))[1:] / len(spans)
        fates = [np.mean(shown == MASK), np.mean(shown == true)]
        return [10 * chosen.sum() / records["input_mask"].sum(), *fates, *shares]

    settings = {"tokenizer": corpus.vocab, "max_seq_length": 128, "short_seq_prob": 0}
    static = records_of(pretrain(corpus.path, dupe_factor=30, **settings))
    dynamic = epochs_of(pretrain(corpus.path, masking="dynamic", **settings), 30)
    assert statistics(dynamic) == pytest.approx(statistics(static), abs=0.01)
    assert {name: (rows.dtype, rows.shape[1:]) for name, rows in static.items()}.items() <= {
        name: (rows.dtype, rows.shape[1:]) for name, rows in dynamic.items()
    }.items()


def test_each_epoch_has_every_example_with_new_masks_and_a_new_order(packed):
    stored, both = records_of(packed), epochs_of(packed, 2, seed=None)
    count = len(stored["input_ids"])
    first, second = ({n: rows[at : at + count] for n, rows in both.items()} for at in (0, count))
    for epoch in (first, second):
        restored = [(b, a, 0) if label else (a, b, 0) for a, b, label in examples_in(epoch)]
        assert restored == list(examples_in(stored))
        assert np.array_equal(epoch["segment_ids"].sum(axis=1), epoch["b_lengths"].sum(axis=1))
        assert not np.isin(epoch["masked_lm_ids"], [CLS, SEP]).any()
    labels = [epoch["next_sentence_labels"][stored["a_lengths"] > 0] for epoch in (first, second)]
    assert [*np.mean(labels, axis=1), np.mean(labels[0] != labels[1])] == pytest.approx(
        [0.5] * 3, abs=0.1
    )
    assert np.mean(np.all(first[SLOTS[0]] == second[SLOTS[0]], axis=1)) < 0.1


def test_masks_follow_from_seed_and_position_alone(packed):
    (split,) = open_dataset(str(packed)).splits("train")

    def taken(size, seed=1, **where):
        return next(iter(batches(split, ["input_ids"], size, seed=seed, **where)))["input_ids"]

    whole = taken(500).numpy()
    assert np.array_equal(taken(7, start=300, worker=1, workers=3), whole[301::3][:7])
    assert not np.array_equal(taken(500, seed=2), whole)


def unpacked(batch):
    """Returns the same examples with the same masks, one in each row."""
    batch, rows = {name: rows.numpy() for name, rows in batch.items()}, []
    for row, lengths in enumerate(batch["example_lengths"]):
        for number, end in enumerate(np.cumsum(lengths[lengths > 0])):
            start, places = end - lengths[number], batch[SLOTS[0]][row]
            names = ("input_ids", "input_mask", "segment_ids")
            own = {n: np.pad(batch[n][row, start:end], (0, 32 - end + start)) for n in names}
            inside = (places > start) & (places < end)
            own |= {name: batch[name][row] * inside for name in SLOTS}
            own[SLOTS[0]] = (places - start).astype(np.int32) * inside
            own["next_sentence_labels"] = batch["next_sentence_labels"][row, [number]]
            rows.append(own)
    return {name: tf.constant(np.stack([own[name] for own in rows])) for name in rows[0]}


def test_a_packed_batch_has_the_loss_and_gradients_of_its_examples(packed, small):
    dataset = open_dataset(str(packed))
    encoder = dataclasses.replace(encoder_config_named(str(small)), num_hidden_layers=2)
    task = make_model(spec_to_train(dataset, encoder, None))
    initialize_weights(task.weights(), 0.2, 0)
    names = (*task.token_features, *task.other_features)
    batch = next(iter(batches(dataset.splits("train")[0], names, 48, seed=0)))

    def step(features):
        with tf.GradientTape() as tape:
            sums, weights = task.loss_sums(features, None), task.loss_weights(features)
            loss = sum(sums[name] / weights[name] for name in sums)
        return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, [*task.weights().values()]))]

    apart = unpacked(batch)
    assert len(apart["input_ids"]) > 1.3 * len(batch["input_ids"])
    for features in (batch, task.trimmed_to_train(apart, 8)):
        for ours, expected in zip(step(features), step(apart), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4)


@slow
def test_a_run_on_dynamic_packed_records_resumes_exactly_and_is_scored(
    train, run, packed, tmp_path
):
    flags = {"data_dir": packed, "decay": "none", "warmup_proportion": 0, "learning_rate": 0.01}
    train(output_dir=tmp_path / "whole", num_train_steps=24, **flags)
    train(num_train_steps=9, **flags)
    scores = json.loads(train(num_train_steps=24, **flags).out)
    whole, resumed = last_state_of(tmp_path / "whole"), last_state_of(tmp_path / "run")
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
    assert scores["loss"] < log_of(tmp_path / "run")[0]["loss"] - 1

    assert run("report", packed, tmp_path / "run", output_file=tmp_path / "page.html").status == 0
    assert "other records" not in (tmp_path / "page.html").read_text()

    flags = {"model_dir": tmp_path / "run", "data_dir": packed, "split": "dev"}
    again = json.loads(run("evaluate", eval_batch_size=5, **flags).out)
    assert again["loss"] == pytest.approx(scores["loss"], abs=1e-5)
    run("predict", output_dir=tmp_path / "out", **flags)
    lines = map(json.loads, next((tmp_path / "out").glob("*.jsonl")).read_text().splitlines())
    examples = np.count_nonzero(records_of(packed, "dev")["a_lengths"], axis=1)
    assert [len(line["examples"]) for line in lines] == examples.tolist()
