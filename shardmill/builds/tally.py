"""The counts that units of work report, which are summed for the manifest."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

from shardmill.dataset.folder import ISSUES_PER_REASON
from shardmill.errors import quoted

TOLERATED_BAD_INPUTS = 10


@dataclasses.dataclass(frozen=True)
class InputIssue:
    """Where an input was dropped or repaired. Lines count from 1; `id` is the input's own.

    `text` is the start of a document.
    """

    reason: str
    file: str
    line: int
    detail: str = ""
    id: str | None = None
    language: str | None = None
    text: str | None = None

    def to_row(self) -> list[Any]:
        """Returns the fields up to the last that is set. Receipts can hold millions of these."""
        row = list(vars(self).values())
        while row[-1] is None:
            row.pop()
        return row

    @property
    def place(self) -> str:
        id_suffix = f", id {quoted(self.id)}" if self.id else ""
        return f"{self.file}, line {self.line}{id_suffix}"


@dataclasses.dataclass
class IssueLog:
    """Counts issues by reason, and keeps the first few of each reason."""

    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    notes: list[InputIssue] = dataclasses.field(default_factory=list)

    def has_room_for(self, reason: str) -> bool:
        return self.counts[reason] < ISSUES_PER_REASON

    def add(self, note: InputIssue) -> None:
        if self.has_room_for(note.reason):
            self.notes.append(note)
        self.counts[note.reason] += 1

    def extend(self, later: Self) -> None:
        total = self.counts + later.counts
        for note in later.notes:
            self.add(note)
        self.counts = total

    def first(self, reason: str) -> InputIssue:
        return next(note for note in self.notes if note.reason == reason)

    def extend_json(self, later: Mapping[str, Any], lines_before: Mapping[str, int]) -> None:
        """Adds a serialized log. It skips surplus notes, since there can be millions."""
        total = self.counts + collections.Counter(later["counts"])
        if any(map(self.has_room_for, later["counts"])):
            for reason, file, line, *rest in later["notes"]:
                self.add(InputIssue(reason, file, line + lines_before.get(file, 0), *rest))
        self.counts = total


@dataclasses.dataclass
class Tally:
    """Named counts, among them `inputs_read` and `inputs_used`, with the drops and repairs."""

    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    dropped: IssueLog = dataclasses.field(default_factory=IssueLog)
    repaired: IssueLog = dataclasses.field(default_factory=IssueLog)

    def count(self, **amounts: Any) -> None:
        self.counts.update({name: int(amount) for name, amount in amounts.items()})

    def rate(self, part: str, whole: str) -> float:
        return round(self.counts[part] / max(1, self.counts[whole]), 6)

    @classmethod
    def sum(cls, tallies: Iterable[Self]) -> Self:
        """Adds up tallies. If they are in input order, the sum keeps the earliest issues' notes."""
        total = cls()
        for tally in tallies:
            total.counts.update(tally.counts)
            total.dropped.extend(tally.dropped)
            total.repaired.extend(tally.repaired)
        return total

    def add_json(self, later: Mapping[str, Any], lines_before: Mapping[str, int]) -> None:
        """Adds a serialized tally, shifting each file's line numbers by `lines_before`."""
        self.counts.update(later["counts"])
        self.dropped.extend_json(later["dropped"], lines_before)
        self.repaired.extend_json(later["repaired"], lines_before)

    def to_json(self) -> dict[str, Any]:
        return {
            "counts": dict(self.counts),
            **{
                name: {"counts": dict(found.counts), "notes": [n.to_row() for n in found.notes]}
                for name, found in (("dropped", self.dropped), ("repaired", self.repaired))
            },
        }

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        tally = cls()
        tally.add_json(value, {})
        return tally
