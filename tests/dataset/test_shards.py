import gzip
import itertools

import google_crc32c
import numpy as np
import pytest

from shardmill.builds.shard_writer import Part
from tests.support import manifest_of, records_of, slow


def test_pieces_cover_every_example_and_every_shard_once():
    for parts, shards, examples in itertools.product(range(1, 8), range(1, 12), (0, 1, 50)):
        names = []
        for number in range(parts):
            pieces = list(Part("train", number, parts, shards).pieces(examples))
            assert [n for _, _, numbers in pieces for n in numbers] == list(range(examples))
            names += [(shard, file) for shard, file, _ in pieces]
        assert len({shard for shard, _ in names}) == shards
        assert len({file for _, file in names}) == len(names)
        for shard, file in names:
            assert (shard == file) == (sum(shard == other for other, _ in names) == 1)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@slow
def test_any_number_of_shards_holds_the_same_indexed_records(pretrain, corpus, compression):
    settings = {"tokenizer": corpus.vocab, "dupe_factor": 90, "compression": compression}
    streams = []
    for wanted in (None, 1, 3):
        folder = pretrain(corpus.path, num_shards=wanted, **settings)
        shards = manifest_of(folder)["splits"]["train"]["shards"]
        assert len(shards) == (wanted or 2)
        assert [s["file"] for s in shards] == sorted(p.name for p in folder.glob("*.tfrecord"))
        stream = b""
        for number, shard in enumerate(shards):
            stored = (folder / shard["file"]).read_bytes()
            assert (shard["bytes"], shard["crc32c"]) == (
                len(stored),
                f"{google_crc32c.value(stored):08x}",
            )
            plain = gzip.decompress(stored) if compression == "gzip" else stored
            assert len(plain) == shard["uncompressed_bytes"]
            index = np.fromfile(folder / shard["index"], "<u8,<u4")
            sizes = [
                int.from_bytes(plain[at : at + 8], "little") + 16 for at in index["f0"].tolist()
            ]
            assert [*index["f0"], len(plain)] == [0, *np.cumsum(sizes)]
            mask = records_of(folder, shards=slice(number, number + 1))["input_mask"]
            assert np.array_equal(mask.sum(axis=1), index["f1"])
            assert len(mask) == shard["examples"]
            stream += plain
        streams.append(stream)
    assert streams[0] == streams[1] == streams[2]


def test_more_shards_than_examples_is_obeyed_with_a_warning(pretrain):
    manifest = manifest_of(pretrain("one two\nthree\n", num_shards=3, compression="gzip"))
    assert [shard["examples"] for shard in manifest["splits"]["train"]["shards"]] == [1, 0, 0]
    assert "2 of the 3 train shards are empty" in manifest["warnings"][0]
    assert manifest["format_version"] == 2  # Version 0.1.0 would ignore the seek tables.
