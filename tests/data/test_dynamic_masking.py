"""The masks that the loader draws."""

import numpy as np
import pytest

import shardmill
from tests.support import CLS, MASK, SEP, examples_in, records_of, unmasked


def epochs_of(folder, count, seed=1):
    dataset = shardmill.open_dataset(folder)
    stream = dataset.tf_dataset(batch_size=10**6, seed=seed, epochs=count)
    return next(stream.as_numpy_iterator())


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
    assert (
        np.mean(np.all(first["masked_lm_positions"] == second["masked_lm_positions"], axis=1)) < 0.1
    )


def test_masks_follow_from_seed_and_position_alone(packed):
    def taken(size, seed=1):
        batches = shardmill.open_dataset(packed).loader("train", size, seed=seed, epochs=2)
        return np.concatenate([batch["input_ids"] for batch in batches])[: len(whole)]

    whole = epochs_of(packed, 2)["input_ids"]
    assert np.array_equal(taken(7), whole) and np.array_equal(taken(500), whole)
    assert not np.array_equal(taken(500, seed=2), whole)
