"""Writes documents, each a list of lines, in every format of a corpus."""

import bz2
import csv
import gzip
import html
import io
import json
import lzma
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

LANGUAGES = ("en", "de", "ar", "hi", "ja", "zh", "th")
COMPRESSIONS = {
    "plain": lambda data: data,
    "gzip": lambda data: gzip.compress(data, 1),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": zstandard.compress,
}


def sentences(documents):
    return "\n\n".join(map("\n".join, documents)).encode()


def lines(documents):
    return "".join(" ".join(document) + "\n" for document in documents).encode()


def jsonl(documents):
    rows = ({"id": n, "text": "\n".join(document)} for n, document in enumerate(documents))
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parquet(documents, rows_in_a_group=7):
    stream = io.BytesIO()
    texts = pa.array(list(map("\n".join, documents)), pa.string())
    pq.write_table(pa.table({"id": range(len(documents)), "text": texts}), stream, rows_in_a_group)
    return stream.getvalue()


def wikiextractor(documents):
    texts = (html.escape("\n\n".join(document), quote=False) for document in documents)
    return "".join(f'<doc id="1" title="T">\nT\n\n{text}\n\n</doc>\n' for text in texts).encode()


def wikiextractor_json(documents):
    texts = (html.escape("\n".join(document), quote=False) for document in documents)
    rows = ({"id": "1", "url": "wiki?curid=1", "title": "T", "text": text} for text in texts)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def json_array(documents, indent=None):
    rows = [{"id": n, "text": "\n".join(document)} for n, document in enumerate(documents)]
    return json.dumps(rows, indent=indent).encode()


def table(documents, separator=","):
    writer = csv.writer(stream := io.StringIO(), delimiter=separator)
    writer.writerows([("id", "text"), *enumerate(map("\n".join, documents))])
    return stream.getvalue().encode()


def arrow(documents, new=pa.ipc.new_stream):
    rows = pa.table({"id": range(len(documents)), "text": list(map("\n".join, documents))})
    with new(stream := io.BytesIO(), rows.schema) as writer:
        writer.write_table(rows, 7)
    return stream.getvalue()


def warc_record(kind, block, url="http://a.example/", content_type="text/plain", id="1"):
    fields = f"WARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nWARC-Record-ID: <urn:{id}>\r\n"
    sizes = f"Content-Type: {content_type}\r\nContent-Length: {len(block)}\r\n"
    return f"WARC/1.0\r\n{fields}{sizes}\r\n".encode() + block + b"\r\n\r\n"


def response(page, status=200, headers="Content-Type: text/html; charset=utf-8"):
    block = f"HTTP/1.1 {status} Status\r\n{headers}\r\n\r\n".encode() + page
    return warc_record("response", block, content_type="application/http; msgtype=response")


def wet(documents):
    texts = ("\n".join(document).encode() for document in documents)
    records = (warc_record("conversion", text, id=n) for n, text in enumerate(texts))
    return warc_record("warcinfo", b"software: test") + b"".join(records)


def warc(documents):
    pages = ("".join(f"<p>{html.escape(line)}</p>" for line in one) for one in documents)
    return b"".join(warc_record("request", b"GET /") + response(page.encode()) for page in pages)


def mediawiki(documents):
    texts = (html.escape(html.escape("\n\n".join(document))) for document in documents)
    page = (
        "<page>\n<title>T</title><ns>0</ns><id>1</id><revision><text>{}</text></revision></page>\n"
    )
    return f"<mediawiki>\n{''.join(map(page.format, texts))}</mediawiki>\n".encode()


def tar(members):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def rows_in(folder):
    """The rows that prepare_corpus wrote."""
    rows = []
    for path in sorted(folder.glob("train-*")):
        if path.suffix == ".parquet":
            rows += pq.read_table(path).to_pylist()
        else:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
                rows += map(json.loads, lines)
    return rows


FORMATS = {w.__name__: w for w in (sentences, jsonl, parquet, wikiextractor, wikiextractor_json)}


def documents_in(path):
    return [text.split("\n") for text in path.read_text().strip("\n").split("\n\n")]


def write_sources(folder, **contents):
    """Returns the value of `source` for some files, given as text or bytes."""
    for name, content in contents.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return {name: folder / name for name in contents}
