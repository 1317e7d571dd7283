"""`predictions.jsonl`, or the same in another format: a row for each input, in their order."""

import dataclasses
import heapq
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardmill.prediction.formats import Row, write_predictions
from shardmill.prediction.job import PredictJob
from shardmill.readers.chunks import LineIssue

PREDICTIONS = "predictions.jsonl"
ERROR_EXAMPLE = {"error": ""}

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class RowCounts:
    predictions: int = 0
    errors: int = 0
    first_error: str = ""

    def counting(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if "error" in row and not self.errors:
                self.first_error = f"{row['file']}, line {row['line']} ({row['error']})"
            self.errors += "error" in row
            self.predictions += "error" not in row
            yield row

    def warnings(self) -> list[str]:
        said = f"{self.errors:,} of the rows could not be read. The first is {self.first_error}."
        return [said] * bool(self.errors)


def write_rows(job: PredictJob, rows: Iterable[Row], example: Row) -> dict[str, int]:
    name, counts = job.file_name(), RowCounts()
    with job.writing([name]) as (stream,):
        format = job.config.output_format
        write_predictions(counts.counting(rows), stream, format, {**example, **ERROR_EXAMPLE})
    for warning in counts.warnings():
        _log.warning(warning)
    return {job.path(name): counts.predictions}


def in_line_order(
    name: str,
    made: Iterable[tuple[int, Row]],
    dropped: Iterable[LineIssue],
    kept: Sequence[Mapping[str, Any]],
    taken: Iterable[str],
) -> Iterator[dict[str, Any]]:
    """`kept` has the columns to repeat for each of `made`. One with a `taken` name is renamed."""
    taken = {"file", "line", "error", *taken}

    def joined(pair: tuple[int, Row], own: Mapping[str, Any]) -> tuple[int, Row]:
        taken.update(pair[1])
        columns = {f"input_{key}" if key in taken else key: _plain(v) for key, v in own.items()}
        return pair[0], columns | dict(pair[1])

    errors = ((r.line, {"error": f"{r.reason}: {r.detail}".removesuffix(": ")}) for r in dropped)
    rows = map(joined, made, kept or itertools.repeat({}))
    for line, one in heapq.merge(rows, sorted(errors, key=_line_of), key=_line_of):
        yield {"file": name, "line": line, **one}


def _line_of(pair: tuple[int, Row]) -> int:
    return pair[0]


def _plain(value: Any) -> Any:
    """JSON has no NaN, with which pandas marks a missing value."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    return None if isinstance(value, float) and value - value != 0 else value
