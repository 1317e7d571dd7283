"""Turns each row of a CSV, JSON or Parquet file into a task's own inputs."""

import abc
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from shardmill.errors import BadInput
from shardmill.readers.chunks import Chunk, ChunkedFile, Input, Inputs, LineIssue
from shardmill.readers.json_values import text_of
from shardmill.readers.tabular.columns import KEPT, ColumnRequest
from shardmill.readers.tabular.rows import RowFile

Row = Mapping[str, Any]
"""A row's values by their roles."""


class StructuredRequest(ColumnRequest):
    """Any of its columns may hold lists or objects."""

    def structured_among(self, roles: Iterable[str]) -> frozenset[str]:
        return frozenset(roles)


@dataclasses.dataclass(frozen=True)
class ConvertedRows(ChunkedFile[Inputs[Input]]):
    rows: RowFile

    @property
    def columns(self) -> dict[str, str]:
        """The name of each role's column."""
        return {role: name for role, name in self.rows.names.items() if not role.startswith(KEPT)}

    @property
    def form(self) -> str:
        return f"{self.rows.form}; columns {', '.join(map(repr, self.columns.values()))}"

    def keeping(self, names: Sequence[str]) -> Self:
        return dataclasses.replace(self, rows=self.rows.keeping(names))

    def detect_options(self) -> dict[str, Any]:
        return self.rows.detect_options()

    def with_options(self, options: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, rows=self.rows.with_options(options))

    def chunks(self) -> Iterator[Chunk]:
        return self.rows.chunks()

    def parse(self, data: bytes, line: int) -> Inputs[Input]:
        rows, roles = self.rows.parse(data, line), list(self.columns)
        found: Inputs[Input] = Inputs([], rows.dropped, rows.repaired)
        values = zip(*map(rows.values, roles), strict=True)
        for number, own, kept in itertools.zip_longest(rows.lines.tolist(), values, rows.kept):
            try:
                self._read(dict(zip(roles, own, strict=True)), number, found)
            except BadInput as fault:
                found.dropped.append(LineIssue(fault.reason, number, fault.detail))
            if kept:
                found.keep(kept)
        found.dropped.sort(key=lambda issue: issue.line)
        return found

    def _text(self, row: Row, role: str) -> str:
        """Returns a cell's text. A missing value is an empty text."""
        if (value := row.get(role)) is None:
            return ""
        if (text := text_of(value)) is None:
            raise BadInput("nested_field", f"its {self.rows.names[role]!r} is not one text")
        return text

    @abc.abstractmethod
    def _read(self, row: Row, line: int, found: Inputs[Input]) -> None:
        """Adds the inputs of one row, or raises `BadInput`."""
