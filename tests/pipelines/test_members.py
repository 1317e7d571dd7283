"""A large compressed file is shared among workers, if it has many members."""

import bz2
import gzip
import itertools
import random

import pytest
import zstandard

from shardmill.pipelines.read import copies
from shardmill.readers.corpora import members
from tests.support import contents_of

COMPRESS = {"bzip2": bz2.compress, "gzip": gzip.compress, "zstd": zstandard.compress}


@pytest.fixture
def build(run, corpus, tmp_path, monkeypatch):
    """Builds from some bytes. Returns the outcome, the files, and where the scan read on from."""

    def spy(config, origin, offset, *rest):
        starts.append(offset)
        return copy_rest(config, origin, offset, *rest)

    def build(data):
        starts.clear()
        (home := tmp_path / str(len(data))).mkdir()
        (home / "a.txt").write_bytes(data)
        flags = {
            "input_file": home / "a.txt",
            "tokenizer": corpus.vocab,
            "output_dir": home / "out",
        }
        said = run("prepare_pretraining", masking="dynamic", **flags)
        return said, contents_of(home / "out"), list(starts)

    starts, copy_rest = [], copies._copy_rest
    monkeypatch.setattr(members, "SHARE_BYTES", 9000)
    monkeypatch.setattr(copies, "_MOST_PIECES_IN_A_UNIT", 3)
    monkeypatch.setattr(copies, "_copy_rest", spy)
    return build


def in_members(text, compress):
    rng = random.Random(0)
    cuts = [0, *sorted(rng.sample(range(len(text) // 2), 25)), len(text)]
    return [compress(text[a:b]) for a, b in itertools.pairwise(cuts)]


@pytest.mark.parametrize("kind", COMPRESS)
def test_the_shares_cover_the_file_and_give_the_plain_files_dataset(kind, build, corpus):
    text = corpus.path.read_bytes()
    said, found, starts = build(b"".join(parts := in_members(text, COMPRESS[kind])))
    assert "Unpacking: 100%" in said.err and starts == [] and found == build(text)[1]
    assert f"damaged or incomplete {kind}" in build(b"".join(parts)[:-30])[0].error


def test_what_only_looks_like_a_member_does_no_harm(build, corpus):
    text = corpus.path.read_bytes()
    inner = gzip.compress(text[:100] * 2000, mtime=0)
    head, middle = gzip.compress(text), text[:20_000] + inner + text[:20_000]
    _, found, starts = build(head + gzip.compress(middle, 0) + head)
    assert len(starts) == 1 and found == build(text + middle + text)[1]
