"""Assigns consecutive converted chunks to each part, and describes the resulting dataset."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.builds.array_store import StoredArrays
from shardmill.builds.ledger import Receipts
from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.tally import Tally
from shardmill.dataset.folder import DROPPED, INTERACTION_KINDS, SIDECAR_KIND
from shardmill.errors import ShardmillError, conjugate
from shardmill.features.schema import Examples, JoinedExamples
from shardmill.features.windows import NOT_PLACED
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan import overlap
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.parts import WritePlan, count_parts
from shardmill.tasks.tables.config import PRETRAINING, SUPERVISED, TABFACT, TablesConfig
from shardmill.tasks.tables.features import converting, pretraining
from shardmill.tasks.tables.features.cell_styles import misread_warning
from shardmill.tasks.tables.features.inputs import AGGREGATIONS, LABELS
from shardmill.tasks.tables.features.questions import QuestionExamples, question_schema
from shardmill.tasks.tables.interaction_writer import PART_ARRAYS, joined_interactions
from shardmill.tokenization.batches import offsets_from_lengths

_EXPECTED_DROPS = {*converting.EXPECTED_DROPS, *pretraining.EXPECTED_DROPS}
_MANY_DROPS = 0.2
_TASKS = {PRETRAINING: "table_pretraining", TABFACT: "table_entailment"}

_Chunk = tuple[int, int]
"""A unit's number, and how many examples it has in one split."""


@dataclasses.dataclass(frozen=True)
class _TablesPlan(WritePlan):
    """The plan of a table dataset. `chunks` has a list of chunks for each part of each split."""

    build: Build[TablesConfig]
    chunks: dict[str, list[list[_Chunk]]]
    added_tokens: list[str]

    def examples(self, part: Part) -> Examples:
        own = self.chunks[part.split][part.number]
        opened = functools.partial(self._examples_of, part.split)
        return JoinedExamples([unit for unit, _ in own], [count for _, count in own], opened)

    def _examples_of(self, split: str, unit: int) -> Examples:
        config, tokenizer = self.build.config, self.build.tokenizer
        arrays = StoredArrays(self.build.folder, unit).under(f"{split}/")
        if config.task_name != PRETRAINING:
            return QuestionExamples(arrays, config.max_seq_length, tokenizer)
        passes = _passes(config, split)
        return pretraining.TablePretrainingExamples(arrays, passes, config, tokenizer)

    def sidecars(self, part: Part) -> dict[str, Iterable[bytes]]:
        config, found = self.build.config, dict[str, Iterable[bytes]]()
        if part.split != "train" and config.task_name != PRETRAINING:
            found[SIDECAR_KIND] = (lines.tobytes() for (lines,) in self._stored(part, "sidecar"))
        if kind := INTERACTION_KINDS.get(config.write_interactions):
            as_text = config.write_interactions == "text"
            found[kind] = (
                record
                for data, bounds, records in self._stored(part, *PART_ARRAYS)
                for record in joined_interactions(data, bounds, records, as_text)
            )
        return found

    def _stored(self, part: Part, *names: str) -> Iterator[list[Any]]:
        for unit, _ in self.chunks[part.split][part.number]:
            yield StoredArrays(self.build.folder, unit).columns(
                *(f"{part.split}/{n}" for n in names)
            )

    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        config, task = self.build.config, self.build.config.task_name
        header: dict[str, Any] = {
            "task": _TASKS.get(task, "table_qa"),
            "task_type": "tapas_pretraining" if task == PRETRAINING else "tapas_classification",
            "task_name": task,
            "added_tokens": self.added_tokens,
        }
        stats: dict[str, dict[str, Any]] = {split: {} for split in tallies}
        facts = {
            split: {"labelled": tally.counts["labelled"] > 0} for split, tally in tallies.items()
        }
        warnings = [warning for pair in tallies.items() for warning in _warnings(task, *pair)]
        if task == PRETRAINING:
            header |= {"objective": "mlm", "max_predictions_per_seq": config.predictions}
            for split, tally in tallies.items():
                stats[split] = {
                    "passes": _passes(config, split),
                    "masked_tokens": tally.counts["masked_tokens"],
                    "mask_rate": tally.rate("masked_tokens", "tokens"),
                }
            return TaskMetadata(header, stats, [*config.warnings(), *warnings])
        stored = {
            split: [StoredArrays(self.build.folder, unit) for part in own for unit, _ in part]
            for split, own in self.chunks.items()
        }
        warnings += overlap.shared_inputs_warnings(stored, f"{{split}}/{overlap.EXAMPLE_DIGESTS}")
        if task == TABFACT:
            header |= {"labels": list(LABELS), "num_labels": len(LABELS)}
        for split, tally in tallies.items():
            if task in (TABFACT, SUPERVISED) and facts[split]["labelled"]:
                names = LABELS if task == TABFACT else AGGREGATIONS
                stats[split]["label_counts"] = {n: tally.counts[f"label {n}"] for n in names}
        return TaskMetadata(header, stats, warnings, facts)


def _require_train_and_dev(inputs: Mapping[str, Tally]) -> None:
    empty = [n for n, own in inputs.items() if not (own.counts["inputs_used"] or own.dropped.notes)]
    if len(empty) == 1:
        way = "Raise" if empty == ["dev"] else "Lower"
        raise ShardmillError(f"No table fell to the {empty[0]} split. {way} --dev_fraction.")


def plan_tables(
    given: Sequence[str], added_tokens: list[str], build: Build[TablesConfig], receipts: Receipts
) -> _TablesPlan:
    config = build.config
    inputs = {split: Tally() for split in config.splits_with(given)}
    found: dict[str, list[_Chunk]] = {split: [] for split in inputs}
    for receipt in receipts:
        for split, tally in receipt.result.items():
            inputs[split].add_json(tally, {})
            found[split].append(
                (receipt.unit, tally["counts"].get("inputs_used", 0) * _passes(config, split))
            )
    if config.pretraining_dev_fraction:
        _require_train_and_dev(inputs)
    require_usable(build, inputs, _EXPECTED_DROPS)
    chunks = {split: _in_parts(own, config.max_seq_length) for split, own in found.items()}
    schemas = {
        split: pretraining.table_pretraining_schema(config.max_seq_length, config.predictions)
        if config.task_name == PRETRAINING
        else question_schema(config.max_seq_length, training=split == "train")
        for split in inputs
    }
    parts = {split: len(own) for split, own in chunks.items()}
    return _TablesPlan(schemas, inputs, parts, build, chunks, added_tokens)


def _passes(config: TablesConfig, split: str) -> int:
    return config.dupe_factor if config.task_name == PRETRAINING and split == "train" else 1


def _in_parts(chunks: list[_Chunk], length: int) -> list[list[_Chunk]]:
    """Groups chunks into parts. Each part ends after a chunk with examples, so none is empty."""
    reached = offsets_from_lengths([count for _, count in chunks])
    # A table's token takes three times the usual bytes.
    parts = count_parts(3 * length * int(reached[-1]))
    wanted = -(-reached[-1] * np.arange(1, parts + 1) // parts)
    ends = np.unique(np.searchsorted(reached, wanted)).tolist()
    return [chunks[a:b] for a, b in zip([0, *ends], [*ends[:-1], len(chunks)], strict=False)]


def _warnings(task: str, split: str, tally: Tally) -> Iterator[str]:
    scored = split != "train" and tally.counts["labelled"]
    for reason, count in sorted(tally.dropped.counts.items()):
        if scored or reason not in _EXPECTED_DROPS:
            note = tally.dropped.first(reason)
            wrong = f", and {conjugate(count, 'count')} as wrong" if scored else ""
            yield (
                f"{count:,} of the {split} inputs {conjugate(count, 'have')} no example ({reason})"
                f"{wrong}. The first is {note.place}: {note.detail}."
            )
    read = tally.counts["inputs_read"]
    lost = sum(count for reason, count in tally.dropped.counts.items() if reason in _EXPECTED_DROPS)
    if split == "train" and lost >= _MANY_DROPS * read:
        yield (
            f"{lost:,} of the {read:,} train inputs {conjugate(lost, 'have')} no example. "
            f"{DROPPED} says why."
        )
    if split == "dev" and tally.counts["unlabelled"] == read:
        yield (
            "No dev question has an answer, so no model can be scored on them. In SQA's form, "
            "answers are in answer_text, answer_coordinates or class_index."
        )
    for reason in sorted(tally.repaired.counts.keys() - {NOT_PLACED}):
        count, note = tally.repaired.counts[reason], tally.repaired.first(reason)
        yield (
            f"{count:,} of the {split} inputs {conjugate(count, 'were')} kept despite a fault "
            f"({reason}). The first is {note.place}{': ' * bool(note.detail)}{note.detail}."
        )
    if count := tally.counts["misread_cells"]:
        yield misread_warning(count, split)
    if (
        split == "train"
        and task == SUPERVISED
        and 0 < tally.counts["labelled"] == tally.counts["label NONE"]
    ):
        yield (
            "No training question has an aggregation, which this task learns from. In SQA's form, "
            f"it is in a column named aggregation, as {', '.join(AGGREGATIONS)} or 0 to 3."
        )
    if scored and (count := tally.counts["unlabelled"]):
        yield (
            f"{count:,} of the {split} questions {conjugate(count, 'have')} no answer, and "
            f"{conjugate(count, 'count')} as wrong."
        )
