"""Reads a row's labels from a list, or from a column for each, and gives them their ids."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shardmill.config.settings import items_of
from shardmill.errors import BadInput, ShardmillError, quoted, quoted_list
from shardmill.features import labels as labelling
from shardmill.features.labels import MAX_LABEL_CHARS, LabelRules, is_placeholder, label_of
from shardmill.features.schema import Schema
from shardmill.jit import Bools
from shardmill.readers.tabular.cells import is_empty, structure_in
from shardmill.readers.tabular.columns import LABEL
from shardmill.readers.tabular.rows import Rows
from shardmill.tasks.classification.config import ClassificationConfig
from shardmill.tasks.classification.row_store import RowLabels
from shardmill.tasks.classification.targets import HIDDEN_LABEL, DecimalMarks, FileLabels, Targets
from shardmill.tasks.multi_label.records import HAS_LABEL, multi_label_schema

MAX_LABELS = 10_000
_IN_BRACKETS = re.compile(r"set\(\)|[\[{]([^\[\]{}]*)[\]}]")  # Such as Postgres's {a,b}.
_MARKS = dict.fromkeys(("1", "true", "yes", "y", "x"), "1") | dict.fromkeys(
    ("0", "false", "no", "n"), "0"
)


def label_roles(columns: Sequence[str]) -> dict[str, str]:
    return {f"{LABEL} {number}": name for number, name in enumerate(columns)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultiLabelTargets(Targets):
    """A value is a row's list of labels or, if the values are `indicators`, of zeros and ones."""

    separator: str
    label_columns: tuple[str, ...]
    indicators: bool = False

    @classmethod
    def of_flags(cls, rules: LabelRules, config: ClassificationConfig) -> Self:
        columns, separator = items_of(config.label_columns), config.label_separator
        if columns and len(rules.given) not in (0, len(columns)):
            raise ShardmillError("--labels must name each of the --label_columns. Give as many.")
        return cls(rules, separator=separator, label_columns=columns)

    def read(self, rows: Rows) -> tuple[Rows, RowLabels, DecimalMarks]:
        numbers: dict[tuple[str, ...], int] = {}
        codes, faults = [], {}
        for row, cell in enumerate(self._cells(rows)):
            try:
                codes.append(numbers.setdefault(self._parse(cell), len(numbers)))
            except BadInput as fault:
                faults[row] = fault.detail
        bad = np.isin(np.arange(len(rows)), list(faults))
        labels = RowLabels(list(numbers), np.array(codes, np.int64))
        return rows.without(bad, "bad_label", faults.__getitem__), labels, {}

    def strata(self, rows: Rows) -> list[str]:
        """A row counts for the one of its labels that is rarest in its chunk."""
        kept, labels, _ = self.read(rows)
        is_marks = _are_indicators(labels.values)
        own = [
            [str(n) for n, m in enumerate(v) if m == "1"] if is_marks else v for v in labels.values
        ]
        counts = collections.Counter(label for code in labels.codes.tolist() for label in own[code])
        rarest = [min(one, key=counts.__getitem__, default="") for one in own]
        found = dict(zip(kept.numbers.tolist(), labels.codes.tolist(), strict=True))
        return [rarest[found[n]] if n in found else "" for n in rows.numbers.tolist()]

    def settled(self, train: FileLabels) -> Self:
        counts, widths, only_marks = collections.Counter[str](), set[int](), True
        for file, labels in train:
            for value, count in labels.counts():
                counts.update(dict.fromkeys(value, count))
            widths.update(map(len, labels.values))
            only_marks &= not labels.values or _are_indicators(labels.values)
            if max(len(counts), *widths, 0) > MAX_LABELS:
                raise ShardmillError(
                    f"{file} has over {MAX_LABELS:,} different labels, such as "
                    f"{quoted_list(counts, 3)}. Check --label_column and --label_separator."
                )
        given = self.rules.given or self.label_columns
        if self.label_columns or (only_marks and len(widths) == 1):
            names = given or tuple(map(str, range(max(widths))))
            return dataclasses.replace(self, labels=names, indicators=True)
        found = labelling.in_order(labelling.commonest_spellings(counts, self.rules.key_of))
        if not (given or found):
            raise ShardmillError("No training row has a label. Check --label_column.")
        return dataclasses.replace(self, labels=given or found)

    def is_hidden(self, value: Any) -> bool:
        return set(value) <= {HIDDEN_LABEL}

    def id_of(self, label: str) -> int:
        """If the labels are given by name, the files may also give their numbers."""
        if (found := super().id_of(label)) >= 0 or not (label.isascii() and label.isdigit()):
            return found
        is_place = int(label) < len(self.rules.given) and not any(map(str.isdigit, self.labels))
        return int(label) if is_place else -1

    def of(self, values: Sequence[Any]) -> tuple[NDArray[Any], Bools]:
        ids = np.fromiter(map(self._ids_of, values), object, len(values))
        return ids, np.array([-1 not in own for own in ids], np.bool_)

    def blank(self, count: int) -> NDArray[Any]:
        return np.fromiter(itertools.repeat((), count), object, count)

    def why_unusable(self, value: Any) -> tuple[str, str]:
        if self.indicators:
            return "bad_label", f"its labels are not {len(self.labels)} zeros and ones"
        return super().why_unusable(next(label for label in value if self.id_of(label) < 0))

    def columns(self, targets: NDArray[Any]) -> dict[str, NDArray[Any]]:
        holds = np.zeros((len(targets), len(self.labels)), np.bool_)
        rows = np.repeat(np.arange(len(targets)), list(map(len, targets)))
        holds[rows, list(itertools.chain.from_iterable(targets))] = True
        return {HAS_LABEL: holds}

    def schema(self, length: int) -> Schema:
        return multi_label_schema(length, len(self.labels))

    def header(self) -> dict[str, Any]:
        own = {"num_labels": len(self.labels), "labels": list(self.labels)}
        return {"task": "multi_label", "format_version": 2, **own}

    def stats(self, chunks: Iterable[NDArray[Any]]) -> dict[str, Any]:
        counts = collections.Counter(n for own in chunks for ids in own for n in ids or [None])
        by_label = {label: counts[number] for number, label in enumerate(self.labels)}
        return {"label_counts": by_label, "without_a_label": counts[None]}

    def warnings(self, stats: Mapping[str, Any]) -> Iterator[str]:
        if absent := [label for label, count in stats["label_counts"].items() if not count]:
            yield f"No training row has the label {quoted_list(absent)}."
        for other in ";|, " if not self.rules.given else "":
            joined = (one for one in self.labels if other in one)
            if several := [
                one for one in joined if set(map(str.strip, one.split(other))) <= {*self.labels}
            ]:
                yield (
                    f"{quoted_list(several, 3)} each look like several labels. If they are, pass "
                    f"--label_separator={other!r}."
                )
        yield from labelling.spelling_warnings(stats["label_counts"])

    def _ids_of(self, value: Sequence[str]) -> tuple[int, ...]:
        if not self.indicators:
            return tuple(sorted(set(map(self.id_of, value))))
        if len(value) != len(self.labels) or not set(value) <= {"0", "1"}:
            return (-1,)
        return tuple(number for number, mark in enumerate(value) if mark == "1")

    def _cells(self, rows: Rows) -> Iterable[Any]:
        """A test file may lack its label columns."""
        roles = list(label_roles(self.label_columns)) or [LABEL]
        if not set(roles) <= set(rows.roles):
            return [None] * len(rows)
        return (
            zip(*map(rows.values, roles), strict=True) if self.label_columns else rows.values(LABEL)
        )

    def _parse(self, cell: Any) -> tuple[str, ...]:
        if isinstance(cell, tuple):
            marks = [
                None if is_empty(one) else label_of(labelling.canonical_form(one)).lower()
                for one in cell
            ]
            for name, mark in zip(self.label_columns, marks, strict=True):
                if mark not in (None, HIDDEN_LABEL, *_MARKS):
                    raise BadInput("", f"its {name!r} is {quoted(mark or '')}, and not 0 or 1")
            return tuple(_MARKS.get(mark or "0", HIDDEN_LABEL) for mark in marks)
        found = structure_in(cell)
        if isinstance(found, str) and (inside := _IN_BRACKETS.fullmatch(found.strip())):
            found = [one.strip(' "') for one in (inside[1] or "").split(self.separator)]
        elif found == {} or not isinstance(found, list | dict):
            found = [] if is_empty(found) or found == {} else str(found).split(self.separator)
        if isinstance(found, dict) or any(isinstance(one, list | dict) for one in found):
            raise BadInput("", "its labels are an object or a nested list, and not a list")
        labels = [label_of(str(int(one) if isinstance(one, bool) else one)) for one in found]
        if any(len(label) > MAX_LABEL_CHARS for label in labels):
            raise BadInput("", f"one of its labels is over {MAX_LABEL_CHARS} characters")
        return tuple(one for one in labels if one in self.rules.given or not is_placeholder(one))


def _are_indicators(values: Sequence[Sequence[str]]) -> bool:
    """As lists of labels, these would give every row both of the labels 0 and 1, or one twice."""
    widths = set(map(len, values))
    return len(widths) == 1 and min(widths) > 1 and all(set(one) <= {"0", "1"} for one in values)
