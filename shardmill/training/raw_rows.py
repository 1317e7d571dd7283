"""Turns a user's raw files into records, with the code that makes training data."""

import dataclasses
import logging
from collections.abc import Iterator

import numpy as np

from shardmill import files
from shardmill.config.settings import items_of
from shardmill.config.training import PredictConfig
from shardmill.dataset.folder import DatasetFolder
from shardmill.dataset.ledger import Attempt
from shardmill.dataset.manifest import feature_entries
from shardmill.dataset.reading import Split
from shardmill.dataset.shards import Part, write_part
from shardmill.errors import ShardmillError, listing
from shardmill.features.classification import (
    ClassificationExamples,
    TextPairs,
    classification_schema,
)
from shardmill.files import InputFile
from shardmill.readers.columns import A, B, Wanted
from shardmill.readers.row_files import open_rows
from shardmill.readers.rows import RowFile, Rows
from shardmill.tokenization.base import Tokenizer
from shardmill.training.model.spec import ModelSpec

_log = logging.getLogger(__name__)


def open_files(config: PredictConfig, spec: ModelSpec) -> list[RowFile]:
    inputs = files.describe(files.match(config.input_file or ()))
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


def chunks_as_splits(
    source: RowFile, tokenizer: Tokenizer, length: int, scratch: str
) -> Iterator[tuple[Rows, Split | None]]:
    """Yields each chunk's rows, and their records, which the next chunk's replace."""
    source = dataclasses.replace(source, **source.survey())
    schema = classification_schema(length, regression=False)
    features = feature_entries(schema)
    for chunk in source.chunks():
        rows = source.parse(chunk.data, chunk.line)
        if not len(rows):
            yield rows, None
            continue
        pairs, _ = TextPairs.tokenize(rows.columns[A], rows.columns.get(B), tokenizer, length)
        labels = np.zeros(len(rows), np.int64)
        examples = ClassificationExamples(pairs, labels, rows.numbers, length, tokenizer)
        attempt = Attempt(DatasetFolder(scratch), 0)
        written = write_part(attempt, Part("raw", 0, 1, 1), examples, schema, "none")
        yield rows, Split("raw", scratch, written["pieces"], features, labelled=False)
