"""Checks labelled rows for likely mistakes, such as a wrong label column or overlapping splits."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from shardmill.builds.ledger import Receipt
from shardmill.builds.manifest import overlap_warnings, repair_warnings
from shardmill.builds.tally import Tally
from shardmill.errors import ShardmillError, conjugate, quoted, quoted_list
from shardmill.features.labels import is_placeholder, parse_number, spelling_warnings
from shardmill.readers.tabular.cells import structure_in

_FEW_LABELS = 20
_SEPARATORS = re.compile(r"\s*[,;|]\s*")


def require_clear_decimals(receipts: Iterable[Receipt]) -> None:
    """Refuses scores such as `1,234` unless the other scores show what the mark means."""
    signs: dict[str, tuple[str, int, str]] = {}
    for receipt in receipts:
        for sign, (line, cell) in receipt.result["decimal_marks"].items():
            signs.setdefault(sign, (receipt.result["file"], line, cell))
    doubtful = ["comma"] if "comma?" in signs and "comma" not in signs else []
    doubtful += ["point"] if "point?" in signs and "comma" in signs and "point" not in signs else []
    if doubtful:
        file, line, cell = signs[f"{doubtful[0]}?"]
        values = parse_number(cell)
        raise ShardmillError(
            f"{file}, line {line}: the score {quoted(cell)} could be {values['comma']:g} or "
            f"{values['point']:g}. Pass --decimal_mark=comma or --decimal_mark=point."
        )


def warnings(inputs: Mapping[str, Tally], stats: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for split, tally in inputs.items():
        if count := tally.dropped.counts["unknown_label"]:
            note = tally.dropped.first("unknown_label")
            yield (
                f"{count:,} of the {split} rows {conjugate(count, 'were')} dropped for an unknown "
                f"label. At {note.place}, {note.detail}."
            )
        yield from repair_warnings(split, tally, {})
        yield from overlap_warnings(split, stats[split], tally.counts["inputs_used"])


def label_warnings(counts: Mapping[str, int], given: bool) -> Iterator[str]:
    if given:
        if absent := [label for label, count in counts.items() if not count]:
            yield f"No training row has the label {quoted_list(absent)}."
        return
    if several := [label for label in counts if _holds_several(label, counts)]:
        yield (
            f"{quoted_list(several, 3)} each look like several labels, but count as one class. "
            "If a row can have several, pass --multi_label."
        )
        return
    numbers = [parse_number(label).values() for label in counts]
    if len(counts) == 1:
        yield f"Every training row has the label {quoted_list(counts)}. Check --label_column."
    elif all(numbers) and any(value % 1 for values in numbers for value in values):
        yield f"The labels look like scores: {quoted_list(counts)}. If they are, pass --regression."
    elif len(counts) >= _FEW_LABELS and 2 * len(counts) > sum(counts.values()):
        yield (
            f"The labels look like ids: there are {len(counts):,} different ones in "
            f"{sum(counts.values()):,} rows. Check --label_column, or pass --regression."
        )
    doubtful = [label for label in counts if is_placeholder(label)]
    if "-1" in counts and "0" in counts and ("2" in counts or 20 * counts["-1"] < counts["0"]):
        doubtful.append("-1")
    if doubtful:
        yield (
            f"{quoted_list(doubtful)} often stands for no label, but is a class here. To leave "
            "those rows out, list the real classes as --labels."
        )
    yield from spelling_warnings(counts)


def _holds_several(label: str, known: Container[str]) -> bool:
    parts = _SEPARATORS.split(label)
    is_joined = len(parts) > 1 and all(part in known for part in parts)
    return is_joined or isinstance(structure_in(label), list)
