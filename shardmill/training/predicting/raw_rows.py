"""Finds the columns of raw files that a model was trained to read."""

import logging
from collections.abc import Sequence

from shardmill.config.inference import PredictConfig
from shardmill.config.settings import items_of
from shardmill.errors import ShardmillError, listing
from shardmill.files import InputFile
from shardmill.readers.columns import A, B, Wanted
from shardmill.readers.row_files import open_rows
from shardmill.readers.rows import RowFile
from shardmill.training.model.spec import ModelSpec

_log = logging.getLogger(__name__)


def open_files(
    inputs: Sequence[InputFile], config: PredictConfig, spec: ModelSpec
) -> list[RowFile]:
    sources = [_open(file, config, spec) for file in inputs]
    for source in sources:
        texts = listing([source.names[role] for role in (A, B) if role in source.names])
        _log.info("%s: %s; text from %s", source.file.name, source.form, texts)
    return sources


def _open(file: InputFile, config: PredictConfig, spec: ModelSpec) -> RowFile:
    def with_columns(columns: tuple[str, ...]) -> RowFile:
        known = {"has_header": config.has_header, "likely_names": spec.text_columns or ()}
        wanted = Wanted.by_flags(columns, None, labelled=False, **known)
        return open_rows(file, wanted)

    # Numbers from training counted a label column, which may now be gone.
    trained = () if all(map(str.isdecimal, spec.text_columns or ())) else spec.text_columns
    try:
        source = with_columns(items_of(config.text_columns or trained))
    except ShardmillError:
        if config.text_columns or not trained:
            raise
        source = with_columns(())
    if spec.num_texts not in (None, len(source.names)):
        raise ShardmillError(
            f"The model takes {spec.num_texts} texts, but {file.path} would give it "
            f"{listing(source.names.values())}. Pass as many --text_columns."
        )
    return source
