"""Rows of TSV and CSV files."""

import codecs
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from shardmill.errors import counted
from shardmill.jit import Bools
from shardmill.readers.chunks import (
    MAX_ROW_BYTES,
    Chunk,
    LineIssue,
    cut_text,
    repair_utf8,
    whole_lines,
)
from shardmill.readers.preamble import without_closing_fence
from shardmill.readers.tabular.columns import LABEL, find_kept, key_of
from shardmill.readers.tabular.fields import NO_SEPARATOR, Fields, split_fields
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.readers.tabular.separators import SEPARATORS
from shardmill.readers.text_files import TextFile
from shardmill.tokenization.batches import Texts, as_array, offsets_from_lengths
from shardmill.tokenization.string_table import distinct

_ENOUGH_VOTES = 100


@dataclasses.dataclass(frozen=True)
class DelimitedFile(RowFile):
    """A TSV or CSV file whose rows have `width` fields, and start `skip` bytes in, at `line`.

    `places` gives each role's field index. `quoted` is None until `detect_options` has decided it.
    `backslashes` says that its first rows escape quotes in that way.
    """

    text: TextFile
    separator: str
    quoted: bool | None
    header: tuple[str, ...]
    width: int
    usual_width: int
    places: Mapping[str, int]
    skip: int
    line: int
    backslashes: bool

    @property
    def form(self) -> str:
        columns = SEPARATORS.get(self.separator, "one column")
        return f"{columns}, " + (f"header on line {self.line - 1}" if self.header else "no header")

    def keeping(self, names: Sequence[str]) -> Self:
        header = self.header or tuple(map(str, range(self.width)))
        places = find_kept(names, header, self.file.path)
        return dataclasses.replace(
            self._also_reading(places, header), places={**self.places, **places}
        )

    def detect_options(self) -> dict[str, Any]:
        """Detects whether quotes enclose fields. In many TSV files they are ordinary text."""
        if self.quoted is not None:
            return {}
        votes = 0
        for chunk in cut_text(self.text, whole_lines):
            if b'"' in chunk.data:
                votes += self._quoting_votes(chunk.data + b"\n")
            if abs(votes) >= _ENOUGH_VOTES:
                break
        return {"quoted": votes > 0}

    def chunks(self) -> Iterator[Chunk]:
        return cut_text(self.text, self._whole_rows, self.skip, self.line)

    def fields_in(self, data: bytes) -> Fields:
        data = without_closing_fence(data) if self.width > 1 else data
        return split_fields(data, self.separator, bool(self.quoted), self.backslashes)

    def parse(self, data: bytes, line: int) -> Rows:
        data, repaired = repair_utf8(data, line)
        fields = self.fields_in(data)
        lines, fitting = line + fields.lines, self._fitting(fields)
        columns = {
            # A row that is too short gets another row's cell here, and is dropped below.
            role: fields.cells.select(np.minimum(fields.firsts[:-1] + place, len(fields.cells) - 1))
            for role, place in self.places.items()
        }
        repaired += [LineIssue("stray_quote", n) for n in lines[fields.strays & fitting].tolist()]
        if self.quoted and LABEL in columns:
            enclosing = self._enclosing_rows(data, fields, columns[LABEL])
            repaired += [LineIssue("doubtful_quote", line + number) for number in enclosing]
        widths = fields.widths

        def misfit(row: int) -> str:
            hint = ""
            if fields.strays[row]:
                hint = "; a quote is not closed, or not doubled"
            elif widths[row] == self.usual_width == self.width + 1:
                hint = "; the header may lack a name, as for R's row names"
            return f"it has {counted(widths[row], 'field')}, not {self.width}{hint}"

        rows = Rows(columns, lines, np.arange(len(lines)), [], repaired)
        rows = rows.without(~fitting, "wrong_field_count", misfit)
        return rows.without(self._headers_among(rows), "repeated_header", lambda _: "")

    def _whole_rows(self, data: bytes, line: int) -> int:
        size = whole_lines(data, line)
        if not self.quoted or b'"' not in data:
            return size
        closed = split_fields(data[:size], self.separator, True, self.backslashes, final=False).size
        # A quote that is still open after the longest row is a stray one.
        return size if not closed and len(data) > MAX_ROW_BYTES else closed

    def _enclosing_rows(self, data: bytes, fields: Fields, labels: Texts) -> Iterator[int]:
        """Yields the first line of each quoted field that seems to have swallowed whole rows."""
        newlines = np.flatnonzero(as_array(data) == ord("\n"))
        spanning = np.searchsorted(newlines, fields.ends - 1) > fields.lines
        known = set(distinct(labels)[0]) if spanning.any() else set()
        for first, end in zip(fields.lines[spanning].tolist(), fields.ends[spanning], strict=True):
            lines = data[newlines[first - 1] + 1 if first else 0 : end - 1].decode().split("\n")
            rows = (text.removesuffix("\r").split(self.separator) for text in lines)
            if all(len(row) == self.width and row[self.places[LABEL]] in known for row in rows):
                yield first

    def _fitting(self, fields: Fields) -> Bools:
        """Returns a mask of the rows that have an acceptable number of fields.

        A row must reach the last named column. It may have empty fields beyond the header, unless
        those could be an empty last column that a separator in the text pushed there.
        """
        named = [place + 1 for place, name in enumerate(self.header) if name]
        least = max([*named, *(place + 1 for place in self.places.values())])
        fitting = fields.widths >= (least if self.header else self.width)
        if (fields.widths > self.width).any():
            filled = offsets_from_lengths(fields.cells.ends > fields.cells.starts)
            ends = fields.firsts[1:]
            fitting &= filled[ends] == filled[np.minimum(fields.firsts[:-1] + self.width, ends)]
            if self.width - 1 not in self.places.values():
                fitting &= fields.widths <= max(self.width, self.usual_width)
        return fitting

    def _quoting_votes(self, data: bytes) -> int:
        quoted, plain = (split_fields(data, self.separator, way) for way in (True, False))
        if self.separator == NO_SEPARATOR:
            return quoted.votes + len(plain) - len(quoted) if quoted.votes >= 0 else quoted.votes
        misfits = [int(np.count_nonzero(~self._fitting(fields))) for fields in (plain, quoted)]
        return quoted.votes + misfits[0] - misfits[1]

    def _headers_among(self, rows: Rows) -> Bools:
        """Returns a mask of the rows that repeat the header, as in concatenated files."""
        found = np.full(len(rows), len(self.places) > 1 and bool(self.header))
        for role, texts in rows.columns.items():
            spare = texts.ends - texts.starts - len(self.names[role].encode())
            found &= (spare == 0) | (spare == len(codecs.BOM_UTF8))
        for role, texts in rows.columns.items():
            cells = texts.select(found).strings()
            found[found] = [key_of(cell) == key_of(self.names[role]) for cell in cells]
        return found
