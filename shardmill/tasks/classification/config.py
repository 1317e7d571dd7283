"""The settings of `prepare_glue` and `prepare_classification`."""

import dataclasses
import os
from typing import Any, ClassVar

from shardmill.config.inference import PredictConfig, require_raw_files
from shardmill.config.prepare import PrepareConfig, SplitFilesConfig
from shardmill.config.settings import Configs, Names, TaskOptions, items_of, setting
from shardmill.errors import ShardmillError


def check_text_columns(names: Names | None) -> None:
    if len(columns := items_of(names)) > 2:
        raise ShardmillError(f"--text_columns has {len(columns)} columns. Give one or two.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class GlueConfig(PrepareConfig):
    """Turns the files of GLUE or XNLI into labelled examples."""

    task_name: Names = setting(
        help="The task to convert: CoLA, SST-2, MRPC, STS-B, QQP, MNLI, QNLI, RTE, WNLI, "
        "diagnostic or XNLI. A comma-separated list, or all, writes a folder for each task."
    )
    data_dir: str = setting(help="The task's folder, or its parent.", recorded=False)
    xnli_languages: Names = setting(
        "en", help="Comma-separated language codes for XNLI, or all.", aliases=("xnli_language",)
    )

    @property
    def several_tasks(self) -> bool:
        names = items_of(self.task_name)
        return len(names) > 1 or names[0].lower() == "all"

    def output_dir_of(self, task: str) -> str:
        return os.path.join(self.output_dir, task) if self.several_tasks else self.output_dir

    def manifests_in(self, result: dict[str, Any]) -> dict[str, dict[str, Any]]:
        return {self.output_dir_of(task): manifest for task, manifest in result.items()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassificationConfig(SplitFilesConfig):
    """Turns your own TSV, CSV, JSON or Parquet files into labelled examples."""

    _takes_collections = True

    text_columns: Names | None = setting(
        None,
        help="The one or two text columns, by name or by number from 0. By default, columns with a "
        "usual name such as text.",
    )
    label_column: str | None = setting(
        None,
        help="The label column, by name or by number from 0. By default, the column with a usual "
        "name such as label.",
    )
    labels: Names | None = setting(
        None,
        help="Comma-separated labels, in the order of their ids. By default, those of the "
        "training files, sorted.",
    )
    regression: bool = setting(False, help="Read the labels as numeric scores, for regression.")
    decimal_mark: str = setting(
        "auto", help="The decimal mark in regression scores.", choices=("auto", "point", "comma")
    )
    has_header: bool | None = setting(
        None, help="Whether TSV and CSV files have a header. By default, this is detected."
    )
    quoted_tsv: bool | None = setting(
        None,
        help="Whether quotes in TSV files enclose fields, as in CSV. By default, this is detected "
        "for each file.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels and self.regression:
            raise ShardmillError(
                "--labels names classes, and --regression has none. Pass only one."
            )
        if self.files_by_split() and not (self.train_file or self.labels or self.regression):
            raise ShardmillError(
                "The labels' ids come from the training data. Pass --train_file, or else --labels "
                "or --regression."
            )
        check_text_columns(self.text_columns)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RawRowOptions(TaskOptions):
    extends: ClassVar[Configs] = (PredictConfig,)

    text_columns: Names | None = setting(
        None,
        help="For classification and regression: the one or two text columns of the raw files, by "
        "name or by number from 0. By default, those that the model was trained on, or else "
        "columns with a usual name such as text.",
    )
    has_header: bool | None = setting(
        None,
        help="For classification and regression: whether raw TSV and CSV files have a header. By "
        "default, this is detected.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_raw_files(self, "text_columns", "has_header")
        check_text_columns(self.text_columns)
