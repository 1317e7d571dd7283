"""The pipeline of GLUE and of users' own rows: chunks -> row store -> label map -> parts."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.pipelines.build import Config
from shardmill.pipelines.chunking import PrepareChunks
from shardmill.pipelines.classification_plan import plan_classification
from shardmill.pipelines.prepare import Reading
from shardmill.pipelines.row_tokenizing import TOKENIZE_ROWS, RowTask, tokenize_chunk
from shardmill.readers.columns import B
from shardmill.readers.rows import RowFile


class PrepareRows(PrepareChunks[Config]):
    """Builds a classification or regression dataset from files whose columns are known."""

    def __init__(
        self, config: Config, task: RowTask, sources: Sequence[RowFile], resolved: Mapping[str, Any]
    ) -> None:
        doubts = tuple(doubt for source in sources for doubt in source.doubts)
        task = dataclasses.replace(task, texts=1 + (B in sources[0].names), doubts=doubts)
        read = functools.partial(tokenize_chunk, task)
        plan = functools.partial(plan_classification, task)
        super().__init__(config, sources, task.splits, resolved, Reading(TOKENIZE_ROWS, read, plan))
