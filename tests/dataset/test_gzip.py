"""Gzipped shards: any reader gets all of one, and the seek table leads to any part."""

import functools
import itertools
import zlib

import numpy as np
import pytest
import tensorflow as tf

from shardmill import ShardmillError
from shardmill.builds.ledger import Attempt
from shardmill.builds.shard_writer import join_pieces, writing_shard
from shardmill.dataset.folder import DatasetFolder, shard_name, work_name
from shardmill.dataset.seek_table import Span, read_spans
from shardmill.readers.frames import framed
from shardmill.tokenization.batches import offsets_from_lengths

SHARD = shard_name("train", 0, 1)


def write(folder, counts, rng):
    """Writes a shard from pieces of so many records. Returns its entry and its records."""
    attempt, pieces, records = Attempt(DatasetFolder(str(folder)), 0), [], []
    for number, count in enumerate(counts):
        own = [rng.bytes(rng.integers(9)) * rng.integers(40) for _ in range(count)]
        name = work_name("pieces", str(number)) if len(counts) > 1 else SHARD
        with writing_shard(attempt, name, "gzip") as writer:
            edges = [0, *sorted(rng.integers(count + 1, size=3)), count]
            for start, end in itertools.pairwise(edges):
                frames = [framed(record) for record in own[start:end]]
                bounds = offsets_from_lengths(list(map(len, frames)))
                writer.add(np.frombuffer(b"".join(frames), np.uint8), bounds, np.diff(bounds))
        pieces.append({"shard": SHARD, **writer.entry})
        records += own
    return join_pieces("gzip", attempt, pieces) if len(counts) > 1 else writer.entry, records


def span_of(entry, records, first, last):
    bounds = offsets_from_lengths([len(framed(record)) for record in records]).tolist()
    return Span(entry, first, last, bounds[first], bounds[last + 1])


@pytest.mark.parametrize("counts", [[0], [16], [3, 0, 3], [0, 3], [3, 0], [0, 0], [9, 1, 8, 30]])
def test_a_shard_is_one_member_that_tensorflow_reads_to_its_end(counts, tmp_path):
    """It would stop at an empty piece that was a member of its own."""
    _, records = write(tmp_path, counts, np.random.default_rng(0))
    member = zlib.decompressobj(31)
    assert member.decompress((tmp_path / SHARD).read_bytes()) == b"".join(map(framed, records))
    assert member.eof and not member.unused_data
    theirs = tf.data.TFRecordDataset(str(tmp_path / SHARD), "GZIP")
    assert list(theirs.as_numpy_iterator()) == records


@pytest.mark.parametrize("seed", range(12))
def test_any_span_of_records_can_be_read(seed, tmp_path):
    rng = np.random.default_rng(seed)
    entry, records = write(tmp_path, rng.integers(1, 26, rng.integers(1, 5)), rng)
    pairs = np.sort(rng.integers(len(records), size=(60, 2))).tolist()
    spans = list(itertools.starmap(functools.partial(span_of, entry, records), pairs))
    expected = [b"".join(map(framed, records[first : last + 1])) for first, last in pairs]
    assert list(map(bytes, read_spans(str(tmp_path), spans))) == expected


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("value", [2, 2**63])
def test_a_damaged_seek_table_is_named(column, value, tmp_path):
    entry, records = write(tmp_path, [24], np.random.default_rng(0))
    table = np.fromfile(path := tmp_path / entry["seek_table"]["file"], "<u8").reshape(-1, 3)
    table[1, column] = value
    table.tofile(path)
    with pytest.raises(ShardmillError, match="or its index is damaged"):
        list(read_spans(str(tmp_path), [span_of(entry, records, 9, 15)]))
