"""Our reader of frames and messages, against TensorFlow's writer and protobuf's parser."""

import random
import struct

import google_crc32c
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

from shardmill.dataset import scanning
from shardmill.dataset.parsing import ExampleParser
from shardmill.dataset.record_scanner import RecordScanner
from shardmill.readers.examples import read_example
from shardmill.readers.frames import framed
from tests.old_records import message, write_records

FEATURES = {
    "ids": {"dtype": "int64", "shape": [4]},
    "weights": {"dtype": "float32", "shape": [2]},
    "name": {"dtype": "string", "shape": [1]},
}


def parse(data):
    edges = np.array([0]), np.array([len(data)])
    return ExampleParser(FEATURES).parse(np.frombuffer(bytearray(data), np.uint8), *edges)


def random_values(rng):
    return {
        "ids": [rng.randrange(-(2**bits), 2**bits) for bits in rng.choices(range(64), k=4)],
        "weights": [float(np.float32(rng.uniform(-9, 9))) for _ in range(2)],
        "name": [rng.randbytes(rng.randrange(200)) + b"\0"],
    }


def test_any_values_come_back_beside_features_that_are_not_asked_for():
    rng = random.Random(0)
    for _ in range(300):
        values = random_values(rng)
        data = message(other=[1.5], idz=[7], **values)
        assert {name: rows[0].tolist() for name, rows in parse(data).columns.items()} == values
        assert list(read_example(data)["ids"][1]) == values["ids"]


def test_a_changed_message_is_sound_only_with_the_values_that_protobuf_finds():
    rng, valid = random.Random(1), 0
    for _ in range(3000):
        data = bytearray(message(**random_values(rng) | {"name": [b"abc"]}))
        data[rng.randrange(len(data))] = rng.randrange(256)
        data = bytes(data[: rng.choice([len(data), len(data), rng.randrange(len(data))])])
        if (parsed := parse(data)).valid[0]:
            try:
                theirs = tf.train.Example.FromString(data).features.feature
            except DecodeError:
                pytest.fail(f"protobuf refuses {data.hex()}")
            valid += 1
            assert parsed.columns["ids"][0].tolist() == list(theirs["ids"].int64_list.value)
            assert parsed.columns["name"][0].tolist() == list(theirs["name"].bytes_list.value)
    assert 300 < valid < 2700


def test_lists_need_not_be_packed_and_a_later_feature_wins():
    def field(number, contents):
        return bytes([number << 3 | 2, len(contents)]) + contents

    ids = field(3, b"\x08\x01\x08\x02" + field(1, b"\x03\x04"))
    weights = field(2, b"".join(b"\x0d" + struct.pack("<f", x) for x in (0.5, 2)))
    entries = [field(2, ids) + field(1, b"ids"), field(1, b"weights") + field(2, weights)]
    data = message(ids=[9], name=[b"a"]) + field(1, b"".join(field(1, one) for one in entries))
    assert list(tf.train.Example.FromString(data).features.feature["ids"].int64_list.value)[3] == 4
    columns = parse(data).columns
    assert (columns["ids"].tolist(), columns["weights"].tolist()) == ([[1, 2, 3, 4]], [[0.5, 2]])


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (message(ids=[1, 2, 3, 4, 5]), "its ids has 5 values, not 4"),
        (message(ids=[1.0] * 4), "its ids is not int64"),
        (message(ids=[1] * 4), "it has no weights"),
        (b"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "it is not a tf.train.Example"),
    ],
)
def test_what_is_wrong_with_a_message_is_named(data, why):
    assert ExampleParser(FEATURES).explain(parse(data), 0) == why


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_frames_are_found_across_blocks_of_any_size(compression, tmp_path, monkeypatch):
    rng = random.Random(2)
    messages = [rng.randbytes(rng.choice([0, 1, 7, 8, 9, 100, 3000])) for _ in range(200)]
    path = write_records(tmp_path / "records", messages, compression)
    for size in (5, 64, 1000, 1 << 20):
        monkeypatch.setattr(scanning, "_BLOCK_BYTES", size)
        detect_options = RecordScanner(str(path), bool(compression))
        found = b"".join(block.framed().tobytes() for block in detect_options)
        assert (found, detect_options.faults) == (b"".join(map(framed, messages)), [])
        assert detect_options.scan.checksum == f"{google_crc32c.value(path.read_bytes()):08x}"


def test_one_changed_byte_costs_one_record_whatever_the_blocks(tmp_path, monkeypatch):
    rng = random.Random(3)
    frames = [framed(rng.randbytes(rng.randrange(60))) for _ in range(20)]
    for _ in range(200):
        monkeypatch.setattr(scanning, "_BLOCK_BYTES", rng.choice([7, 50, 1 << 20]))
        number = rng.randrange(len(frames))
        hit = bytearray(frames[number])
        hit[rng.randrange(len(hit))] ^= rng.randrange(1, 256)
        before, after = b"".join(frames[:number]), b"".join(frames[number + 1 :])
        (tmp_path / "records").write_bytes(before + hit + after)
        detect_options = RecordScanner(str(tmp_path / "records"), gzipped=False)
        assert b"".join(block.framed().tobytes() for block in detect_options) == before + after
        assert [(f.record, f.offset) for f in detect_options.faults] == [(number, len(before))]
