"""Reads the pages in a crawl's WARC and WET files.

Records are framed here, because a worker starts in the middle of a file, a damaged record must cost
only itself, and every record needs its line. The inputs are the `conversion` and `response`
records, and the `resource` records that hold HTML. All others describe the crawl.
"""

import bisect
import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from shardmill import text_encoding
from shardmill.errors import BadInput
from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import windows
from shardmill.readers.corpora.cutting import lines_in
from shardmill.readers.corpora.documents import DocumentBuilder, Documents
from shardmill.readers.corpora.windows import Passage
from shardmill.tokenization.batches import as_array

EXPECTED_DROPS = ("http_error", "not_html", "too_deep")

_HEADER = re.compile(rb"WARC/1\.\d\r\n(?:[^\r\n]++\r\n){0,200}+\r\n")
_FIELD = re.compile(
    rb"\n(?:WARC-)?(Type|Target-URI|Record-ID|Content-Length|Content-Type): *<?([^\r]*)",
    re.IGNORECASE,
)
# Common Crawl's WET records have this header, and one match reads it faster than `_record_at`.
_USUAL_WET = re.compile(
    rb"[\r\n]*+(WARC/1\.0)\r\nWARC-Type: conversion\r\nWARC-Target-URI: (?P<url>[!-;=?-~]++)\r\n"
    rb"WARC-Date: [!-~]++\r\nWARC-Record-ID: <(?P<id>[!-;=?-~]++)>\r\n"
    rb"(?:WARC-(?:Refers-To|Block-Digest|Identified-Content-Language): [!-~]++\r\n){0,3}+"
    rb"Content-Type: text/plain\r\nContent-Length: (?P<length>\d{1,7}+)\r\n\r\n"
)
_GAP = re.compile(rb"[\r\n]*")
_END = re.compile(rb"[\r\n]*+(?:WARC/1\.|\Z)")


class Record(NamedTuple):
    """A record's header fields, in lower case and without `WARC-`, and its bytes."""

    fields: dict[bytes, bytes]
    header: bytes
    block: bytes

    def field(self, name: bytes) -> str:
        return self.fields.get(name, b"").decode(errors="ignore")


def parse_records(passage: Passage) -> Iterator[Documents]:
    data, found, at = passage.data, DocumentBuilder(), 0
    newlines, is_valid = lines_in(as_array(data)).ends.data, text_encoding.is_utf_8(data)
    while at < len(data):
        if is_valid and (usual := _USUAL_WET.match(data, at)):
            url, id, length = usual.group("url", "id", "length")
            start = usual.end()
            if (end := start + int(length)) <= len(data) and _END.match(data, end):
                text, at = data[start:end].removeprefix(codecs.BOM_UTF8), end
                found.add(
                    text, bisect.bisect(newlines, usual.start(1)), False, id.decode(), url.decode()
                )
                continue
        if (at := _GAP.match(data, at).end()) < len(data):  # type: ignore[union-attr]
            at = _add_record(found, data, at, bisect.bisect(newlines, at))
    return found.documents(len(newlines), windows.JOINED_WINDOWS)


def _add_record(found: DocumentBuilder, data: bytes, start: int, line: int) -> int:
    """Takes a record of any kind, and returns its end."""
    record, end, fault = _record_at(data, start)
    id, url = record.field(b"record-id"), record.field(b"target-uri")
    try:
        if fault:
            raise fault
        if (text := _text_of(record)) is not None:
            text, repairs = text_encoding.repair_utf_8(text)
            found.repaired += [LineIssue(reason, line) for reason in sorted(dict(repairs))]
            found.add(text.removeprefix(codecs.BOM_UTF8), line, id=id, url=url)
    except BadInput as error:
        detail = f"{error.detail} ({url[:200]})" if url else error.detail
        found.dropped.append(LineIssue(error.reason, line, detail, id or None))
    return end


def _record_at(data: bytes, start: int) -> tuple[Record, int, BadInput | None]:
    """Returns a record and its end. A damaged one ends where the next record starts."""
    header = _HEADER.match(data, start)
    found = _FIELD.findall(header[0]) if header else ()
    fields = {name.lower(): value.rstrip(b" ").removesuffix(b">") for name, value in found}
    length = fields.get(b"content-length", b"")
    if not (header and length.isdigit() and len(length) < 20):
        fault = BadInput("malformed_record", "its header is damaged")
    elif min(int(length), len(data) - start) > windows.MAX_ROW_BYTES:
        fault = BadInput("too_large", f"it is over the limit of {windows.MAX_ROW_BYTES >> 20} MiB")
    elif (end := header.end() + int(length)) <= len(data) and _END.match(data, end):
        return Record(fields, header[0], data[header.end() : end]), end, None
    else:
        fault = BadInput("malformed_record", "it does not end where its Content-Length says")
    end = data.find(windows.WARC_MARKER, start)
    return Record(fields, b"", b""), end if end >= 0 else len(data), fault


def _text_of(record: Record) -> bytes | None:
    """Returns None for a record that is not an input."""
    if (kind := record.field(b"type").lower()) == "conversion":
        return record.block
    content_type = record.field(b"content-type").lower()
    is_response = kind == "response" and content_type.startswith("application/http")
    if not (is_response or (kind == "resource" and "html" in content_type)):
        return None
    from shardmill.readers.corpora import web_pages  # Slow to import, and WET does not need it.

    if is_response:
        return web_pages.text_of_response(record.header + record.block)
    return web_pages.main_text(record.block, None)
