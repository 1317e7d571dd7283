"""Reads the pages in a crawl's WARC and WET files.

Records are framed here, because a worker starts in the middle of a file, a damaged record must cost
only itself, and every record needs its line. The inputs are the `conversion` and `response`
records, and the `resource` records that hold HTML. All others describe the crawl.
"""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardmill import text_encoding
from shardmill.errors import BadInput
from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import windows
from shardmill.readers.corpora.documents import DocumentBuilder, Documents
from shardmill.readers.corpora.windows import Passage

EXPECTED_DROPS = ("http_error", "not_html", "too_deep")

_HEADER = re.compile(rb"WARC/1\.\d\r\n(?:[^\r\n]++\r\n){0,200}+\r\n")
_FIELD = re.compile(
    rb"\n(?:WARC-)?(Type|Target-URI|Record-ID|Content-Length|Content-Type): *<?([^\r]*)",
    re.IGNORECASE,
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
    newlines = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    while (start := _GAP.match(data, at).end()) < len(data):  # type: ignore[union-attr]
        line = int(newlines.searchsorted(start))
        record, at, fault = _record_at(data, start)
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
    return found.documents(len(newlines))


def _record_at(data: bytes, start: int) -> tuple[Record, int, BadInput | None]:
    """Returns a record and its end. A damaged one ends where the next record starts."""
    header = _HEADER.match(data, start)
    found = _FIELD.findall(header[0]) if header else ()
    fields = {name.lower(): value.rstrip(b" ").removesuffix(b">") for name, value in found}
    length = fields.get(b"content-length", b"")
    if not (header and length.isdigit() and len(length) < 20):
        fault = BadInput("malformed_record", "its header is damaged")
    elif int(length) > windows.MAX_ROW_BYTES:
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
