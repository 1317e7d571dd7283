"""Every format of a corpus gives the same documents, however it is sliced, saved or compressed."""

import io
import json
import random
import tarfile
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardmill import ShardmillError
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files, windows
from tests import corpora
from tests.corpora import COMPRESSIONS, FORMATS

PARAGRAPH = "Dr. Lee came at 3.15 today. She left again. Nobody saw her."
SPLIT = ["Dr. Lee came at 3.15 today.", "She left again.", "Nobody saw her."]


@pytest.fixture
def tiny_windows(monkeypatch):
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 128)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 300)


def table(**columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("format", [*FORMATS, "lines"])
@pytest.mark.parametrize("seed", range(10))
def test_any_slicing_and_compression_gives_the_documents(read_corpus, tiny_windows, format, seed):
    rng, settings = random.Random(seed), {"split_sentences": False}
    most = 1 if format == "lines" else 2
    documents = [
        [
            "".join(rng.choices('ab<&"é中😀\\', k=rng.randint(1, 5)))
            for _ in range(rng.randint(1, most))
        ]
        for _ in range(rng.randint(1, 60))
    ]
    if format == "lines":
        settings["input_format"] = format
    content = getattr(corpora, format)(documents)
    packed = list(COMPRESSIONS.values())[seed % len(COMPRESSIONS)](content)
    whole = read_corpus(content, **settings)
    assert (whole.documents, whole.remarks, whole.format) == (documents, {}, format)
    for slice_bytes in (1, 400):
        assert read_corpus(packed, slice_bytes, **settings) == whole
    if format in ("jsonl", "parquet", "lines"):
        assert whole.lines == list(range(1, len(documents) + 1))
    if format == "wikiextractor":
        starts = enumerate(content.decode().split("\n"), 1)
        assert whole.lines == [number for number, line in starts if line.startswith("<doc ")]


@pytest.mark.parametrize("format", ["jsonl", "wikiextractor", "wikiextractor_json"])
@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_formats_as_people_save_them(read_corpus, tiny_windows, format, codec):
    content = FORMATS[format]([["Né.", "“Ok”"]] * 20)
    saved = content.decode().replace("\n", "\r\n").encode(codec)
    assert read_corpus(saved, 1).documents == [["Né.", "“Ok”"]] * 20


@pytest.mark.parametrize("seed", range(20))
def test_long_rows_are_cut_or_dropped_alike_for_any_slicing(
    read_corpus, tiny_windows, monkeypatch, seed
):
    monkeypatch.setattr(windows, "MAX_ROW_BYTES", 700)
    rng = random.Random(seed)
    sizes = [rng.choice([3, 100, 200, 330, 2000]) for _ in range(12)]
    texts = ["".join(rng.choices("aé \n", [9, 9, *rng.choices([0, 1], k=2)], k=n)) for n in sizes]
    rows = [json.dumps({"text": text}, ensure_ascii=False).encode() for text in texts]
    found = read_corpus(b"\n".join(rows), split_sentences=False)
    assert found == read_corpus(b"\n".join(rows), 1, split_sentences=False)
    long = [number for number, row in enumerate(rows, 1) if len(row) > 700]
    assert found.remarks["too_large"] == long
    kept = "".join(text for number, text in enumerate(texts, 1) if number not in long)
    assert "".join(map("".join, found.documents)).replace(" ", "") == "".join(kept.split())
    assert len(found.documents) == len(rows) - len(long) + len(found.remarks["document_cut"])


def test_one_compressed_file_or_one_row_group_is_shared_out(read_corpus, tiny_windows):
    documents = [[f"document number {number}"] for number in range(200)]
    for content in (COMPRESSIONS["xz"](corpora.jsonl(documents)), corpora.parquet(documents, 999)):
        found = read_corpus(content, 256)
        assert found.documents == documents and found.extents >= 16


@pytest.mark.parametrize("compression", list(COMPRESSIONS)[1:])
def test_joined_streams_are_read_whole_and_a_cut_one_is_refused(read_corpus, compression):
    pack, text = COMPRESSIONS[compression], random.Random(0).randbytes(400_000).hex(" ", 4).encode()
    assert read_corpus(pack(b"a\n\n") + pack(b"b\n")).documents == [["a"], ["b"]]
    with pytest.raises(
        ShardmillError, match=f"corpus.txt is a damaged or incomplete {compression}"
    ):
        read_corpus(pack(text)[:-20])


def test_bad_rows_are_dropped_with_their_lines_and_the_rest_stays(read_corpus):
    rows = [
        "Exported on Monday",
        '{"text": "a"}',
        "",
        '{"body": "b"}',
        '{"text": 5}',
        '{"Text": ["c", "d"]}',
        '{"text": "e\\ud800"}',
        '{"text": null}',
        '{"text": ' + "[" * 100_000,
    ]
    found = read_corpus("\n".join(rows))
    assert (found.documents, found.lines) == ([["a"], ["c", "d"], ["e"], []], [2, 6, 7, 8])
    drops = {"invalid_json": [1, 9], "missing_field": [4], "not_text": [5]}
    assert found.remarks == drops | {"invalid_utf8": [7]}
    assert read_corpus("\n".join(rows), text_field="body,text").documents[:2] == [["a"], ["b"]]


def test_the_kinds_of_column_that_hold_text(read_corpus):
    for column in (
        pa.array(["a\nb", None], pa.large_string()),
        pa.array(["a\nb", None]).dictionary_encode(),
        pa.array([["a", "b"], []]),
        pa.array([b"a\nb\xff", b""]),
    ):
        assert read_corpus(table(Body=column), text_field="body").documents == [["a", "b"], []]


def test_real_wikiextractor_output(read_corpus, data):
    folder = data / "corpus" / "wikiextractor"
    marked = read_corpus((folder / "doc" / "AA" / "wiki_00").read_bytes())
    assert (len(marked.documents), marked.format, marked.remarks) == (66, "wikiextractor", {})
    assert marked.documents[0][0].startswith("In linguistics, a grapheme is the smallest unit")
    assert marked.documents[0][1].startswith("An individual grapheme may")
    rows = read_corpus((folder / "json" / "AA" / "wiki_00").read_bytes())
    assert (len(rows.documents), rows.format) == (1644, "wikiextractor_json")
    text = "".join(map("".join, marked.documents + rows.documents))
    assert "<doc" not in text and "</doc>" not in text and "&lt;" not in text


@pytest.mark.parametrize(
    ("text", "options", "format", "documents"),
    [
        ("One.\nTwo.\n\nThree.", {}, "sentences", [["One.", "Two."], ["Three."]]),
        (f"{PARAGRAPH}\n{PARAGRAPH}\n\n{PARAGRAPH}", {}, "paragraphs", [SPLIT * 2, SPLIT]),
        (f"{PARAGRAPH}\n{PARAGRAPH}\n", {}, "lines", [SPLIT, SPLIT]),
        (f'{PARAGRAPH * 9}"}}\n{{"text": "a"}}', {}, "jsonl", [["a"]]),
        (f"{PARAGRAPH}\n", {"input_format": "sentences"}, "sentences", [[PARAGRAPH]]),
        (f"{PARAGRAPH}\n", {"split_sentences": False}, "paragraphs", [[PARAGRAPH]]),
        ("One.\nTwo.", {"input_format": "LINES"}, "lines", [["One."], ["Two."]]),
        (json.dumps({"text": PARAGRAPH}), {}, "jsonl", [SPLIT]),
        ('{"a": 1}', {"input_format": "sentences"}, "sentences", [['{"a": 1}']]),
    ],
)
def test_the_kind_of_text_is_detected_or_named(read_corpus, text, options, format, documents):
    found = read_corpus(text, **options)
    assert (found.format, found.documents) == (format, documents)


def test_books_longer_than_a_window_are_not_taken_for_lines(read_corpus):
    book = "".join(f"{PARAGRAPH} It was {number}.\n" for number in range(5000))
    assert read_corpus("\n".join([book] * 3)).format == "paragraphs"
    assert read_corpus(book * 3).format == "lines"


def test_a_long_document_has_the_same_pieces_in_any_place_and_format(read_corpus):
    rng = random.Random(0)
    book = [rng.randbytes(40).hex(" ", 4) for _ in range(7000)]
    pieces = read_corpus(corpora.sentences([book])).documents
    assert len(pieces) > 5 and [line for piece in pieces for line in piece] == book
    for number, write in enumerate(FORMATS.values()):
        content = write([["a" * 50_000 * (number + 1)], book, ["b"], book[:3500], book])
        found = read_corpus(content, 1, split_sentences=False).documents
        assert found[1 : len(pieces) + 2] == [*pieces, ["b"]] and found[-len(pieces) :] == pieces
        assert read_corpus(content, max_document_chars=40_000).documents == [["b"]]


def test_parquet_that_is_empty_or_repeats_itself(read_corpus):
    stream, none = io.BytesIO(), pa.table({"text": pa.array([], pa.string())})
    pq.write_table(none, stream, use_dictionary=False)
    assert read_corpus(stream.getvalue()).documents == []
    assert read_corpus(table(text=["word " * 2000] * 2000)).extents > 4


def test_a_parquet_footer_is_not_read_again_for_each_row_group(read_corpus):
    documents = [[f"text {number}"] for number in range(700)]
    with mock.patch.object(pq, "ParquetFile", wraps=pq.ParquetFile) as opening:
        assert read_corpus(corpora.parquet(documents)).documents == documents
    assert sum(call.kwargs["metadata"] is None for call in opening.call_args_list) == 1


def tar_of(content):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("a.txt")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


@pytest.mark.parametrize(
    "content", ['[{"text": "a"}]', '{\n  "text": "a"\n}', tar_of(b"a")], ids=range(3)
)
def test_json_that_is_not_in_lines_and_archives_are_not_taken_for_text(read_corpus, content):
    assert read_corpus(content).documents == [["a"]]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ('{"body": "a", "id": 1}', {}, "line 1: it has no 'text', only 'body', 'id'.*--text_field"),
        (table(body=["a"]), {}, "has no 'text', only 'body'.*--text_field"),
        (table(text=[1]), {}, "holds int64, not text"),
        (table(text=["a"])[:-9], {}, "cannot be read as Parquet"),
        ("a b", {"input_format": "parquet"}, "cannot be read as Parquet"),
        ("a b", {"input_format": "wikiextractor"}, "Check --input_format"),
    ],
    ids=range(6),
)
def test_what_would_be_misread_is_refused(read_corpus, content, settings, message):
    with pytest.raises(ShardmillError, match=rf"corpus\.txt.*{message}"):
        read_corpus(content, **settings)
