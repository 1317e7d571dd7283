"""Documents that are one field of a row, in JSON Lines or Parquet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import decoding
from shardmill.errors import listing
from shardmill.readers.chunks import Remark
from shardmill.readers.columns import key_of
from shardmill.readers.corpora import places, windows
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.texts import mended_text, unescaped, without_title
from shardmill.readers.corpora.windows import Passage
from shardmill.readers.json_objects import Unreadable, lines_of, object_in

_TO_LAST_CHARACTER = re.compile(rb".+(?=[^\x80-\xbf])", re.DOTALL)


class RowTexts:
    """Gathers the texts of rows. A long one is cut into documents, as in a text file."""

    def __init__(self) -> None:
        self.dropped: list[Remark] = []
        self.repaired: list[Remark] = []
        self._texts: list[bytes] = []
        self._lines: list[int] = []

    def encoded(self, value: Any, line: int) -> bytes:
        """A list stands for its items, each on a line."""
        if isinstance(value, list) and not any(isinstance(item, list) for item in value):
            return b"\n".join([self.encoded(item, line) for item in value])
        if value is None:
            return b""
        if isinstance(value, bytes):
            text, repairs = decoding.mend(value)
            self.repaired += [Remark(reason, line) for reason in sorted(dict(repairs))]
            return text
        if not isinstance(value, str):
            raise Unreadable("not_text", "its text is neither a string nor a list of strings")
        try:
            return value.encode()
        except UnicodeEncodeError:  # JSON can hold half of a character.
            self.repaired.append(Remark("invalid_utf8", line))
            return value.encode(errors="ignore")

    def add(self, text: bytes, line: int) -> None:
        start, most = 0, places.WINDOW_BYTES
        while len(text) - start > most:
            head = text[start : start + most]
            end = head.rfind(b"\n") + 1
            self.repaired.append(Remark("document_cut", line))
            if not end:
                self.repaired.append(Remark("line_cut", line))
                whole = _TO_LAST_CHARACTER.match(head)
                end = head.rfind(b" ") + 1 or (whole.end() if whole else most)
            self._append(head[:end], line)
            start += end
        self._append(text[start:], line)

    def _append(self, text: bytes, line: int) -> None:
        self._texts.append(text)
        self._lines.append(line)

    def documents(self, next_line: int) -> Iterator[Documents]:
        """Yields them in groups of at most about two windows, however long a row was."""
        first = size = 0
        for stop, text in enumerate(self._texts):
            if size > 2 * places.WINDOW_BYTES:
                yield Documents.of(self._texts[first:stop], self._lines[first:stop], next_line)
                first, size = stop, 0
            size += len(text)
        last = Documents.of(self._texts[first:], self._lines[first:], next_line)
        yield last.remarked(self.dropped, self.repaired)


def parse_json_lines(
    passage: Passage, line: int, fields: Sequence[str], wiki: bool
) -> Iterator[Documents]:
    rows = RowTexts()
    if len(passage.data) > windows.MAX_ROW_BYTES:
        passage = _without_long_lines(passage, line, rows)
    data, rows.repaired = mended_text(passage, line)
    for number, source in lines_of(data, line):
        try:
            row = object_in(source)
            text = rows.encoded(row[field_among(row, fields)], number)
        except Unreadable as fault:
            rows.dropped.append(Remark(fault.args[0], number, fault.args[1]))
            continue
        if wiki:
            title = str(row.get("title", "")).encode(errors="ignore")
            text = without_title(unescaped(text), unescaped(title))
        rows.add(text, number)
    return rows.documents(line + passage.data.count(b"\n"))


def field_among(row: Mapping[str, Any], fields: Sequence[str]) -> str:
    """Returns the first of `fields` that a row has, in whatever letter case."""
    for field in fields:
        if field in row:
            return field
        for key in row:
            if key_of(key) == key_of(field):
                return key
    wanted = " or ".join(map(repr, fields))
    raise Unreadable("missing_field", f"it has no {wanted}, only {listing(row) or 'nothing'}")


def _without_long_lines(passage: Passage, line: int, rows: RowTexts) -> Passage:
    lines, limit = passage.data.split(b"\n"), windows.MAX_ROW_BYTES
    for number in [number for number, text in enumerate(lines) if len(text) > limit]:
        detail = f"the row is over the limit of {limit >> 20} MiB"
        rows.dropped.append(Remark("too_large", line + number, detail))
        lines[number] = b""
    return Passage(b"\n".join(lines))
