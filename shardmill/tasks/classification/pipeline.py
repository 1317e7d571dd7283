"""`prepare_classification`: users' own labelled files."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from shardmill.config.prepare import PrepareConfig, RunOptions
from shardmill.config.settings import items_of
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors, quoted_list
from shardmill.features.labels import LabelRules, label_of
from shardmill.files import InputFile
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import ReadStage, inputs_of
from shardmill.pipelines.read.chunks import PrepareChunks
from shardmill.readers.tabular.columns import LABEL, A, B, ColumnRequest, key_of
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.tabular.rows import RowFile
from shardmill.tasks.classification.config import ClassificationConfig
from shardmill.tasks.classification.plan import plan_classification
from shardmill.tasks.classification.tokenizing import TOKENIZE_ROWS, RowTask, tokenize_chunk

_log = logging.getLogger(__name__)


RowConfig = TypeVar("RowConfig", bound=PrepareConfig, covariant=True)


class PrepareRows(PrepareChunks[RowConfig]):
    """Builds a classification or regression dataset from files whose columns are known."""

    def __init__(
        self,
        config: RowConfig,
        task: RowTask,
        sources: Sequence[RowFile],
        resolved: Mapping[str, Any],
    ) -> None:
        warnings = tuple(warning for source in sources for warning in source.warnings)
        task = dataclasses.replace(task, texts=1 + (B in sources[0].names), warnings=warnings)
        read = functools.partial(tokenize_chunk, task)
        plan = functools.partial(plan_classification, task)
        super().__init__(
            config, sources, task.splits, resolved, ReadStage(TOKENIZE_ROWS, read, plan)
        )


class PrepareClassification(PrepareRows[ClassificationConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a row that is not blank, and not a header or a title above one.
    """

    _command = "prepare_classification"

    @explaining_os_errors()
    def __init__(self, config: ClassificationConfig) -> None:
        labels = tuple(map(label_of, items_of(config.labels)))
        if "" in labels or len(set(labels)) < len(labels):
            raise ShardmillError(f"--labels is {quoted_list(labels)}. Name each label once.")
        patterns = config.files_by_split()
        inputs = inputs_of(config, patterns)
        sources = _open_all(inputs, _wanted(config, labels))
        names = sources[0].names
        resolved = {
            "text_columns": [names[role] for role in (A, B) if role in names],
            "label_column": names.get(LABEL),
            "labels": list(labels) or None,
        }
        rules = LabelRules(config.regression, labels, decimal_mark=config.decimal_mark)
        super().__init__(config, RowTask("CUSTOM", tuple(patterns), rules), sources, resolved)


def prepare_classification(
    config: ClassificationConfig, options: RunOptions | None = None
) -> Manifest:
    """Turns labelled files into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareClassification(config), options)


def _wanted(config: ClassificationConfig, labels: tuple[str, ...]) -> ColumnRequest:
    return ColumnRequest.by_flags(
        items_of(config.text_columns),
        config.label_column,
        labels=labels,
        regression=config.regression,
        has_header=config.has_header,
        quoted_tsv=config.quoted_tsv,
    )


def _open_all(inputs: Sequence[InputFile], wanted: ColumnRequest) -> list[RowFile]:
    """Opens each file, and logs its format and columns if they differ from the previous file's."""
    sources: list[RowFile] = []
    said = None
    for file in inputs:
        optional = frozenset([LABEL] if file.split == "test" else [])
        own = dataclasses.replace(wanted, optional=optional)
        source = _open_like(sources[0], file, own) if sources else open_rows(file, own)
        sources.append(source)
        texts = quoted_list([source.names[role] for role in (A, B) if role in source.names])
        label = f"label from {source.names[LABEL]!r}" if LABEL in source.names else "no label"
        if (reading := f"{source.form}; text from {texts}; {label}") != said:
            _log.info("%s: %s", file.name, said := reading)
    return sources


def _open_like(first: RowFile, file: InputFile, wanted: ColumnRequest) -> RowFile:
    """Opens a file with the first file's column names or, failing that, with as many usual ones."""
    try:
        return open_rows(file, dataclasses.replace(wanted, names=first.names))
    except ShardmillError as error:
        try:
            source = open_rows(file, wanted)
        except ShardmillError:
            raise error from None
        if (B in source.names) != (B in first.names):
            raise
    changes = [
        f"{file.name} has no column {first.names[role]!r}, so its {name!r} was read instead."
        for role, name in source.names.items()
        if role in first.names and key_of(name) != key_of(first.names[role])
    ]
    return dataclasses.replace(source, warnings=(*source.warnings, *changes))
