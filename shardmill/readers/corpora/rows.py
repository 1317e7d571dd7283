"""Reads documents from one field of each row, in JSON or in a table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import text_encoding
from shardmill.errors import quoted_list
from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import windows
from shardmill.readers.corpora.documents import DocumentBuilder, Documents
from shardmill.readers.corpora.texts import repaired_text, unescaped, without_title
from shardmill.readers.corpora.windows import Passage
from shardmill.readers.json_objects import UnreadableInput, parse_object, raw_lines_of
from shardmill.readers.tabular.columns import key_of

ID_FIELDS, URL_FIELDS, METADATA_FIELDS = ("id",), ("url", "uri"), ("metadata", "meta")


class RowTexts(DocumentBuilder):
    def add_row(
        self, row: Mapping[str, Any], fields: Sequence[str], line: int, suffix: str = ""
    ) -> None:
        """`suffix` tells apart the rows of one line that have no id."""
        text, (id, url) = self.encoded(row[field_among(row, fields)], line), id_and_url(row)
        self.add(text, line, False, id, url, "" if id else suffix)

    def encoded(self, value: Any, line: int) -> bytes:
        """Returns a field's text as valid UTF-8. A list's items are joined with newlines."""
        if isinstance(value, list) and not any(isinstance(item, list) for item in value):
            return b"\n".join([self.encoded(item, line) for item in value])
        if value is None:
            return b""
        if isinstance(value, bytes):
            text, repairs = text_encoding.repair_utf_8(value)
            self.repaired += [LineIssue(reason, line) for reason in sorted(dict(repairs))]
            return text
        if not isinstance(value, str):
            raise UnreadableInput("not_text", "its text is neither a string nor a list of strings")
        try:
            return value.encode()
        except UnicodeEncodeError:  # JSON can hold a lone surrogate.
            self.repaired.append(LineIssue("invalid_utf8", line))
            return value.encode(errors="ignore")


def id_and_url(row: Mapping[str, Any]) -> tuple[str, str]:
    """Looks in the row's `metadata` or `meta` too, where datatrove, Dolma and OSCAR put the URL."""
    id, url = row.get("id"), row.get("url") or row.get("URL") or row.get("uri")
    if not url and isinstance(about := row.get("metadata") or row.get("meta"), dict):
        url = about.get("url")
    return _as_text(id), _as_text(url)


def _as_text(value: Any) -> str:
    text = str(value) if isinstance(value, str | int) else ""
    return text if text.isascii() else text.encode(errors="ignore").decode()


def parse_json_lines(passage: Passage, fields: Sequence[str], wiki: bool) -> Iterator[Documents]:
    rows = RowTexts()
    if len(passage.data) > windows.MAX_ROW_BYTES:
        passage = _without_long_lines(passage, rows)
    data, rows.repaired = repaired_text(passage, 0)
    for number, source in raw_lines_of(data, 0):
        try:
            row = parse_object(source)
            text = rows.encoded(row[field_among(row, fields)], number)
        except UnreadableInput as fault:
            rows.dropped.append(LineIssue(fault.reason, number, fault.detail))
            continue
        if wiki:
            title = str(row.get("title", "")).encode(errors="ignore")
            text = without_title(unescaped(text), unescaped(title))
        rows.add(text, number, False, *id_and_url(row))
    return rows.documents(passage.data.count(b"\n"))


def field_among(row: Mapping[str, Any], fields: Sequence[str]) -> str:
    """Returns the first of `fields` that a row has, in whatever letter case."""
    for field in fields:
        if field in row:
            return field
        for key in row:
            if key_of(key) == key_of(field):
                return key
    wanted = " or ".join(map(repr, fields))
    raise UnreadableInput(
        "missing_field", f"it has no {wanted}, only {quoted_list(row) or 'nothing'}"
    )


def _without_long_lines(passage: Passage, rows: RowTexts) -> Passage:
    lines, limit = passage.data.split(b"\n"), windows.MAX_ROW_BYTES
    for number in [number for number, text in enumerate(lines) if len(text) > limit]:
        detail = f"the row is over the limit of {limit >> 20} MiB"
        rows.dropped.append(LineIssue("too_large", number, detail))
        lines[number] = b""
    return Passage(b"\n".join(lines))
