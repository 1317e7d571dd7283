"""A whole pipeline for a task that makes one example from each line of JSON Lines files."""

import abc
import functools
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from shardmill.builds.array_store import store_arrays
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.manifest import TaskMetadata
from shardmill.config.prepare import SplitFilesConfig
from shardmill.errors import BadInput, explaining_os_errors
from shardmill.features.listed_examples import TRUNCATED, Example, ListedExamples, flatten
from shardmill.features.schema import Schema
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.stored_chunks import ChunksPlan, gather_chunks
from shardmill.pipelines.prepare import ReadStage, inputs_of
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import PrepareChunks, tally_of
from shardmill.readers.chunks import Inputs, LineIssue
from shardmill.readers.json_lines import JsonLinesFile, NumberedObject
from shardmill.tokenization.base import Tokenizer

SplitsConfig = TypeVar("SplitsConfig", bound=SplitFilesConfig)

_TOKENIZE = Stage("tokenize", "Tokenizing", "rows")


class PrepareJsonLines(PrepareChunks[SplitsConfig]):
    """Builds a dataset from JSON Lines. A subclass sets `task`, `schema` and `convert`.

    The two methods run on the workers. They must be deterministic, so that a retry writes the same
    bytes.
    """

    task: ClassVar[str]

    @explaining_os_errors()
    def __init__(self, config: SplitsConfig) -> None:
        self._command, kind = f"prepare_{self.task}", type(self)
        patterns = config.files_by_split()
        sources = [JsonLinesFile.open(file) for file in inputs_of(config, patterns)]
        convert, plan = functools.partial(_convert_chunk, kind), functools.partial(_plan, kind)
        super().__init__(config, sources, config.splits, {}, ReadStage(_TOKENIZE, convert, plan))

    @staticmethod
    def _split_keys(parsed: Inputs[NumberedObject]) -> tuple[list[str], None]:
        return [repr(row) for _, row in parsed.inputs], None

    @staticmethod
    @abc.abstractmethod
    def schema(config: SplitsConfig) -> Schema:
        """Returns the features of a record, which start with those of `base_schema`."""

    @staticmethod
    @abc.abstractmethod
    def convert(row: Mapping[str, Any], config: SplitsConfig, tokenizer: Tokenizer) -> Example:
        """Returns a row's example, without padding. Raising `BadInput` drops and counts the row."""


def _convert_chunk(
    kind: type[PrepareJsonLines[Any]],
    build: Build[SplitFilesConfig],
    attempt: Attempt,
    chunk: ChunkLocation[Inputs[NumberedObject]],
) -> dict[str, Any]:
    file, read, tokenizer = chunk.source.file, chunk.read(build.folder), build.tokenizer
    examples, dropped = [], list(read.dropped)
    for line, row in read.inputs:
        try:
            examples.append(kind.convert(row, build.config, tokenizer))
        except BadInput as fault:
            dropped.append(LineIssue(fault.reason, line, fault.detail))
    store_arrays(attempt, arrays := flatten(examples, kind.schema(build.config)))

    ids, attempt.amount = arrays["input_ids"], len(examples) + len(dropped)
    text_tokens = np.count_nonzero(~np.isin(ids, (tokenizer.cls_id, tokenizer.sep_id)))
    tally = tally_of(file, sorted(dropped, key=lambda issue: issue.line), read.repaired)
    tally.count(
        inputs_read=attempt.amount,
        inputs_used=len(examples),
        input_tokens=text_tokens + arrays[TRUNCATED].sum(),
        unknown_tokens=np.count_nonzero(ids == tokenizer.unk_id),
    )
    return {"split": file.split, "examples": len(examples), "tally": tally.to_json()}


def _plan(
    kind: type[PrepareJsonLines[Any]], build: Build[SplitFilesConfig], receipts: Receipts
) -> ChunksPlan:
    inputs, parts, chunks = gather_chunks(build, receipts, "inputs_read")
    require_usable(build, inputs, expected=())
    description = TaskMetadata({"task": kind.task}, {split: {} for split in inputs}, [])
    schemas = dict.fromkeys(inputs, kind.schema(build.config))
    return ChunksPlan(schemas, inputs, parts, chunks, _open_chunk, description)


def _open_chunk(
    schema: Schema, arrays: Mapping[str, NDArray[Any]], first_input: int, rows: range
) -> ListedExamples:
    return ListedExamples(arrays, schema, rows)
