"""Builds the label map from all rows, and divides the rows among parts in their input order."""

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
from shardmill.features.text_pairs import TextPairs
from shardmill.jit import Bools, Ints
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.overlap import count_shared
from shardmill.pipelines.plan.parts import WritePlan, chunk_ranges_of, count_parts
from shardmill.tasks.classification import row_checks
from shardmill.tasks.classification.examples import ClassificationExamples
from shardmill.tasks.classification.row_store import RowLabels, StoredRows
from shardmill.tasks.classification.targets import Targets
from shardmill.tasks.classification.tokenizing import RowTask
from shardmill.tokenization.batches import offsets_from_lengths

_EXPECTED_DROPS = ("empty_text", "other_language", "repeated_header")


@dataclasses.dataclass(frozen=True)
class SplitTargets:
    targets: Targets
    labelled: bool

    def of(self, labels: RowLabels) -> tuple[NDArray[Any], Bools]:
        """Returns each row's target, and whether it has one."""
        if not self.labelled:
            return self.targets.blank(len(labels.codes)), np.ones(len(labels.codes), np.bool_)
        values, usable = self.targets.of(labels.values)
        return values[labels.codes], usable[labels.codes]


@dataclasses.dataclass(frozen=True)
class SplitRows:
    """A split's chunks. Chunk `c` has the examples from `bounds[c]` up to `bounds[c + 1]`.

    Adding `first_numbers[c]` to its rows' numbers gives their example ids.
    """

    chunks: list[StoredRows]
    bounds: Ints
    first_numbers: list[int]
    targets: SplitTargets

    def digests(self) -> Iterator[Ints]:
        for chunk in self.chunks:
            yield chunk.columns("digests")[0][self.targets.of(chunk.labels())[1]]

    def stats(self) -> dict[str, Any]:
        found = (self.targets.of(chunk.labels()) for chunk in self.chunks)
        usable = (values[has_one] for values, has_one in found)
        return self.targets.targets.stats(usable) if self.targets.labelled else {}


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
        joined = np.concatenate(labels)
        return ClassificationExamples(
            TextPairs.join(pairs),
            lambda some: rows.targets.targets.columns(joined[some]),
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
    row_checks.require_clear_decimals(receipts)
    chunks: dict[str, list[tuple[Receipt, StoredRows]]] = {split: [] for split in task.splits}
    for receipt in receipts:
        chunks[receipt.result["split"]].append((receipt, StoredRows(build.folder, receipt.unit)))
    first = chunks.get("train", chunks[task.splits[0]])
    targets = task.targets.settled((one.result["file"], own.labels()) for one, own in first)

    rows, inputs = {}, {}
    for split in task.splits:
        values = (value for _, stored in chunks[split] for value in stored.labels().values)
        labelled = not (split.startswith("test") and all(map(targets.is_hidden, values)))
        rows[split], inputs[split] = _count(chunks[split], SplitTargets(targets, labelled))
    require_usable(build, inputs, _EXPECTED_DROPS)

    stats = {split: own.stats() for split, own in rows.items()}
    for split in rows.keys() - {"train"} if "train" in rows else ():
        overlap = count_shared(rows[split].digests, rows["train"].digests)
        stats[split]["also_in_train"] = overlap
    shared = {"task_type": "albert_classification", "processor_type": task.processor_type}
    header = {"task": "", **shared, "num_texts": task.texts} | targets.header()
    of_labels = targets.warnings(stats["train"]) if "train" in stats else ()
    warnings = [*task.warnings, *of_labels, *row_checks.warnings(inputs, stats)]
    facts = {split: {"labelled": rows[split].targets.labelled} for split in rows}
    schema = targets.schema(build.config.max_seq_length)
    widest = max(math.prod(feature.shape) for feature in schema)
    return ClassificationPlan(
        dict.fromkeys(inputs, schema),
        inputs,
        {split: count_parts(own.counts["inputs_used"] * widest) for split, own in inputs.items()},
        build,
        rows,
        TaskMetadata(header, stats, warnings, facts),
    )


def _count(
    chunks: Sequence[tuple[Receipt, StoredRows]], targets: SplitTargets
) -> tuple[SplitRows, Tally]:
    """Returns where a split's examples are, and its counts."""
    total, kept, first_numbers = Tally(), [], []
    for receipt, stored in chunks:
        labels, tally = stored.labels(), Tally.from_json(receipt.result["tally"])
        _, usable = targets.of(labels)
        lines, tokens, unknown = stored.columns("lines", "totals", "unknown")
        for line, code in zip(lines[~usable].tolist(), labels.codes[~usable].tolist(), strict=True):
            reason, detail = targets.targets.why_unusable(labels.values[code])
            tally.dropped.add(InputIssue(reason, receipt.result["file"], line, detail))
        tally.dropped.notes.sort(key=lambda note: note.line)
        tally.count(inputs_used=usable.sum(), input_tokens=tokens[usable].sum())
        tally.count(unknown_tokens=unknown[usable].sum())
        first_numbers.append(0 if receipt.result["indexed"] else total.counts["inputs_read"])
        total = Tally.sum([total, tally])
        kept.append(tally.counts["inputs_used"])
    stored_rows = [stored for _, stored in chunks]
    return SplitRows(stored_rows, offsets_from_lengths(kept), first_numbers, targets), total
