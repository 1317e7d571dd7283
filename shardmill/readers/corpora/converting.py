"""Converts the files of rows in which a worker cannot find the start of a row by itself.

Those are CSV, JSON arrays and Arrow. Their copy has a batch of documents on each line, and these
know their lines in the original.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from shardmill.errors import ShardmillError, quoted_list
from shardmill.readers import text_files
from shardmill.readers.chunks import repair_utf8
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.rows import ID_FIELDS, URL_FIELDS, RowTexts
from shardmill.readers.corpora.serializing import serialized
from shardmill.readers.corpora.whole_text import WholeText
from shardmill.readers.json_objects import UnreadableInput, parse_object
from shardmill.readers.tabular.columns import A, ColumnRequest
from shardmill.readers.tabular.delimited import DelimitedFile
from shardmill.readers.tabular.dialects import open_delimited
from shardmill.readers.tabular.json_rows import JsonFile

WHOLE = b"\t"
"""Ends each line. It occurs nowhere else, as JSON escapes it."""


def converted_blocks(
    origin: CorpusFile, stored: BinaryIO, fields: Sequence[str]
) -> Iterator[bytes]:
    read = {corpus_files.CSV: _delimited, corpus_files.JSON: _json, corpus_files.ARROW: _arrow}
    batches = read[origin.format](origin, stored, fields)
    return (serialized(batch).removesuffix(b"\n") + WHOLE + b"\n" for batch in batches)


def _arrow(origin: CorpusFile, stored: BinaryIO, fields: Sequence[str]) -> Iterator[Documents]:
    from shardmill.readers.corpora.columnar import read_arrow  # Slow to import.

    with text_files.decompressing(stored, origin.file) as stream:
        yield from read_arrow(stream, origin.file.path, fields)


def _json(origin: CorpusFile, stored: BinaryIO, fields: Sequence[str]) -> Iterator[Documents]:
    head = b"".join(itertools.islice(WholeText.of(origin).blocks(), 1))
    table, rows = JsonFile.unnamed(WholeText.of(origin, stored), head), RowTexts()
    last_line = earlier = 0
    for chunk in table.chunks():
        data, repaired = repair_utf8(chunk.data, chunk.line - 1)
        rows.repaired += repaired
        for line, source in table.sources(data, chunk.line - 1):
            # A whole array may be on one line.
            earlier, last_line = (earlier + 1 if line == last_line else 1), line
            try:
                rows.add_row(parse_object(source), fields, line, f"#{earlier}" * (earlier > 1))
            except UnreadableInput as fault:
                rows.dropped.append(fault.as_issue(line))
            yield from rows.taken_if_full()
    yield from rows.documents(0)


def _delimited(origin: CorpusFile, stored: BinaryIO, fields: Sequence[str]) -> Iterator[Documents]:
    table, rows = _open_table(WholeText.of(origin), fields), RowTexts()
    table = dataclasses.replace(table, **table.detect_options())
    for chunk in dataclasses.replace(table, text=WholeText.of(origin, stored)).chunks():
        parsed = table.parse(chunk.data, chunk.line - 1)
        rows.dropped += parsed.dropped
        rows.repaired += parsed.repaired
        ids, urls = (
            parsed.columns[role].strings() if role in parsed.columns else itertools.repeat("")
            for role in ("id", "url")
        )
        texts = parsed.columns[A].as_bytes()
        for text, line, id, url in zip(texts, parsed.lines.tolist(), ids, urls, strict=False):
            rows.add(text, line, id=id.strip(), url=url.strip())
            yield from rows.taken_if_full()
    yield from rows.documents(0)


def _open_table(text: WholeText, fields: Sequence[str]) -> DelimitedFile:
    """Uses the first of `fields` that the header has. A number stands for a column's place."""
    others = {"id": ID_FIELDS[0], "url": URL_FIELDS[0]}
    failures = []
    for field in fields:
        names = {A: field} | {role: name for role, name in others.items() if name != field}
        wanted = ColumnRequest(names, optional=frozenset(others), labelled=False)
        if field.isdecimal():
            wanted = ColumnRequest.by_flags([field], None, labelled=False)
        try:
            return open_delimited(text, wanted)
        except ShardmillError as error:
            failures.append(error)
    raise ShardmillError(
        f"{failures[0]} The column of the text is --text_field, which is {quoted_list(fields)}. If "
        "the file is plain text, name its --input_format."
    )
