"""The pipeline of GLUE and of users' own rows: chunks -> row store -> label map -> parts."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.pipelines.build import Config
from shardmill.pipelines.chunking import SCAN, CutIntoChunks
from shardmill.pipelines.classification_plan import plan_classification
from shardmill.pipelines.prepare import Prepare
from shardmill.pipelines.row_tokenizing import TOKENIZE_ROWS, RowTask, tokenize_chunk
from shardmill.pipelines.units import Decide, RunUnits
from shardmill.readers.columns import B
from shardmill.readers.rows import RowFile


class PrepareRows(Prepare[Config]):
    """Builds a classification or regression dataset from files whose columns are known."""

    _reading_stages = (SCAN, TOKENIZE_ROWS)

    def __init__(
        self, config: Config, task: RowTask, sources: Sequence[RowFile], resolved: Mapping[str, Any]
    ) -> None:
        super().__init__(config, [source.file for source in sources], task.splits, resolved)
        doubts = tuple(doubt for source in sources for doubt in source.doubts)
        self._task = dataclasses.replace(task, texts=1 + (B in sources[0].names), doubts=doubts)
        self._sources = sources

    def _plan(self, root: Any) -> Any:
        build, task = self._build, self._task
        return (
            root
            | CutIntoChunks(build.ledger, self._sources)
            | RunUnits(build.ledger, TOKENIZE_ROWS, functools.partial(tokenize_chunk, build, task))
            | "PlanParts" >> Decide(functools.partial(plan_classification, build, task))
        )
