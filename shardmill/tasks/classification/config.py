"""The settings of `prepare_glue` and `prepare_classification`."""

import dataclasses
import os
from typing import Any, ClassVar

from shardmill.config.inference import EvaluateConfig
from shardmill.config.prepare import (
    HoldOutConfig,
    LabelledRowsConfig,
)
from shardmill.config.rows import check_text_columns
from shardmill.config.settings import Configs, Names, TaskOptions, items_of, setting
from shardmill.config.training import TrainConfig
from shardmill.errors import ShardmillError


@dataclasses.dataclass(frozen=True, kw_only=True)
class GlueConfig(HoldOutConfig):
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
class ClassificationConfig(LabelledRowsConfig):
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
    merge_labels: bool = setting(
        False,
        help="Make one class of labels that differ only in letter case, in spaces or dashes, or in "
        "a final full stop. The commonest spelling names it.",
        recorded_if_given=True,
    )
    multi_label: bool = setting(
        False,
        help="A row may have any number of labels: a separated list, a JSON list, or a list of "
        "zeros and ones.",
        recorded_if_given=True,
    )
    label_separator: str = setting(
        ",", help="With --multi_label: what stands between two labels.", recorded_if_given=True
    )
    label_columns: Names | None = setting(
        None,
        help="With --multi_label: comma-separated columns, one for each label, that hold 0 or 1.",
        recorded_if_given=True,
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
        if not self.multi_label and (self.label_columns or self.label_separator != ","):
            raise ShardmillError(
                "--label_columns and --label_separator need --multi_label. Pass it."
            )
        if (self.multi_label and self.regression) or (self.label_columns and self.label_column):
            pair = (
                "--label_columns or --label_column"
                if self.label_column and self.label_columns
                else "--multi_label or --regression"
            )
            raise ShardmillError(f"Pass {pair}, not both.")
        is_known = self.labels or self.label_columns or self.regression
        if self.files_by_split() and not (self.train_file or is_known):
            raise ShardmillError(
                "The labels' ids come from the training data. Pass --train_file, or else --labels "
                "or --regression."
            )
        check_text_columns(self.text_columns)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassOptions(TaskOptions):
    extends: ClassVar[Configs] = (TrainConfig, EvaluateConfig)

    positive_label: str | None = setting(
        None,
        help="For two classes: the one that f1, precision and recall are about. By default the one "
        "that the model was trained with, or else the second.",
    )
    class_weights: str | None = setting(
        None,
        help="For labels: with balanced, every class weighs the same in the loss, however rare it "
        "is in the training split.",
        choices=("balanced",),
    )
