"""`prepare_classification`: users' own labelled files."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from shardmill import files
from shardmill.config.prepare import PrepareConfig, RunOptions
from shardmill.config.settings import items_of
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors, quoted_list
from shardmill.features.labels import LabelRules, label_of
from shardmill.files import InputFile
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import ReadStage, inputs_of
from shardmill.pipelines.read.chunks import PrepareChunks
from shardmill.pipelines.read.hold_out import with_groups
from shardmill.pipelines.units import start_from
from shardmill.readers.tabular.class_folders import open_class_folders
from shardmill.readers.tabular.columns import LABEL, A, B, ColumnRequest, key_of
from shardmill.readers.tabular.delimited import DelimitedFile
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.tabular.rows import RowFile
from shardmill.readers.text_files import head_of
from shardmill.tasks.classification.config import ClassificationConfig
from shardmill.tasks.classification.plan import plan_classification
from shardmill.tasks.classification.targets import targets_for
from shardmill.tasks.classification.tokenizing import (
    TOKENIZE_ROWS,
    RowTask,
    split_keys,
    tokenize_chunk,
)
from shardmill.tasks.multi_label.targets import MultiLabelTargets, label_roles

_SPLITS = ("train", "dev", "test")
_SHORTEST_ROW_BYTES = 5
_MARGIN = 4  # Later rows may be so many times shorter than those at the start of their file.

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
        texts = 1 + (B in sources[0].names) if sources else task.texts
        task = dataclasses.replace(task, texts=texts, warnings=warnings)
        self._split_keys = functools.partial(split_keys, task)  # type: ignore[method-assign]
        read = functools.partial(tokenize_chunk, task)
        plan = functools.partial(plan_classification, task)
        others = [file for source in sources for file in source.other_files]
        reading = ReadStage(TOKENIZE_ROWS, read, plan)
        super().__init__(config, sources, task.splits, resolved, reading, other_inputs=others)

    def _size_bound(self) -> float:
        """Spares most builds an estimate, which takes longer than tokenizing 30 MB."""
        if len(self._sources) > len(_SPLITS) or files.is_remote(self._build.folder.root):
            return super()._size_bound()
        return super()._size_bound() * max(map(_share_of_rows, self._sources), default=1)


def _share_of_rows(source: object) -> float:
    """Returns how many rows a file may have, as a share of those that the usual bound allows."""
    if not (isinstance(source, DelimitedFile) and source.text.verbatim):
        return 1
    head = head_of(source.file)
    lines_in_a_byte = (head.count(b"\n") + 1) / max(1, len(head))
    return min(1, _MARGIN * _SHORTEST_ROW_BYTES * lines_in_a_byte)


class PrepareClassification(PrepareRows[ClassificationConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a row that is not blank, and not a header or a title above one.
    """

    _command = "prepare_classification"

    @explaining_os_errors()
    def __init__(self, config: ClassificationConfig) -> None:
        labels = _labels_of(config)
        if "" in labels or len(set(labels)) < len(labels):
            raise ShardmillError(f"--labels is {quoted_list(labels)}. Name each label once.")
        if patterns := config.files_by_split():
            sources = _open_all(inputs_of(config, patterns), config)
            self._describe(config, sources, sources[0].names)
        else:
            self._await_collections(config)

    def _describe_collections(self, given: Any) -> tuple[dict[str, Any], Sequence[str]]:
        if not (config := self._waiting):
            return super()._describe_collections(given)
        given = given if isinstance(given, dict) else {"train": given}
        if not given.keys() <= set(_SPLITS):
            raise ShardmillError(
                f"The PCollections are named {quoted_list(given)}. Name each train, dev or test."
            )
        texts, columns = items_of(config.text_columns) or ("text",), items_of(config.label_columns)
        label = None if columns else config.label_column or "label"
        patterns: dict[str, Any] = {f"{split}_file": split for split in given}
        config = dataclasses.replace(config, text_columns=texts, label_column=label, **patterns)
        self._describe(config, [], _wanted(config).names)
        fields = [*texts, *columns, *filter(None, (label, config.group_column))]
        return {split: given[split] for split in _SPLITS if split in given}, fields

    def _open_sources(self, root: Any) -> Any:
        if self._sources:
            return super()._open_sources(root)
        build = self._build
        return start_from(
            root, lambda: with_groups(_open_all(build.inputs(), build.config), build.config)
        )

    def _describe(
        self, config: ClassificationConfig, sources: Sequence[RowFile], names: Mapping[str, str]
    ) -> None:
        labels, splits = _labels_of(config), tuple(config.splits)
        resolved = {
            "text_columns": [names[role] for role in (A, B) if role in names],
            "label_column": names.get(LABEL),
            "labels": list(labels) or None,
        }
        rules = LabelRules(config.regression, labels, {}, config.decimal_mark, config.merge_labels)
        targets = (
            MultiLabelTargets.of_flags(rules, config) if config.multi_label else targets_for(rules)
        )
        task = RowTask("CUSTOM", splits, targets, texts=1 + (B in names))
        super().__init__(config, task, sources, resolved)


def prepare_classification(
    config: ClassificationConfig, options: RunOptions | None = None
) -> Manifest:
    """Turns labelled files into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareClassification(config), options)


def _labels_of(config: ClassificationConfig) -> tuple[str, ...]:
    return tuple(map(label_of, items_of(config.labels)))


def _wanted(config: ClassificationConfig) -> ColumnRequest:
    return ColumnRequest.by_flags(
        items_of(config.text_columns),
        config.label_column,
        labels=_labels_of(config),
        regression=config.regression,
        has_header=config.has_header,
        quoted_tsv=config.quoted_tsv,
        others=(columns := label_roles(items_of(config.label_columns))),
        labelled=not columns,
        structured=frozenset([LABEL] * config.multi_label),
    )


def _open_all(inputs: Sequence[InputFile], config: ClassificationConfig) -> list[RowFile]:
    """Opens each file, and logs its format and columns if they differ from the previous file's."""
    sources: list[RowFile] = []
    said, wanted = None, _wanted(config)
    label_columns = label_roles(items_of(config.label_columns))
    if config.label_column is None and (by_folder := open_class_folders(inputs, wanted)):
        _log.info("Each file is a row, and the name of its folder is its label.")
        return by_folder
    for file in inputs:
        optional = frozenset((label_columns or [LABEL]) if file.split == "test" else [])
        own = dataclasses.replace(wanted, optional=optional)
        source = _open_like(sources[0], file, own) if sources else open_rows(file, own)
        sources.append(source)
        texts = quoted_list([source.names[role] for role in (A, B) if role in source.names])
        labels = [name for role, name in source.names.items() if role not in (A, B)]
        label = f"label from {quoted_list(labels, 3)}" if labels else "no label"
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
