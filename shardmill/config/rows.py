"""The options of the tasks whose raw files have rows and columns."""

import dataclasses
from typing import ClassVar

from shardmill.config.inference import EvaluateConfig, RawPredictionConfig, require_raw_files
from shardmill.config.settings import Configs, Names, TaskOptions, items_of, setting
from shardmill.errors import ShardmillError


def check_text_columns(names: Names | None) -> None:
    if len(columns := items_of(names)) > 2:
        raise ShardmillError(f"--text_columns has {len(columns)} columns. Give one or two.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RawRowOptions(TaskOptions):
    extends: ClassVar[Configs] = (RawPredictionConfig, EvaluateConfig)

    text_columns: Names | None = setting(
        None,
        help="For classifiers, taggers and embeddings: the one or two text columns of the raw "
        "files, by name or by number from 0. By default, those that the model was trained on, or "
        "else columns with a usual name such as text.",
    )
    has_header: bool | None = setting(
        None,
        help="For those tasks: whether raw TSV and CSV files have a header. By default, this is "
        "detected.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_raw_files(self, "text_columns", "has_header")
        check_text_columns(self.text_columns)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelColumnOptions(TaskOptions):
    extends: ClassVar[Configs] = (EvaluateConfig,)

    label_column: str | None = setting(
        None,
        help="The label column of --input_file, by name or by number from 0. By default, the "
        "column with a usual name such as label.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_raw_files(self, "label_column")
