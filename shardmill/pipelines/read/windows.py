"""The stages of the tasks that cut a question's passage into overlapping windows."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from shardmill.builds.array_store import store_arrays
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.tally import Tally
from shardmill.config.windows import WindowsConfig
from shardmill.dataset.folder import SIDECAR_KIND
from shardmill.errors import conjugate
from shardmill.features.schema import Batch, JoinedExamples
from shardmill.features.windows import (
    NOT_PLACED,
    QuestionIssue,
    WindowConverter,
    Windows,
    WindowShape,
)
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan import overlap
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.parts import WritePlan, chunk_ranges_of
from shardmill.pipelines.plan.stored_chunks import SplitChunks, gather_chunks
from shardmill.pipelines.prepare import ReadStage
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import PrepareChunks, tally_of
from shardmill.readers.chunks import Inputs, LineIssue
from shardmill.readers.object_files import ObjectFile
from shardmill.text_encoding import REPAIR_REASONS
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import as_array, offsets_from_lengths

WindowsConfigT = TypeVar("WindowsConfigT", bound=WindowsConfig, covariant=True)
Describe = Callable[[Mapping[str, Tally]], TaskMetadata]

TOKENIZE = Stage("tokenize", "Tokenizing", "questions")
_EXPECTED_DROPS = ("answer_in_skipped_candidate", "not_sampled", "unanswerable")


def window_shape_of(config: WindowsConfig) -> WindowShape:
    return WindowShape(config.max_seq_length, config.doc_stride, config.query_length)


class PrepareWindows(PrepareChunks[WindowsConfigT]):
    """Builds a dataset of windows over each question's passage.

    `describe` returns the task's entries in the manifest, and may raise if the counts are unusable.
    """

    def __init__(
        self,
        config: WindowsConfigT,
        sources: Sequence[ObjectFile[Any]],
        converter: WindowConverter[Any],
        describe: Describe,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        splits, resolved = config.splits, {"max_query_length": config.query_length}
        read = functools.partial(_cut_chunk, converter, self._whole_text)
        plan = functools.partial(_plan_parts, converter, describe)
        super().__init__(
            config, sources, splits, resolved, ReadStage(TOKENIZE, read, plan), tokenizer
        )

    @staticmethod
    def _whole_text(question: Any) -> str:
        """Returns the text by which a copy of an input is known."""
        return str(question.text)


def _cut_chunk(
    converter: WindowConverter[Any],
    text_of: Callable[[Any], str],
    build: Build[WindowsConfig],
    attempt: Attempt,
    chunk: ChunkLocation[Inputs[Any]],
) -> dict[str, Any]:
    file, read = chunk.source.file, chunk.read(build.folder)
    cut = converter.cut(read.inputs, build.tokenizer, file.split == "train")
    lines = list(cut.lines())
    sidecar: dict[str, Any] = {
        "lines": as_array(b"".join(lines)),
        "line_bounds": offsets_from_lengths(list(map(len, lines))),
        overlap.EXAMPLE_DIGESTS: overlap.digests_of(map(text_of, read.inputs)),
    }
    store_arrays(attempt, vars(cut.windows) | sidecar)

    def in_order(
        line_issues: list[LineIssue], question_issues: list[QuestionIssue]
    ) -> list[LineIssue]:
        located = (
            LineIssue(reason, read.inputs[place].line, detail, read.inputs[place].id)
            for place, reason, detail in question_issues
        )
        return sorted([*line_issues, *located], key=lambda issue: issue.line)

    attempt.amount = len(read.inputs) + len(read.dropped)
    dropped, repaired = in_order(read.dropped, cut.dropped), in_order(read.repaired, cut.repaired)
    tally = tally_of(file, dropped, repaired)
    tally.count(inputs_read=attempt.amount, **cut.counts)
    return {"split": file.split, "examples": len(cut.windows), "tally": tally.to_json()}


@dataclasses.dataclass(frozen=True)
class _QuestionsPlan(WritePlan):
    build: Build[WindowsConfig]
    converter: WindowConverter[Any]
    chunks: dict[str, SplitChunks]
    describe_task: Describe

    def examples(self, part: Part) -> JoinedExamples:
        return self.chunks[part.split].of(part, functools.partial(_ChunkExamples, self, part.split))

    def sidecars(self, part: Part) -> dict[str, Iterable[bytes]]:
        return {} if part.split == "train" else {SIDECAR_KIND: self._lines(part)}

    def _lines(self, part: Part) -> Iterator[bytes]:
        """Yields the sidecar lines of the questions whose first window is in this part."""
        chunks = self.chunks[part.split]
        for chunk, share in chunk_ranges_of(part, chunks.examples):
            lines, bounds, numbers = chunks.stored[chunk].columns("lines", "line_bounds", "numbers")
            first, stop = np.searchsorted(np.flatnonzero(numbers == 0), (share.start, share.stop))
            yield lines[bounds[first] : bounds[stop]].tobytes()

    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        own = self.describe_task(tallies)
        window_shape = self.converter.window_shape
        windows = {
            "doc_stride": window_shape.doc_stride,
            "max_query_length": window_shape.max_query_length,
        }
        names = ("examples_with_answer", "answers_in_no_window")
        stats = {
            split: own.stats[split]
            | {name: tally.counts[name] for name in names if own.facts[split]["labelled"]}
            for split, tally in tallies.items()
        }
        warnings = [
            warning
            for split, tally in tallies.items()
            for warning in _warnings(split, tally, own.facts[split]["labelled"])
        ]
        warnings += overlap.shared_inputs_warnings(
            {n: one.stored for n, one in self.chunks.items()}
        )
        return TaskMetadata(own.header | windows, stats, [*own.warnings, *warnings], own.facts)


class _ChunkExamples:
    """The examples of those windows of a chunk that belong to one part."""

    def __init__(self, plan: _QuestionsPlan, split: str, chunk: int, share: range) -> None:
        chunks = plan.chunks[split]
        self._plan, self._training, self._share = plan, split == "train", share
        self._windows = Windows(*chunks.stored[chunk].fields_of(Windows))
        self._before = int(chunks.inputs[chunk]), int(chunks.examples[chunk])

    def __len__(self) -> int:
        return len(self._share)

    def batch(self, start: int, stop: int) -> Batch:
        plan, wanted = self._plan, self._share[start:stop]
        windows = self._windows.select(slice(wanted.start, wanted.stop))
        before = self._before[0], self._before[1] + wanted.start
        return plan.converter.batch(windows, before, plan.build.tokenizer, self._training)


def _plan_parts(
    converter: WindowConverter[Any],
    describe: Describe,
    build: Build[WindowsConfig],
    receipts: Receipts,
) -> _QuestionsPlan:
    inputs, parts, chunks = gather_chunks(build, receipts, "inputs_used")
    schemas = {split: converter.schema(split == "train") for split in inputs}
    require_usable(build, inputs, _EXPECTED_DROPS)
    describe(inputs)  # If it raises, it should do so before any shard is written.
    return _QuestionsPlan(schemas, inputs, parts, build, converter, chunks, describe)


def _warnings(split: str, tally: Tally, labelled: bool) -> Iterator[str]:
    counts = tally.counts
    if split != "train" and tally.dropped.notes:
        note = tally.dropped.notes[0]
        yield (
            f"{tally.dropped.counts.total():,} of the {split} inputs could not be read, and will "
            f"get no prediction. The first is {note.place}: {note.detail}."
        )
    if labelled and split != "train" and (count := counts["unlabelled"]):
        are = conjugate(count, "are")
        yield f"{count:,} of the {split} questions {are} unlabelled, and not scored."
    if split == "dev" and not labelled:
        yield "The dev split has no labels, so it cannot be scored. Check the names of its keys."
    if count := tally.repaired.counts[NOT_PLACED]:
        note = tally.repaired.first(NOT_PLACED)
        yield (
            f"The answers of {count:,} of the {split} questions could not be placed in a window. "
            f"Those questions are still asked. The first is {note.place}: {note.detail}."
        )
    if split == "train" and counts["answers_in_no_window"] > 0.02 * counts["inputs_read"]:
        yield (
            f"No window holds the whole answer of {counts['answers_in_no_window']:,} of the "
            "training questions, so they teach that there is none. Raise --max_seq_length, or "
            "lower --doc_stride."
        )
    for reason in REPAIR_REASONS:
        if count := tally.repaired.counts[reason]:
            yield (
                f"{count:,} of the {split} lines {conjugate(count, 'were')} not UTF-8 ({reason}); "
                f"the first is {tally.repaired.first(reason).place}. Convert the file if its text "
                "looks wrong."
            )
