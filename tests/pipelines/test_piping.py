"""While one worker unpacks a corpus's main file, the others read it. No byte depends on that."""

import collections
import concurrent.futures
import gzip
import json
import lzma
import random
import time
from unittest import mock

import pytest

from shardmill import files
from shardmill.dataset.folder import DatasetFolder
from shardmill.errors import MachineError
from shardmill.pipelines.read import piping, slices
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files, members, sampling
from tests.support import contents_of, objects_in

PIECE = 1 << 16


@pytest.fixture
def build(run, corpus, tmp_path, monkeypatch):
    """Builds from some bytes. Returns the outcome and the files."""

    def build(data, command="prepare_pretraining", output=None, **flags):
        if not (home := tmp_path / str(len(data))).exists():
            home.mkdir()
            (home / "a.txt").write_bytes(data)
        if command == "prepare_pretraining":
            flags |= {"tokenizer": corpus.vocab, "masking": "dynamic", "max_seq_length": 64}
        said = run(command, input_file=home / "a.txt", output_dir=output or home / "out", **flags)
        return said, objects_in(output) if output else contents_of(home / "out")

    monkeypatch.setattr(members, "SHARE_BYTES", 9000)
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", PIECE // 4)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", PIECE // 2)
    monkeypatch.setattr(sampling, "_MIN_UNPACKED", PIECE // 2)
    monkeypatch.setattr(slices, "slice_bytes_for", lambda _: PIECE // 2)
    monkeypatch.setattr(slices, "_JOINED_IN_A_STORE", 2)
    for name in ("_PEEKED_BYTES", "_MIN_PIECE_BYTES"):
        monkeypatch.setattr(piping, name, PIECE)
    return build


@pytest.fixture
def text(corpus):
    copies = 1 + 8 * PIECE // corpus.path.stat().st_size
    return "\n\n".join(f"{one} {n // 2}" for n in range(copies) for one in corpus.texts).encode()


@pytest.fixture
def followed(monkeypatch):
    """Makes it seem as if the unpacking were still going on. Counts what became of the slices."""
    progress_of, wait_for, counts = piping._progress_of, piping._wait_for, collections.Counter()
    take_over = piping.Attempt.take_over

    def waiting(*arguments):
        counts["read"] += bool(tables := wait_for(*arguments))
        return tables

    monkeypatch.setattr(piping, "_progress_of", lambda own: progress_of(own) | {"is_over": False})
    monkeypatch.setattr(piping, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(piping, "_wait_for", waiting)
    monkeypatch.setattr(
        piping.Attempt, "take_over", lambda *given: counts.update(["used"]) or take_over(*given)
    )
    return counts


@pytest.mark.parametrize(
    ("pack", "flags"),
    [
        (gzip.compress, {"dev_fraction": 0.1}),
        (lzma.compress, {"dedup": "exact", "dedup_lines": True}),
        (gzip.compress, {"command": "prepare_corpus", "min_document_chars": 400}),
    ],
)
def test_what_was_read_behind_the_unpacking_is_used(pack, flags, build, text, followed):
    said, found = build(pack(text), **flags)
    assert said.status == 0 and followed["used"] == followed["read"] > 5
    assert found == build(text, **flags)[1]


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_and_so_it_is_in_a_bucket(bucket, build, text, followed):
    _, found = build(gzip.compress(text), output=bucket[0])
    assert followed["used"] == followed["read"] > 2 and found == build(text)[1]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_and_so_it_is_beside_smaller_files(pack, run, build, corpus, text, followed, tmp_path):
    found = []
    for name, main in (("plain", text), ("packed", lzma.compress(text, preset=0))):
        (home := tmp_path / name).mkdir()
        for file, data in (("a", pack(text[:5000])), ("b", main), ("c", text[:900]), ("d", b"")):
            (home / f"{file}.txt").write_bytes(data)
        flags = {"tokenizer": corpus.vocab, "masking": "dynamic", "dedup": "exact"}
        sources = f"--source=one={home}/[ab].txt", f"--source=two={home}/[cd].txt"
        assert run("prepare_pretraining", *sources, output_dir=home / "out", **flags).status == 0
        found.append(contents_of(home / "out"))
    assert followed["used"] == followed["read"] > 5 and found[0] == found[1]


def test_a_slice_of_another_file_is_not_taken_for_a_predicted_one():
    def described(name):
        origin = corpus_files.CorpusFile(files.InputFile(name, name, 9, 0), "sentences", 9)
        return piping._described(3, slices.CorpusSlice("", list(origin.extents(99)), 3, 8))

    assert described("a") == described("a") != described("b")


def test_a_wrong_prediction_changes_nothing(build, followed):
    """The start has a sentence on each line, but most of the text has paragraphs."""
    rng = random.Random(0)
    start = "".join(f"It is {rng.random()}.\n" + "\n" * (n % 9 == 0) for n in range(25_000))
    rest = (f"It is {rng.random()}. We stay in. The cat sleeps. So do we." for _ in range(60_000))
    text = (start + "\n\n".join(rest)).encode()
    _, found = build(lzma.compress(text, preset=0))
    assert followed["read"] > 5 and not followed["used"] and found == build(text)[1]


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_piped_build_resumes_as_one_that_is_not(
    bucket, build, text, followed, tmp_path, monkeypatch
):
    def failing(attempt, *given):
        if attempt.unit == 3:
            raise MachineError("Stopped.")
        take_over(attempt, *given)

    take_over, data = piping.Attempt.take_over, lzma.compress(text)
    monkeypatch.setattr(piping.Attempt, "take_over", failing)
    assert "Stopped" in build(data, output=bucket[0])[0].error
    said, found = build(data, output=bucket[0], cache_dir=tmp_path / "cache")
    assert "tokenizing 3 of" in said.err and found == build(text)[1]


def test_after_the_unpacking_a_resumed_build_waits_for_nothing(build, text, monkeypatch):
    data, pause = gzip.compress(text), mock.Mock(side_effect=MachineError("It waited."))
    with monkeypatch.context() as patch:
        patch.setattr(piping, "_read_behind", mock.Mock(side_effect=MachineError("Stopped.")))
        assert "Stopped" in build(data)[0].error
    monkeypatch.setattr(piping, "time", mock.Mock(wraps=time, sleep=pause))
    said, found = build(data)
    assert "unpacking" in said.err and not pause.called and found == build(text)[1]


def test_damage_is_reported_as_ever(build, text, followed):
    assert "damaged or incomplete gzip" in build(gzip.compress(text)[:-30])[0].error


def test_a_reader_waits_for_its_piece_but_not_for_an_unpacking_that_never_starts(
    tmp_path, monkeypatch
):
    ledger = piping.Ledger(DatasetFolder(str(tmp_path)), "")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        near, far = (pool.submit(piping._wait_for, ledger, count, 0.001) for count in (2, 9))
        for tables, is_over in ([5], False), ([5, 6, 7], False), ([5, 6, 7], True):
            assert not is_over or (near.result() == [5, 6] and not far.done())
            progress = json.dumps({"tables": tables, "is_over": is_over}).encode()
            files.publish(ledger.folder.path(piping._PROGRESS), progress)
        assert far.result() == []
    ledger.folder.remove_work()
    monkeypatch.setattr(piping, "_PATIENCE_SECONDS", 0.01)
    assert piping._wait_for(ledger, 1, 0.001) == []
    monkeypatch.setattr(piping, "_PATIENCE_SECONDS", 1e9)
    assert piping._wait_for(ledger, 1, 0.001) == []


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_a_units_extents_share_their_requests_to_a_copy(bucket, build, text, monkeypatch):
    def fetches(name):
        proxy.requests.clear()
        assert build(gzip.compress(text), output=f"{url}/{name}")[1] == plain
        return sum(method == "GET" and "-piped-" in path for method, path, _ in proxy.requests)

    (url, proxy), plain = bucket, build(text)[1]
    monkeypatch.setattr(slices, "_JOINED_IN_A_STORE", 6)
    shared = fetches("shared")
    monkeypatch.setattr("shardmill.pipelines.read.dedup.sharing_streams", list)
    assert shared < 0.75 * fetches("alone")
