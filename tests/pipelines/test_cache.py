"""`--cache_dir` saves the work that was done before, and changes no byte."""

import collections
import gzip
import random

import pytest

from shardmill.curation.user_filters import source_digest
from shardmill.pipelines.read import copies
from shardmill.pipelines.read import slices as slicing
from shardmill.readers.corpora import cleaning, corpus_files, members
from shardmill.tasks.pretraining import tokenizing
from tests import corpora
from tests.support import contents_of

CLEANING = {"keep_languages": "en", "redact": "email", "dedup": "exact", "dedup_lines": True}


@pytest.fixture
def work(monkeypatch):
    """Counts the files that are unpacked, and the batches that are cleaned and tokenized."""
    calls = collections.Counter()

    def counting(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: calls.update([name]) or function(*a))

    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 4096)
    counting(copies, "write_copy")
    counting(cleaning.Cleaner, "clean")
    counting(tokenizing, "_tokenize")
    return calls


def documents(seed):
    rng, words = (
        random.Random(seed),
        ["the", "river", "is", "near", "town", "a@b.org", "and", "old"],
    )
    return [[" ".join(rng.choices(words, k=12)) + "." for _ in range(3)] for _ in range(60)]


def test_a_rebuild_does_only_the_new_work(pretrain, tmp_path, work):
    (raw := tmp_path / "raw").mkdir()
    for seed, write in enumerate(
        (corpora.wet, corpora.json_array, corpora.parquet, corpora.sentences)
    ):
        (raw / f"{seed}.gz").write_bytes(gzip.compress(write(documents(seed))))

    def build(**settings):
        """Returns the work of a build with the cache, which must equal one without."""
        work.clear()
        folder = pretrain(raw, cache_dir=tmp_path / "cache", **CLEANING | settings)
        done = dict(work)
        assert contents_of(folder) == contents_of(pretrain(raw, **CLEANING | settings))
        return done

    first = build()
    assert build(max_seq_length=32, random_seed=7, dev_fraction=0.3, objective="nsp") == {}
    (raw / "9.gz").write_bytes(gzip.compress(corpora.wet(documents(9))))
    more = build()
    assert (
        more["write_copy"] == 1 and 0 < more["clean"] < first["clean"] / 3 > more["_tokenize"] > 0
    )
    assert set(build(do_lower_case=False)) == {"_tokenize"}
    assert set(build(redact="ip")) == {"clean", "_tokenize"}

    rng = random.Random(0)
    for entry in filter(lambda path: path.is_file(), sorted((tmp_path / "cache").rglob("*"))):
        data = bytearray(entry.read_bytes())
        data[rng.randrange(len(data))] ^= 1
        entry.write_bytes(rng.choice([data, data[:5]]))
    assert build()["write_copy"] == 5


def test_the_shares_of_a_large_file_and_an_edited_list_are_noticed(
    clean, tmp_path, work, monkeypatch
):
    monkeypatch.setattr(members, "SHARE_BYTES", 500)
    (raw := tmp_path / "raw.gz").write_bytes(
        b"".join(gzip.compress(corpora.wet([one])) for one in documents(0)[:12])
    )
    settings = {"cache_dir": tmp_path / "cache", "block_urls": tmp_path / "list"}
    (tmp_path / "list").write_text("b.example")
    first = contents_of(clean(raw, **settings))
    assert work["write_copy"] > 2
    work.clear()
    assert contents_of(clean(raw, **settings)) == first and not work
    (tmp_path / "list").write_text("c.example\n")
    clean(raw, **settings)
    assert set(work) == {"clean"}


def test_parquet_that_is_sliced_otherwise_is_mostly_found(clean, tmp_path, work, monkeypatch):
    (raw := tmp_path / "raw").write_bytes(
        corpora.parquet([[f"Row {n}"] for n in range(9000)], 9000)
    )
    counts = []
    for size in (30_000, 60_000):
        monkeypatch.setattr(slicing, "slice_bytes_for", lambda _, size=size: size)
        clean(raw, cache_dir=tmp_path / "cache")
        counts.append(work.pop("clean", 0))
    assert counts[1] < counts[0] / 5


def test_a_filter_is_known_by_the_module_that_sets_it_up(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, word in (("for_cats", "cat"), ("for_dogs", "dog")):
        code = f"import functools, operator\nkeep = functools.partial(operator.eq, {word!r})"
        (tmp_path / f"{name}.py").write_text(code)
    assert source_digest("for_cats:keep") != (loaded := source_digest("for_dogs:keep"))
    (tmp_path / "for_dogs.py").write_text("# This process still runs the old code.")
    assert source_digest("for_dogs:keep") == loaded
