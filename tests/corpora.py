"""Writes documents, each a list of lines, in every format of a corpus."""

import bz2
import gzip
import html
import io
import json
import lzma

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


FORMATS = {w.__name__: w for w in (sentences, jsonl, parquet, wikiextractor, wikiextractor_json)}


def documents_in(path):
    return [text.split("\n") for text in path.read_text().strip("\n").split("\n\n")]


def write_sources(folder, **contents):
    """Returns the value of `source` for some files, given as text or bytes."""
    for name, content in contents.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return {name: folder / name for name in contents}
