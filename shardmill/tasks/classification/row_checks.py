"""Checks labelled rows for likely mistakes, such as a wrong label column or overlapping splits."""

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from shardmill.builds.ledger import Receipt
from shardmill.builds.manifest import overlap_warnings
from shardmill.builds.tally import Tally
from shardmill.errors import ShardmillError, conjugate, quoted, quoted_list
from shardmill.features.labels import is_placeholder, parse_number
from shardmill.jit import Ints
from shardmill.tasks.classification.tokenizing import RowTask

_DIGESTS_IN_MEMORY = 1 << 21
_FEW_LABELS = 20
_REPAIRS = {
    "invalid_utf8": "held bytes that are not text, which were removed",
    "windows_1252": (
        "{were} not UTF-8, and {were} read as Windows-1252 (convert any other encoding)"
    ),
    "doubtful_quote": (
        "{open} a quoted field whose lines look like rows; if they are, mend the quote"
    ),
    "stray_quote": "{open} a quote that is not closed, which was kept as text",
}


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


def count_shared(ours: Callable[[], Iterable[Ints]], theirs: Callable[[], Iterable[Ints]]) -> int:
    """Counts the digests in `ours` that are also in `theirs`, in rounds that each fit in memory."""
    rounds = 1 + sum(map(len, ours())) // _DIGESTS_IN_MEMORY
    shared = 0
    for turn in range(rounds):
        held = np.sort(np.concatenate([run[run % rounds == turn] for run in ours()]))
        seen = np.zeros(len(held), np.bool_)
        for run in theirs() if len(held) else ():
            places = np.searchsorted(held, run) % len(held)
            seen[places[held[places] == run]] = True
        shared += int(seen[np.searchsorted(held, held)].sum())
    return shared


def warnings(
    task: RowTask, inputs: Mapping[str, Tally], stats: Mapping[str, Mapping[str, Any]]
) -> Iterator[str]:
    yield from task.warnings
    if "label_counts" in stats.get("train", {}):
        yield from _label_warnings(stats["train"]["label_counts"], bool(task.rules.given))
    for split, tally in inputs.items():
        if count := tally.dropped.counts["unknown_label"]:
            note = tally.dropped.first("unknown_label")
            yield (
                f"{count:,} of the {split} rows {conjugate(count, 'were')} dropped for an unknown "
                f"label. At {note.place}, {note.detail}."
            )
        for reason, count in sorted(tally.repaired.counts.items()):
            note = tally.repaired.first(reason)
            repair = _REPAIRS[reason].format(
                were=conjugate(count, "were"), open=conjugate(count, "open")
            )
            yield f"{count:,} of the {split} lines {repair}; the first is {note.place}."
        yield from overlap_warnings(split, stats[split], tally.counts["inputs_used"])


def _label_warnings(counts: Mapping[str, int], given: bool) -> Iterator[str]:
    if given:
        if absent := [label for label, count in counts.items() if not count]:
            yield f"No training row has the label {quoted_list(absent)}."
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
    spellings = collections.defaultdict(list)
    for label in counts:
        spellings[label.casefold().lstrip("0")].append(label)
    if alike := next((labels for labels in spellings.values() if len(labels) > 1), None):
        yield f"{quoted_list(alike)} count as different labels. If they are one, spell them alike."
