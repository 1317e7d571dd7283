"""Crawls, dumps, tables and archives give their documents, however they are sliced or saved."""

import gzip
import io
import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastwarc.warc import ArchiveIterator, WarcRecordType

from shardmill import ShardmillError
from shardmill.errors import BadInput
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files, warc, web_pages, windows
from shardmill.readers.corpora.serializing import serialized
from tests import corpora
from tests.corpora import COMPRESSIONS, response, rows_in, warc_record
from tests.support import dropped_in, manifest_of

WRITERS = {
    "wet": corpora.wet,
    "warc": corpora.warc,
    "mediawiki": corpora.mediawiki,
    "json": corpora.json_array,
    "json indented": lambda documents: corpora.json_array(documents, 2),
    "csv": corpora.table,
    "csv with tabs": lambda documents: corpora.table(documents, "\t"),
    "arrow": corpora.arrow,
    "arrow file": lambda documents: corpora.arrow(documents, pa.ipc.new_file),
    "sentences in tar": lambda documents: corpora.tar(members_of(documents, corpora.sentences)),
    "jsonl in zip": lambda documents: corpora.zipped(members_of(documents, corpora.jsonl)),
    "csv in zip": lambda documents: corpora.zipped({"a.csv": corpora.table(documents)}),
}
SAME = {"split_sentences": False}


def members_of(documents, write):
    parts = {f"d/{n}.txt": write(documents[n : n + 4]) for n in range(0, len(documents), 4)}
    return {"__MACOSX/._a": b"\0\5", **parts, "d/.DS_Store": b"\0\0\1", "d/empty": b""}


@pytest.fixture
def tiny_windows(monkeypatch):
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 128)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 300)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(5))
def test_any_slicing_and_compression_gives_the_documents(read_corpus, tiny_windows, name, seed):
    rng, format = random.Random(seed), name.split()[0]
    documents = [
        ["x" + "".join(rng.choices('ab<&",é中😀\\', k=4)) for _ in range(rng.randint(1, 2))]
        for _ in range(rng.randint(2, 40))
    ]
    content = WRITERS[name](documents)
    settings = SAME | ({"input_format": "csv"} if name in ("csv", "csv with tabs") else {})
    whole = read_corpus(content, **settings)
    assert (whole.documents, whole.remarks, whole.format) == (documents, {}, format)
    packed = content if "zip" in name else list(COMPRESSIONS.values())[seed](content)
    for slice_bytes in (1, 400):
        assert read_corpus(packed, slice_bytes, **settings) == whole
    opening = {"wet": b"WARC-Type: conv", "mediawiki": b"<page>", "json indented": b"  {"}.get(name)
    if opening:
        lines = [n for n, line in enumerate(content.split(b"\n"), 1) if line.startswith(opening)]
        assert whole.lines == [line - (name == "wet") for line in lines]


def test_the_records_of_real_crawls_are_those_that_fastwarc_finds(clean, data):
    path = data / "crawl" / "CC-MAIN-2026-12.warc.wet.gz"
    records = ArchiveIterator(io.BytesIO(path.read_bytes()), WarcRecordType.conversion)
    expected = [
        (one.record_id.strip("<>"), one.headers["WARC-Target-URI"], one.reader.read().decode())
        for one in records
    ]
    found = [(row["id"], row["url"], row["text"].split()) for row in rows_in(clean(path))]
    assert found == [(id, url, text.removeprefix("\ufeff").split()) for id, url, text in expected]


def test_real_pages_lose_their_menus_and_keep_their_letters(clean, data):
    folder = clean(data / "crawl" / "*.warc.gz")
    texts = {row["url"]: row["text"] for row in rows_in(folder)}
    assert manifest_of(folder)["splits"]["train"]["inputs_read"] == 4 + 15 + 1
    assert any("Стратегия пожарной безопасности" in text for text in texts.values())  # In cp1251.
    assert "Escopete ye un municipio" in (page := texts["https://an.wikipedia.org/wiki/Escopete"])
    assert "Creyar cuenta" not in page
    assert not any("\ufffd" in text or "</" in text or url[0] == "<" for url, text in texts.items())
    with pytest.raises(ShardmillError, match="is a WAT file"):
        clean(data / "crawl" / "whirlwind.warc.wat.gz")


def test_a_response_is_decoded_or_dropped_for_its_reason(read_corpus, monkeypatch):
    monkeypatch.setattr(web_pages, "MAX_PAGE_BYTES", 20_000)
    html, packed = "Content-Type: text/html", gzip.compress(b"<p>packed</p>")
    records = [
        response(
            b"6\r\n<p>chu\r\n4\r\nnked\r\n0\r\n\r\n", 200, f"{html}\r\nTransfer-Encoding: chunked"
        ),
        response(packed, 200, f"{html}\r\nContent-Encoding: gzip"),
        response("<meta charset=koi8-r><p>да</p>".encode("koi8-r"), 200, html),
        warc_record("resource", b"<p>saved</p>", content_type="text/html"),
        response(b"<p>gone</p>", 404),
        response(b"%PDF-", 200, "Content-Type: application/pdf"),
        response(b"<div>a" * 1001),
        response(gzip.compress(b" " * 10**6), 200, f"{html}\r\nContent-Encoding: gzip"),
        warc_record("response", b"nonsense", content_type="application/http"),
    ]
    found = read_corpus(b"".join(records), **SAME)
    assert found.documents == [["chunked"], ["packed"], ["да"], ["saved"]]
    assert list(found.remarks) == [
        "http_error",
        "not_html",
        "too_deep",
        "too_large",
        "malformed_record",
    ]


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_or_huge_record_costs_only_itself(read_corpus, tiny_windows, monkeypatch, seed):
    monkeypatch.setattr(windows, "MAX_ROW_BYTES", 900)
    rng = random.Random(seed)
    records = [warc_record("conversion", b"page %d" % n) for n in range(8)]
    hit = rng.randrange(1, 8)
    reason, records[hit] = rng.choice(
        [
            (
                "malformed_record",
                records[hit].replace(b"Length: 6", b"Length: %d" % rng.choice([2, 60])),
            ),
            ("malformed_record", records[hit].replace(b"Content-Length", b"Content")),
            ("malformed_record", records[hit][: rng.randint(12, 100)] + b"\r\n\r\n"),
            ("too_large", warc_record("conversion", b"long\n" * rng.randint(200, 600))),
        ]
    )
    found = read_corpus(content := b"".join(records), **SAME)
    assert found.documents == [[f"page {n}"] for n in range(8) if n != hit]
    assert found.remarks == {reason: [b"".join(records[:hit]).count(b"\n") + 1]}
    assert read_corpus(content, 1, **SAME) == found


def test_a_page_that_quotes_a_record_stays_one_document(read_corpus):
    quoting = b"It goes\r\n\r\n" + warc_record("conversion", b"so") + b"on"
    assert len(read_corpus(warc_record("conversion", quoting), **SAME).documents) == 1


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace(",", ";").replace("text", "Text").encode("cp1252"),
        lambda text: ("My export\n\n" + text.replace("\n", "\n\n")).encode(),
    ],
)
def test_a_table_as_people_save_it(clean, tmp_path, saved):
    path = tmp_path / "posts.CSV"
    path.write_bytes(saved('id,url,text\n7,http://a.example,Café au lait.\n8,,"Two ""words"""\n'))
    assert rows_in(clean(path)) == [
        {"id": "7", "text": "Café au lait.", "url": "http://a.example", "language": None},
        {"id": "8", "text": 'Two "words"', "url": None, "language": None},
    ]


def test_bad_rows_are_dropped_at_their_lines_and_the_others_get_unique_ids(clean):
    table = clean(b'n,body\n1,"a\nb"\n2\n3,c\n', input_format="csv", text_field="text,body")
    assert [row["id"] for row in rows_in(table)] == ["raw:2", "raw:5"]
    assert [(one["reason"], one["line"]) for one in dropped_in(table)] == [("wrong_field_count", 4)]
    array = clean(b'[{"text": "a"}, {"text": ["b", "c"]},\n{"other": 1}, 5, {"text": "d"}]')
    assert [(row["id"], row["text"]) for row in rows_in(array)] == [
        ("raw:1", "a"),
        ("raw:1#2", "b\nc"),
        ("raw:2#3", "d"),
    ]
    assert [one["reason"] for one in dropped_in(array)] == ["missing_field", "invalid_json"]


def test_rows_keep_their_own_ids_and_urls(clean, monkeypatch):
    rows = [{"id": id, "text": "a", "metadata": {"url": f"http://{id}.example"}} for id in "abc"]
    pq.write_table(pa.Table.from_pylist(rows), stream := io.BytesIO())
    for content in (json.dumps(rows).encode(), stream.getvalue()):
        found = [(row["id"], row["url"]) for row in rows_in(clean(content))]
        assert found == [(row["id"], row["metadata"]["url"]) for row in rows]


def test_long_urls_do_not_overfill_a_batch(read_corpus, tiny_windows, monkeypatch):
    monkeypatch.setattr(windows, "MAX_ROW_BYTES", 2000)
    content = json.dumps([{"text": "a", "url": "data:" + "x" * 300}] * 50)
    assert read_corpus(content, **SAME).documents == [["a"]] * 50


def test_a_huge_page_of_a_dump_is_dropped_whole(read_corpus, tiny_windows, monkeypatch):
    monkeypatch.setattr(windows, "MAX_ROW_BYTES", 900)
    content = corpora.mediawiki([["a"], ["long"] * 900, ["b"]])
    for slice_bytes in (1, 1 << 20):
        found = read_corpus(content, slice_bytes, **SAME)
        assert (found.documents, list(found.remarks)) == ([["a"], ["b"]], ["too_large"])


def test_only_unclosed_formatting_that_the_parser_would_copy_is_refused():
    def page(form):
        return "".join(form.format(number) for number in range(1000)).encode()

    with pytest.raises(BadInput, match="formatting tags open"):
        web_pages.main_text(page('<p><font color="{}">x'), "utf-8")
    for harmless in ('<p><font color="{}">x</font>', '<p><font color="red">x'):
        assert web_pages.main_text(page(harmless), "utf-8").split() == [b"x"] * 1000


TWO = {"a.txt": b"one\n" * 300, "b.txt": b"two\n" * 300}


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (corpora.tar(TWO)[:1000], {}, "damaged or incomplete tar archive"),
        (corpora.tar(TWO)[:2048], {}, "damaged or incomplete tar archive"),
        (corpora.zipped(TWO)[:-30], {}, "damaged or incomplete zip archive"),
        (corpora.zipped({"a.txt": b"a", "b.pdf": b"%PDF-1"}), {}, r"b\.pdf in .* is a PDF"),
        (
            corpora.tar({"a.txt": b"a", "b": b'{"text": "b"}'}),
            {},
            "holds a.txt and b, which cannot",
        ),
        (corpora.zipped({"[Content_Types].xml": b"<a/>"}), {}, "Office document"),
        (corpora.wet([["a"]]).replace(b"\r\n", b"\n"), {}, "line ends were changed"),
        (corpora.arrow([["a"]] * 50)[:-100], {}, "cannot be read as Arrow"),
        (corpora.json_array([["a"]] * 3)[:-4], {}, "cut short"),
        (b"a,b\n1,2\n", {"input_format": "csv"}, "no column 'text'. Its columns are 'a', 'b'"),
        (b"Plain words.", {"input_format": "wet"}, "a WET file starts with WARC/1.0"),
        (b"Plain words.", {"input_format": "mediawiki"}, "dump starts with <mediawiki"),
        (corpora.tar({"a.wet": corpora.wet([["a"]])}), {}, "cannot be read inside an archive"),
    ],
    ids=range(13),
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(
    read_corpus, content, settings, message
):
    with pytest.raises(ShardmillError, match=message):
        read_corpus(content, **settings)


@pytest.mark.parametrize("seed", range(3))
def test_bzip2_gives_its_bytes_or_says_that_it_is_damaged(read_corpus, seed):
    rng = random.Random(seed)
    streams = [COMPRESSIONS["bzip2"](f"{rng.random()}\n\n".encode() * 50) for _ in range(3)]
    assert len(read_corpus(b"".join(streams)).documents) == 150
    flipped = bytearray(streams[1])
    flipped[rng.randrange(10, len(flipped) - 2)] ^= 1 << rng.randrange(8)
    for damaged in (streams[1][: rng.randrange(4, len(flipped))], flipped + streams[2]):
        with pytest.raises(ShardmillError, match="damaged or incomplete bzip2"):
            read_corpus(streams[0] + damaged)


@pytest.mark.parametrize("seed", range(25))
def test_the_shortcut_for_common_crawls_header_reads_what_the_general_path_does(seed, monkeypatch):
    rng, records = random.Random(seed), []
    for number in range(12):
        text = rng.choice(["a\nb\n", "\ufeffनमस्ते", "", " \n\u3000\nあい\r\n", "x\n" * 90]).encode()
        lines = [
            b"WARC/1.0",
            b"WARC-Type: conversion",
            b"WARC-Target-URI: " + rng.choice([b"http://a/b?c=d", b"<http://a>", b"http://a b "]),
            b"WARC-Date: 2026-01-01T00:00:00Z",
            b"WARC-Record-ID: <urn:uuid:%d>" % number,
            *[b"WARC-Identified-Content-Language: eng,hin"] * rng.randrange(2),
            b"Content-Type: text/plain",
            b"Content-Length: %d" % (len(text) + rng.choice([0] * 9 + [1, -1, 9000])),
        ]
        records.append(b"\r\n".join([*lines, b"", text, b"", b""]))
    passage = windows.Passage(b"".join(records) + b"\xff" * (seed % 5 == 0))
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 128)
    assert any(map(warc._USUAL_WET.match, records))
    found = list(map(serialized, warc.parse_records(passage)))
    monkeypatch.setattr(warc, "_USUAL_WET", re.compile(b"(?!)"))
    assert found == list(map(serialized, warc.parse_records(passage)))
