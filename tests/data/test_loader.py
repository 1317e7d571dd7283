"""The loader: its order, its ranks, its state, and what it reads."""

import hashlib
import itertools
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import shardmill
from shardmill import ShardmillError, files
from shardmill.data import order
from shardmill.dataset.reading import Split
from tests.support import records_of
from tests.training.conftest import prepare_rows

EXAMPLES = 303


@pytest.fixture(params=["small", "large", "small gzip", "large gzip", "large old gzip"])
def rows(request, weather, home, letters, monkeypatch):
    """A large split is read in runs of records, and an old gzipped one has no seek tables."""
    if "large" in request.param:
        sizes = {"_RUN": 4, "_RUNS_IN_WINDOW": 30, "_GZIP_RUN": 5, "_GZIP_RUNS_IN_WINDOW": 24}
        sizes |= {"_DEALT_RUN": 5, "_DEALT_WINDOW": 120}
        for name, value in {"SMALL_SPLIT_BYTES": 0, **sizes}.items():
            monkeypatch.setattr(order, name, value)
    if "gzip" in request.param:
        weather = prepare_rows(home, letters, "packed", num_shards=3, compression="gzip")
    if "old" in request.param:
        monkeypatch.setattr(Split, "seek_tables", [])
    return shardmill.open_dataset(weather)


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([one[name] for one in batches]) for name in batches[0]}


def taken(data, name="example_id", batch_size=1, **options):
    whole = joined(data.loader("train", batch_size, **options))
    return whole[name][whole["example_weight"] > 0].squeeze().tolist()


def test_an_epoch_covers_every_example_once_and_two_differ(rows):
    both = taken(rows, epochs=2)
    first, second = both[:EXAMPLES], both[EXAMPLES:]
    assert sorted(first) == sorted(second) == list(range(EXAMPLES)) == taken(rows, seed=None)
    assert second != first != taken(rows, seed=2)


def test_batches_hold_the_records_that_tensorflow_reads(weather):
    (batch,) = shardmill.open_dataset(weather).loader("train", EXAMPLES, seed=None)
    assert batch.pop("example_weight").tolist() == [1] * EXAMPLES
    np.testing.assert_equal(batch, records_of(weather))


def test_batches_have_the_label_mix_of_shards_that_are_sorted_by_label(rows):
    shares = [batch["label_ids"].mean() for batch in rows.loader("train", 24, epochs=5)][:60]
    by_chance = np.sqrt(2 / 9 / 24)
    assert np.mean(shares) == pytest.approx(2 / 3, abs=0.02) and np.std(shares) < 1.3 * by_chance


def test_only_the_last_batch_of_the_stream_is_padded(rows):
    loader = rows.loader("train", 100, epochs=2)
    *whole, last = loader
    assert len(loader) == 7 and all(batch["example_weight"].all() for batch in whole)
    assert last["example_weight"].tolist() == [1] * 6 + [0] * 94
    assert not any(column[6:].any() for column in last.values())


@pytest.mark.parametrize("length_buckets", [False, True])
@pytest.mark.parametrize(
    "world_size", [2, 7, 13]
)  # 7 does not divide the batch, and 13 exceeds it.
def test_the_ranks_batches_joined_are_those_of_one_rank(rows, world_size, length_buckets):
    options = {"batch_size": 12, "epochs": 2, "length_buckets": length_buckets}
    ranks = [rows.loader(rank=n, world_size=world_size, **options) for n in range(world_size)]
    for alone, *shares in zip(rows.loader(**options), *ranks, strict=True):
        together = joined(shares)
        assert len({len(share["example_id"]) for share in shares}) == 1
        assert not together["example_weight"][12:].any()
        np.testing.assert_equal({name: own[:12] for name, own in together.items()}, alone)


@pytest.mark.parametrize("stop", [0, 5, 26, 51])
def test_a_state_resumes_at_the_next_batch_on_any_number_of_ranks(packed, stop):
    data, options = shardmill.open_dataset(packed), {"batch_size": 12, "epochs": None}
    first = data.loader(rank=1, world_size=3, **options)
    list(itertools.islice(first, stop))
    ranks = [data.loader(rank=rank, world_size=2, **options) for rank in range(2)]
    for loader in ranks:
        loader.load_state_dict(json.loads(json.dumps(first.state_dict())))
    expected = itertools.islice(data.loader(**options), stop, stop + 30)
    for alone, *shares in zip(expected, *ranks, strict=False):
        np.testing.assert_equal(joined(shares), alone)
    assert ranks[0].state_dict()["step"] == stop + 30


def test_a_late_state_seeks_and_reads_nothing_that_came_before(weather, tmp_path, monkeypatch):
    monkeypatch.setattr(order, "SMALL_SPLIT_BYTES", 0)
    monkeypatch.setattr(order, "_RUNS_IN_WINDOW", 1)
    data = shardmill.open_dataset(shutil.copytree(weather, tmp_path / "copy"))
    with open(tmp_path / "copy" / "train-00001-of-00003.tfrecord", "r+b") as shard:
        shard.write(bytes(100))  # Its first record, number 101.
    loader = data.loader("train", 8, seed=None, epochs=None)
    loader.load_state_dict(loader.state_dict() | {"step": 10**9 * EXAMPLES + 16})
    assert next(iter(loader))["example_id"].ravel().tolist() == list(range(128, 136))
    with pytest.raises(ShardmillError, match=r"00001-of-00003.tfrecord or its index is damaged"):
        list(data.loader("train", 8, seed=None))


def test_the_state_of_another_stream_is_refused(weather, prose):
    state = shardmill.open_dataset(weather).loader().state_dict()
    for folder, options, cause in [
        (weather, {"seed": 1}, "seed=0, not 1"),
        (weather, {"batch_size": 8}, "batch_size=32, not 8"),
        (prose, {}, "other records"),
    ]:
        with pytest.raises(ShardmillError, match=cause):
            shardmill.open_dataset(folder).loader(**options).load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size is 0"),
        ({"rank": 2, "world_size": 2}, "ranks count from 0"),
        ({"epochs": 0}, "epochs is 0"),
        ({"split": "valid"}, "dev"),
    ],
)
def test_a_mistake_is_named(weather, options, message):
    with pytest.raises(ShardmillError, match=message):
        shardmill.open_dataset(weather).loader(**options)


@pytest.mark.parametrize("size", [4, 7])
def test_length_buckets_leave_less_padding_and_the_same_epochs(rows, size):
    def longest(**options):
        batches = rows.loader("train", size, epochs=3, **options)
        return np.array([(b["input_mask"].sum(1).max(), b["input_ids"].shape[1]) for b in batches])

    (before, _), (after, widths) = longest().T, longest(length_buckets=True).T
    lengths = np.sum(taken(rows, "input_mask"), axis=1)
    assert after.mean() - lengths.mean() < 0.65 * (before.mean() - lengths.mean())
    assert abs(np.corrcoef(after[1:], after[:-1])[0, 1]) < 0.25
    assert np.array_equal(widths, -(-after // 8) * 8)
    batches = rows.loader("train", size, epochs=3, length_buckets=True)
    ids = np.concatenate([batch["example_id"][batch["example_weight"] > 0] for batch in batches])
    assert np.bincount(ids.ravel()).tolist() == [3] * EXAMPLES


@pytest.mark.parametrize("world_size", [1, 7])
def test_a_rank_reads_little_more_than_its_own_records(weather, monkeypatch, world_size):
    monkeypatch.setattr(order, "SMALL_SPLIT_BYTES", 0)
    read, real = [], files.read_ranges
    monkeypatch.setattr(files, "read_ranges", lambda ranges: read.extend(ranges) or real(ranges))
    own = taken(shardmill.open_dataset(weather), batch_size=14, world_size=world_size)
    stored = sum(map(os.path.getsize, weather.glob("train-*.tfrecord")))
    fetched = sum(size for path, _, size in read if path.endswith(".tfrecord"))
    assert fetched == pytest.approx(stored * len(own) / EXAMPLES, rel=0.02)


def test_and_so_it_does_from_gzipped_shards_for_any_batch_and_number_of_ranks(
    classify, monkeypatch
):
    rows = [f"row {number},{'ab'[number % 2]}\n" for number in range(70_001)]
    folder = classify(
        "text,label\n" + "".join(rows), compression="gzip", num_shards=3, max_seq_length=32
    )
    stored = sum(map(os.path.getsize, folder.glob("train-*.tfrecord")))
    read, real = [], files.read_ranges
    monkeypatch.setattr(files, "read_ranges", lambda ranges: read.extend(ranges) or real(ranges))
    for size, ranks, by_length in [
        (256, 7, False),
        (250, 10, True),
        (99, 99, False),
        (4096, 64, True),
        (4096, 64, False),
        (4096, 512, False),
    ]:
        read.clear()
        options = {"batch_size": size, "world_size": ranks, "length_buckets": by_length}
        batches = shardmill.open_dataset(folder).loader(rank=3, epochs=2, **options)
        used = sum(batch["example_weight"].sum() for batch in batches)
        fetched = sum(size for path, _, size in read if path.endswith(".tfrecord"))
        assert 0.95 <= fetched / (stored * used / len(rows)) < 1.2, options


@pytest.mark.parametrize(
    ("gzipped", "by_length", "digest"),
    [
        (False, False, "e276379ff035d50a"),
        (False, True, "02c17e281e2a5800"),
        (True, False, "a1b0de654596a920"),
        (True, True, "2d5db9c058cbf816"),
    ],
)
def test_a_large_split_keeps_the_order_of_format_version_1(gzipped, by_length, digest):
    """The digests are of the first 250,000 records that version 0.1.0 took from such a split."""
    split = Split("train", "", [{"examples": 100_003, "uncompressed_bytes": 1 << 30}], {}, gzipped)
    buckets = order.LengthBuckets(1, lambda numbers: numbers % 13) if by_length else None
    numbers = order.order_of(split, 5, 28, buckets).numbers(np.arange(250_000))
    assert hashlib.sha256(numbers.tobytes()).hexdigest()[:16] == digest


@pytest.mark.parametrize(
    ("by_length", "digest"), [(False, "536dafafc448dbcf"), (True, "ce0570444ecb4cd0")]
)
def test_a_split_with_seek_tables_keeps_its_order(by_length, digest):
    shard = {"examples": 100_003, "uncompressed_bytes": 1 << 30, "seek_table": {"file": ""}}
    split, size = Split("train", "", [shard], {}, True), 1000 if by_length else 28
    buckets = order.LengthBuckets(1, lambda numbers: numbers % 13) if by_length else None
    numbers = order.order_of(split, 5, size, buckets).numbers(np.arange(250_000))
    assert hashlib.sha256(numbers.tobytes()).hexdigest()[:16] == digest


def test_the_loader_imports_no_framework_and_no_beam(packed):
    program = (
        "import sys, shardmill; next(iter(shardmill.open_dataset(sys.argv[1]).loader()));"
        "print({'apache_beam', 'jax', 'keras', 'tensorflow', 'torch'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", program, packed], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
