"""Scans a whole TFRecord file, yielding its valid records and noting the bad ones."""

import collections
import dataclasses
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from shardmill.dataset.folder import ISSUES_PER_REASON
from shardmill.dataset.parsing import Columns, ExampleParser, FeatureSpecs
from shardmill.dataset.scanning import DAMAGE_MESSAGES, INTACT, Frames, FrameScan
from shardmill.features.layout import count_tokens
from shardmill.jit import Bools, Bytes, Ints
from shardmill.readers.frames import FOOTER_BYTES, HEADER_BYTES
from shardmill.tokenization.template import Template

DAMAGED, WRONG_FEATURES, INVALID = "damaged_record", "wrong_features", "invalid_value"
BATCH_PADDING = "batch_padding"


@dataclasses.dataclass(frozen=True, order=True)
class BadRecord:
    """A record that failed a check. `record` counts from 0, and `offset` uncompressed bytes."""

    record: int
    offset: int
    reason: str
    detail: str

    def __str__(self) -> str:
        return f"record {self.record:,} at offset {self.offset:,}: {self.detail}"


@dataclasses.dataclass(frozen=True)
class RecordBatch:
    """The records at the indices `places` of `frames`, each with a row in `columns`."""

    frames: Frames
    places: Ints
    columns: Columns

    @property
    def offsets(self) -> Ints:
        return self.frames.offset + self.frames.starts[self.places]

    @property
    def lengths(self) -> Ints:
        return count_tokens(self.columns)

    @property
    def sizes(self) -> Ints:
        return (self.frames.ends - self.frames.starts)[self.places]

    def where(self, kept: Bools) -> "RecordBatch":
        if kept.all():
            return self
        columns = {name: column[kept] for name, column in self.columns.items()}
        return RecordBatch(self.frames, self.places[kept], columns)

    def framed(self) -> Bytes:
        """Returns the bytes of these records' frames, concatenated."""
        starts, ends = self.frames.starts[self.places], self.frames.ends[self.places]
        breaks = np.flatnonzero(starts[1:] != ends[:-1])
        runs = zip(starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)], strict=True)
        return np.concatenate([self.frames.data[start:end] for start, end in runs])


class RecordChecks(Protocol):
    def violations(self, columns: Columns) -> Iterator[tuple[str, Bools]]:
        """Yields, for each rule, a message and a mask of the records that violate it."""


class RecordScanner:
    """Yields the valid records of a file. Without `features`, it checks only the frames.

    `counts` counts the bad records by reason, and `faults` lists the first few for each reason.
    """

    def __init__(
        self,
        path: str,
        gzipped: bool,
        features: FeatureSpecs | None = None,
        invariants: RecordChecks | None = None,
        template: Template | None = None,
    ) -> None:
        self.scan, self._invariants = FrameScan(path, gzipped), invariants
        self._parser = ExampleParser(features, template) if features else None
        self.counts = collections.Counter[str]()
        self.faults: list[BadRecord] = []

    def __iter__(self) -> Iterator[RecordBatch]:
        for frames in self.scan:
            batch = RecordBatch(frames, np.arange(len(frames.states)), {})
            batch = self._without(batch, frames.states != INTACT, DAMAGED, _damage_message(frames))
            step = self._parser.batch_size if self._parser else len(frames.states)
            for first in range(0, len(batch.places), step):
                checked = self._checked(RecordBatch(frames, batch.places[first : first + step], {}))
                if len(checked.places):
                    yield checked

    def _checked(self, batch: RecordBatch) -> RecordBatch:
        if not (parser := self._parser):
            return batch
        frames, places = batch.frames, batch.places
        messages = frames.starts[places] + HEADER_BYTES, frames.ends[places] - FOOTER_BYTES
        parsed = parser.parse(frames.data, *messages)
        batch = self._without(
            batch, ~parsed.valid, WRONG_FEATURES, lambda row: parser.explain(parsed, row)
        )
        batch = RecordBatch(frames, batch.places, parsed.columns)
        if not self._invariants:
            return batch
        if "is_real_example" in batch.columns:
            filler = batch.columns["is_real_example"] == 0
            batch = self._without(batch, filler, BATCH_PADDING, lambda _: "it only fills a batch")
        details, broken = zip(*self._invariants.violations(batch.columns), strict=True)
        table = np.stack(broken, axis=1)
        return self._without(
            batch, np.asarray(table.any(axis=1)), INVALID, lambda row: details[table[row].argmax()]
        )

    def _without(
        self, batch: RecordBatch, bad: Bools, reason: str, why: Callable[[int], str]
    ) -> RecordBatch:
        """Records the `bad` records of a batch as faults, and returns the rest."""
        if not len(rows := np.flatnonzero(bad)):
            return batch
        numbers, offsets = batch.frames.first + batch.places, batch.offsets
        for row in rows[: max(0, ISSUES_PER_REASON - self.counts[reason])].tolist():
            self.faults.append(BadRecord(int(numbers[row]), int(offsets[row]), reason, why(row)))
        self.counts[reason] += len(rows)
        return batch.where(~bad)


def _damage_message(frames: Frames) -> Callable[[int], str]:
    return lambda row: DAMAGE_MESSAGES[int(frames.states[row])]
