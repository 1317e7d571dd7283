"""`prepare_choice`: multiple-choice questions, in their input order."""

import collections
import functools
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.builds.array_store import store_arrays
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.manifest import TaskMetadata, overlap_warnings, repair_warnings
from shardmill.config.prepare import RunOptions
from shardmill.config.settings import items_of
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors, quoted
from shardmill.features.schema import Schema
from shardmill.features.sequence_groups import SequenceGroups, token_counts
from shardmill.features.text_pairs import TextPairs
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.overlap import EXAMPLE_DIGESTS, overlap_stats
from shardmill.pipelines.plan.stored_chunks import ChunksPlan, gather_chunks, parts_for, widest
from shardmill.pipelines.prepare import ReadStage, inputs_of
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import PrepareChunks, log_formats, tally_of
from shardmill.readers.chunks import Inputs, LineIssue
from shardmill.tasks.choice.config import FROM_0, FROM_1, LABEL_FORMATS, LETTER, ChoiceConfig
from shardmill.tasks.choice.examples import Question, tokenize_questions
from shardmill.tasks.choice.reader import ChoiceFile
from shardmill.tasks.choice.records import choice_schema
from shardmill.tokenization.batches import offsets_from_lengths

TOKENIZE = Stage("tokenize", "Tokenizing", "questions")
_SAMPLED_FILES = 20

_log = logging.getLogger(__name__)


class PrepareChoice(PrepareChunks[ChoiceConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a question, and becomes one example.
    """

    _command = "prepare_choice"

    @explaining_os_errors()
    def __init__(self, config: ChoiceConfig) -> None:
        columns = items_of(config.context_columns), items_of(config.choice_columns)
        sources = [
            ChoiceFile.open(file, *columns, config.label_column, file.split != "test")
            for file in inputs_of(config, config.files_by_split())
        ]
        log_formats(sources)
        named = config.label_format
        resolved = {"label_format": _likeliest_format(sources) if named == "auto" else named}
        super().__init__(
            config, sources, config.splits, resolved, ReadStage(TOKENIZE, _tokenize, _plan)
        )

    @staticmethod
    def _split_keys(parsed: Inputs[Question]) -> tuple[list[str], list[str]]:
        return [one.context for one in parsed.inputs], [one.label[:1] for one in parsed.inputs]


def prepare_choice(config: ChoiceConfig, options: RunOptions | None = None) -> Manifest:
    """Turns questions into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareChoice(config), options)


def _likeliest_format(sources: Sequence[ChoiceFile]) -> str:
    fits = collections.Counter(dict.fromkeys(LABEL_FORMATS, 0))
    for source in sources[:_SAMPLED_FILES]:
        detected = source.with_options(source.detect_options())
        for chunk in itertools.islice(detected.chunks(), 1):
            for question in detected.parse(chunk.data, chunk.line).inputs:
                fits.update(one for one in LABEL_FORMATS if question.answer(one) is not None)
    (best, count), (second, tied) = fits.most_common(2)
    if count and tied == count and best != LETTER:
        if (best, second) == (FROM_0, FROM_1):
            raise ShardmillError(
                f"No label at the start of {sources[0].file.path} is 0 or the last option's "
                "number, so they may count from 0 or from 1. Pass --label_format=from_0 or from_1."
            )
        _log.warning(f"The labels are read as {best}. They also fit --label_format={second}.")
    return best


def _tokenize(
    build: Build[ChoiceConfig], attempt: Attempt, chunk: ChunkLocation[Inputs[Question]]
) -> dict[str, Any]:
    file = chunk.source.file
    read = chunk.read(build.folder)
    label_format = build.settings["label_format"]
    kept, answers, dropped = [], [], list(read.dropped)
    for question in read.inputs:
        answer, is_hidden = question.answer(label_format), question.label in ("", "-1", "?")
        if answer is not None or (is_hidden and file.split == "test"):
            kept.append(question)
            answers.append(answer)
        elif is_hidden:
            dropped.append(LineIssue("missing_label", question.line, "it has no label"))
        else:
            label = quoted(question.label)
            why = f"its label {label} names no option under --label_format={label_format}"
            dropped.append(LineIssue("unknown_label", question.line, why))
    pairs, sizes, words = tokenize_questions(kept, build.tokenizer, build.config.max_seq_length)
    own = {
        "choices": sizes,
        "answers": np.array([answer or 0 for answer in answers], np.int64),
        EXAMPLE_DIGESTS: np.diff(offsets_from_lengths(pairs.digests)[offsets_from_lengths(sizes)]),
    }
    store_arrays(attempt, vars(pairs) | own)
    attempt.amount = len(kept) + len(dropped)
    tally = tally_of(file, sorted(dropped, key=lambda issue: issue.line), read.repaired)
    tally.count(inputs_read=attempt.amount, inputs_used=len(kept), choices=sizes.sum())
    tally.count(unlabelled=answers.count(None), **words, **token_counts(pairs))
    sequences = int(sizes.max(initial=0))
    return {
        "split": file.split,
        "examples": len(kept),
        "sequences": sequences,
        "tally": tally.to_json(),
    }


def _plan(build: Build[ChoiceConfig], receipts: Receipts) -> ChunksPlan:
    inputs, _, chunks = gather_chunks(build, receipts, "inputs_used")
    require_usable(build, inputs, ["repeated_header"])
    length, stats = build.config.max_seq_length, overlap_stats(chunks)
    schemas = {split: choice_schema(widest(receipts, split), length) for split in inputs}

    def warnings() -> Iterator[str]:
        for split, tally in inputs.items():
            yield from repair_warnings(split, tally, {})
            yield from overlap_warnings(split, stats[split], tally.counts["inputs_used"])

    description = TaskMetadata(
        {"task": "choice", "format_version": 2},
        {
            split: {"choices": own.counts["choices"], **stats[split]}
            for split, own in inputs.items()
        },
        list(warnings()),
        {split: {"labelled": not own.counts["unlabelled"]} for split, own in inputs.items()},
    )
    open_chunk = functools.partial(_open_chunk, build)
    return ChunksPlan(schemas, inputs, parts_for(chunks, schemas), chunks, open_chunk, description)


def _open_chunk(
    build: Build[ChoiceConfig],
    schema: Schema,
    arrays: Mapping[str, NDArray[Any]],
    first: int,
    rows: range,
) -> SequenceGroups:
    sizes = arrays["choices"]
    own = {"label_ids": arrays["answers"], "example_id": first + np.arange(len(sizes))}
    return SequenceGroups(
        TextPairs.among(arrays), sizes, rows, schema[0].shape, build.tokenizer, own
    )
