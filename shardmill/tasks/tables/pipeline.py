"""`prepare_tables`: converts tables with their questions, and writes the examples in order."""

import dataclasses
import functools

from shardmill import files
from shardmill.config.prepare import RunOptions
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import (
    InputSample,
    ReadStage,
    inputs_of,
    require_folder,
    tokenizer_of,
)
from shardmill.pipelines.read.chunks import PrepareChunks
from shardmill.tasks.tables.config import PRETRAINING, TablesConfig
from shardmill.tasks.tables.features.cells import with_empty_token
from shardmill.tasks.tables.features.inputs import Conversation
from shardmill.tasks.tables.plan import plan_tables
from shardmill.tasks.tables.readers.opening import (
    is_benchmark,
    open_questions,
    other_files,
    released_files,
)
from shardmill.tasks.tables.tokenizing import CONVERT, convert_chunk

_NO_SPLIT = "tables"


class PrepareTables(PrepareChunks[TablesConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a question or a statement or, for pretraining, a table with its text.
    """

    _command = "prepare_tables"

    @explaining_os_errors()
    def __init__(self, config: TablesConfig) -> None:
        folder = config.data_dir and require_folder(config, "data_dir", config.data_dir)
        patterns = config.files_by_split() or released_files(config.task_name, folder or "")
        sources = [open_questions(file, folder) for file in inputs_of(config, patterns)]
        # The tables count as inputs too, so that changing one changes the build's fingerprint.
        needed = sorted({path for source in sources for path in other_files(source)})
        tables = files.describe_splits({_NO_SPLIT: needed})
        splits = config.splits_with(patterns)
        given = tokenizer_of(config)
        tokenizer = with_empty_token(given)
        tokenizer.hub_source = given.hub_source
        tokenizer.enclosing_template("prepare_tables")
        if config.task_name == PRETRAINING:
            tokenizer.require_mask("pretraining on tables")
        resolved = (
            {"max_predictions_per_seq": config.predictions}
            if config.task_name == PRETRAINING
            else {}
        )
        added = list(tokenizer.pieces[given.vocab_size :])
        is_own = config.cell_values == "auto" and not any(map(is_benchmark, sources))
        convert = functools.partial(convert_chunk, is_own or config.cell_values == "by_column")
        reading = ReadStage(CONVERT, convert, functools.partial(plan_tables, list(patterns), added))
        super().__init__(config, sources, splits, resolved, reading, tokenizer, tables)

    def _sample(self, scratch: Build[TablesConfig]) -> InputSample:
        """Samples without `dev_fraction`, since a sample may be too small to have a dev split."""
        changes = {"dev_fraction": 0} if scratch.config.pretraining_dev_fraction else {}
        return dataclasses.replace(super()._sample(scratch), changes=changes)

    @staticmethod
    def _split_keys(parsed: list[Conversation]) -> tuple[list[str], None]:
        return [getattr(one.table, "id", one.id) for one in parsed], None


def prepare_tables(config: TablesConfig, options: RunOptions | None = None) -> Manifest:
    """Turns questions about tables into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareTables(config), options)
