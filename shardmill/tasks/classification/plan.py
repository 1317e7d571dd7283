"""Builds the label map from all rows, and divides the rows among parts in their input order."""

import collections
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.builds.ledger import Receipt, Receipts
from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.tally import InputIssue, Tally
from shardmill.config.prepare import PrepareConfig
from shardmill.errors import ShardmillError, quoted, quoted_list
from shardmill.features.labels import MAX_LABELS, in_order, is_number, is_placeholder
from shardmill.features.text_pairs import TextPairs
from shardmill.jit import Bools, Ints
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.parts import WritePlan, chunk_ranges_of, count_parts
from shardmill.tasks.classification import row_checks
from shardmill.tasks.classification.examples import ClassificationExamples, classification_schema
from shardmill.tasks.classification.row_store import RowLabels, StoredRows
from shardmill.tasks.classification.tokenizing import RowTask
from shardmill.tokenization.batches import offsets_from_lengths

_HIDDEN_LABEL = "-1"  # What Hugging Face's exports put in test splits.
_EXPECTED_DROPS = ("empty_text", "other_language", "repeated_header")


@dataclasses.dataclass(frozen=True)
class Targets:
    """Turns a split's labels into `label_ids`. `ids` is None for regression."""

    ids: Mapping[str, int] | None
    labelled: bool

    def of(self, labels: RowLabels) -> tuple[NDArray[Any], Bools]:
        """Returns each row's target, and whether it has one."""
        if not self.labelled:
            return np.zeros(len(labels.codes), np.int64), np.ones(len(labels.codes), np.bool_)
        if self.ids is None:
            scores = np.array([math.nan if value == "" else value for value in labels.values])
            return scores[labels.codes], ~np.isnan(scores)[labels.codes]
        ids = np.array([self.ids.get(value, -1) for value in labels.values], np.int64)
        return ids[labels.codes], ids[labels.codes] >= 0


@dataclasses.dataclass(frozen=True)
class SplitRows:
    """A split's chunks. Chunk `c` has the examples from `bounds[c]` up to `bounds[c + 1]`.

    Adding `first_numbers[c]` to its rows' numbers gives their example ids.
    """

    chunks: list[StoredRows]
    bounds: Ints
    first_numbers: list[int]
    targets: Targets

    def digests(self) -> Iterator[Ints]:
        for chunk in self.chunks:
            yield chunk.columns("digests")[0][self.targets.of(chunk.labels())[1]]


@dataclasses.dataclass(frozen=True)
class ClassificationPlan(WritePlan):
    build: Build[PrepareConfig]
    rows: dict[str, SplitRows]
    description: TaskMetadata

    def examples(self, part: Part) -> ClassificationExamples:
        rows = self.rows[part.split]
        pairs, labels, numbers = [], [], []
        for place, share in chunk_ranges_of(part, rows.bounds):
            chunk = rows.chunks[place]
            targets, usable = rows.targets.of(chunk.labels())
            examples = np.cumsum(usable) - 1
            ours = usable & (share.start <= examples) & (examples < share.stop)
            pairs.append(chunk.pairs().select(ours))
            labels.append(targets[ours])
            numbers.append(rows.first_numbers[place] + chunk.columns("numbers")[0][ours])
        return ClassificationExamples(
            TextPairs.join(pairs),
            np.concatenate(labels),
            np.concatenate(numbers),
            self.build.config.max_seq_length,
            self.build.tokenizer,
        )

    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        return self.description


def plan_classification(
    task: RowTask, build: Build[PrepareConfig], receipts: Receipts
) -> ClassificationPlan:
    """Counts the rows that each split keeps, and raises if the input is unusable."""
    config, regression = build.config, task.rules.regression
    row_checks.require_clear_decimals(receipts)
    chunks: dict[str, list[tuple[Receipt, StoredRows]]] = {split: [] for split in task.splits}
    for receipt in receipts:
        chunks[receipt.result["split"]].append((receipt, StoredRows(build.folder, receipt.unit)))
    labels = None if regression else task.rules.given or _gather_labels(chunks["train"])
    ids = None if labels is None else {label: number for number, label in enumerate(labels)}

    rows, inputs, stats = {}, {}, {}
    for split in task.splits:
        values = (value for _, stored in chunks[split] for value in stored.labels().values)
        labelled = not (split.startswith("test") and all(_is_hidden(v, ids) for v in values))
        rows[split], inputs[split], stats[split] = _count(chunks[split], Targets(ids, labelled))
    require_usable(build, inputs, _EXPECTED_DROPS)

    for split in rows.keys() - {"train"} if "train" in rows else ():
        overlap = row_checks.count_shared(rows[split].digests, rows["train"].digests)
        stats[split]["also_in_train"] = overlap
    header = {
        "task": "regression" if regression else "classification",
        "task_type": "albert_classification",
        "processor_type": task.processor_type,
        "num_texts": task.texts,
        "num_labels": 1 if labels is None else len(labels),
        "label_type": "float" if regression else "int",
        "labels": None if labels is None else list(labels),
    }
    warnings = list(row_checks.warnings(task, inputs, stats))
    facts = {split: {"labelled": rows[split].targets.labelled} for split in rows}
    sizes = {split: tally.counts["inputs_used"] for split, tally in inputs.items()}
    return ClassificationPlan(
        dict.fromkeys(inputs, classification_schema(config.max_seq_length, regression)),
        inputs,
        {split: count_parts(size * config.max_seq_length) for split, size in sizes.items()},
        build,
        rows,
        TaskMetadata(header, stats, warnings, facts),
    )


def _is_hidden(label: Any, ids: Mapping[str, int] | None) -> bool:
    if ids is None:
        return label in ("", float(_HIDDEN_LABEL))
    return label not in ids and (label == _HIDDEN_LABEL or is_placeholder(label))


def _gather_labels(chunks: Sequence[tuple[Receipt, StoredRows]]) -> tuple[str, ...]:
    found: set[str] = set()
    for receipt, stored in chunks:
        found.update(filter(None, stored.labels().values))
        if len(found) > MAX_LABELS:
            raise ShardmillError(
                f"{receipt.result['file']} has over {MAX_LABELS:,} different labels, such as "
                f"{quoted_list(in_order(found), 3)}. Pass --regression if they are scores, or "
                "another --label_column."
            )
    others = [label for label in found if not is_placeholder(label)]
    # Among numbers, "NA" is a missing value. Among words, it may be North America.
    return in_order(others if others and all(map(is_number, others)) else found)


def _count(
    chunks: Sequence[tuple[Receipt, StoredRows]], targets: Targets
) -> tuple[SplitRows, Tally, dict[str, Any]]:
    """Returns where a split's examples are, its counts, and the statistics of its labels."""
    total, kept, first_numbers = Tally(), [], []
    classes: collections.Counter[int] = collections.Counter()
    lows, highs, sums = [], [], []
    for receipt, stored in chunks:
        labels, tally = stored.labels(), Tally.from_json(receipt.result["tally"])
        values, usable = targets.of(labels)
        lines, tokens, unknown = stored.columns("lines", "totals", "unknown")
        for line, code in zip(lines[~usable].tolist(), labels.codes[~usable].tolist(), strict=True):
            reason, detail = _why_unusable(labels.values[code], targets)
            tally.dropped.add(InputIssue(reason, receipt.result["file"], line, detail))
        tally.dropped.notes.sort(key=lambda note: note.line)
        tally.count(inputs_used=usable.sum(), input_tokens=tokens[usable].sum())
        tally.count(unknown_tokens=unknown[usable].sum())
        first_numbers.append(0 if receipt.result["indexed"] else total.counts["inputs_read"])
        total = Tally.sum([total, tally])
        kept.append(tally.counts["inputs_used"])
        if targets.ids is not None:
            classes.update(values[usable].tolist())
        elif usable.any():
            lows.append(values[usable].min())
            highs.append(values[usable].max())
            sums.append(math.fsum(values[usable]))

    stats: dict[str, Any] = {}
    if targets.labelled and targets.ids is not None:
        stats["label_counts"] = {label: classes[number] for label, number in targets.ids.items()}
    elif targets.labelled and sums:
        mean = float(f"{math.fsum(sums) / sum(kept):.9g}")
        stats = {"label_min": float(min(lows)), "label_max": float(max(highs)), "label_mean": mean}
    return (
        SplitRows([s for _, s in chunks], offsets_from_lengths(kept), first_numbers, targets),
        total,
        stats,
    )


def _why_unusable(label: str, targets: Targets) -> tuple[str, str]:
    if is_placeholder(label):
        return "missing_label", f"its label is {quoted(label) if label else 'empty or NaN'}"
    return (
        "unknown_label",
        f"its label {quoted(label)} is not among {quoted_list(targets.ids or ())}",
    )
