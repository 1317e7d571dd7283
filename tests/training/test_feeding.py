"""The order of examples, and how they are fetched."""

import os
import shutil

import numpy as np
import pytest
import tensorflow as tf

from shardmill.data.opening import open_dataset
from shardmill.training.input_pipeline import order
from shardmill.training.input_pipeline.batches import batches
from tests.training.conftest import prepare_rows

EXAMPLES = 303


@pytest.fixture(params=["small", "large", "small gzip", "large gzip"])
def split(request, weather, home, letters, monkeypatch):
    if "large" in request.param:
        sizes = {"_RUN": 4, "_RUNS_IN_WINDOW": 30, "_GZIP_RUN": 5, "_GZIP_RUNS_IN_WINDOW": 24}
        for name, value in {"SMALL_SPLIT_BYTES": 0, **sizes}.items():
            monkeypatch.setattr(order, name, value)
    if "gzip" in request.param:
        weather = prepare_rows(home, letters, "packed", num_shards=3, compression="gzip")
    return open_dataset(str(weather)).splits("train")[0]


def taken(split, count, name="example_id", seed=1, **where):
    return next(iter(batches(split, [name], count, seed=seed, **where)))[name].numpy().tolist()


def test_an_epoch_covers_every_example_once_and_two_differ(split):
    both = taken(split, 2 * EXAMPLES)
    first, second = both[:EXAMPLES], both[EXAMPLES:]
    assert (
        sorted(first)
        == sorted(second)
        == list(range(EXAMPLES))
        == taken(split, EXAMPLES, seed=None)
    )
    assert second != first != taken(split, EXAMPLES, seed=2)


def test_batches_have_the_label_mix_of_shards_that_are_sorted_by_label(split):
    shares = np.reshape(taken(split, 60 * 24, "label_ids"), (60, 24)).mean(axis=1)
    by_chance = np.sqrt(2 / 9 / 24)
    assert shares.mean() == pytest.approx(2 / 3, abs=0.02) and shares.std() < 1.3 * by_chance


def test_workers_share_one_stream_from_any_start(split):
    whole = taken(split, 900)
    for start in (0, 300, 604):
        for worker in range(4):  # More workers than shards.
            own = taken(split, 70, start=start, worker=worker, workers=4)
            assert own == whole[start + worker :: 4][:70]


@pytest.mark.parametrize("buckets", [None, np.arange(100_000) % 13])
def test_a_worker_reads_only_its_own_runs(buckets):
    windows = order.Order(100_000, 32, 960, 0, batch_size=28, buckets=buckets).windows
    runs = [set(next(iter(windows(0, w, 4)))[1].numpy() // 32) for w in range(4)]
    assert [len(own) for own in runs] == [240] * 4 and len(set.union(*runs)) == 960


def test_a_late_start_seeks_and_reads_nothing_that_came_before(weather, tmp_path, monkeypatch):
    monkeypatch.setattr(order, "SMALL_SPLIT_BYTES", 0)
    monkeypatch.setattr(order, "_RUNS_IN_WINDOW", 1)
    (split,) = open_dataset(str(shutil.copytree(weather, tmp_path / "copy"))).splits("train")
    with open(os.path.join(split.root, split.shards[1]["file"]), "r+b") as shard:
        shard.write(bytes(100))  # Its first record, number 101.
    assert taken(split, 8, seed=None, start=10**9 * EXAMPLES + 128) == list(range(128, 136))
    with pytest.raises(tf.errors.DataLossError):
        taken(split, 8, seed=None, start=100)


def test_the_input_graph_calls_no_python(split):
    stream = batches(split, ["input_ids"], 4, seed=1)
    graph = tf.compat.v1.GraphDef.FromString(stream._as_serialized_graph().numpy())
    nodes = [*graph.node, *(n for function in graph.library.function for n in function.node_def)]
    assert any("TFRecordDataset" in node.op for node in nodes)
    assert not any("PyFunc" in node.op for node in nodes)


@pytest.mark.parametrize("size", [4, 7])
def test_grouped_batches_have_less_padding_and_the_same_epochs_on_any_layout(split, size):
    grouping, count = order.Grouping(size, width=8), 3 * EXAMPLES
    plain, grouped = taken(split, count), taken(split, count, grouping=grouping)
    for epoch in np.reshape(grouped, (3, EXAMPLES)):
        assert sorted(epoch) == list(range(EXAMPLES))
    lengths = np.sum(taken(split, EXAMPLES, "input_mask", seed=None), axis=1)
    before, after = (
        lengths[ids[: count // size * size]].reshape(-1, size).max(axis=1)
        for ids in (plain, grouped)
    )
    assert after.mean() - lengths.mean() < 0.65 * (before.mean() - lengths.mean())
    assert abs(np.corrcoef(after[1:], after[:-1])[0, 1]) < 0.25
    own = taken(split, 100, grouping=grouping, start=50 * size, worker=1, workers=size)
    assert own[:70] == grouped[50 * size + 1 :: size][:70]
