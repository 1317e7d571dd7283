"""The settings of `evaluate` and `predict`, and those shared by all uses of a trained model."""

import dataclasses
from typing import Any

from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.config.encoding import EncodingConfig
from shardmill.config.prepare import OutputConfig
from shardmill.config.settings import Config, Names, items_of, setting
from shardmill.errors import ShardmillError


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedModelConfig(Config):
    model_dir: str = setting(
        help="The folder of a run, of its model or of a sweep, or a Hugging Face name or folder."
    )
    model_config: str | None = setting(
        None, help="A preset or a JSON config, for a checkpoint that has no config."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class InferenceConfig(TrainedModelConfig, DeviceConfig):
    """The settings of every command that runs a trained model. Tasks add options of their own."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitInferenceConfig(JobConfig, InferenceConfig):
    """The settings of a command that runs a trained model over a whole split or whole files."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateConfig(EncodingConfig, SplitInferenceConfig):
    """Scores a model on a split of a dataset, or on labelled files."""

    data_dir: str | None = setting(None, help="Dataset folder that a prepare_* command wrote.")
    split: str = setting(
        "dev",
        help="Split to score. If there are several dev splits, as in MNLI, dev means each of them "
        "and their mean.",
    )
    input_file: Names | None = setting(
        None, help="Comma-separated globs of labelled files to score, instead of a dataset."
    )
    max_eval_examples: int | None = setting(
        None, help="Score a fixed sample of this size. By default, every example.", minimum=1
    )
    metric: str | None = setting(
        None, help="The score that must beat its baseline. By default the one that train follows."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.data_dir) == bool(self.input_file):
            raise ShardmillError("Pass either --data_dir or --input_file.")
        require_raw_files(self, "encoding")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RawPredictionConfig(EncodingConfig, InferenceConfig):
    """The settings that `predict` and `predict_dataset` share."""

    id_column: str | None = setting(
        None, help="The column of the raw files that names each row. Each prediction repeats it."
    )
    keep_columns: Names | None = setting(
        None, help="Comma-separated columns of the raw files that each prediction also repeats."
    )
    output_format: str = setting(
        "jsonl", help="The format of the predictions.", choices=("jsonl", "csv", "parquet")
    )
    max_seq_length: int | None = setting(
        None,
        help="Maximum tokens in an example made from a raw file. By default, the length used in "
        "training.",
        minimum=5,
    )

    @property
    def kept_columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.id_column, *items_of(self.keep_columns)))))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictDatasetConfig(OutputConfig, RawPredictionConfig):
    """Predicts for raw files of any size, as a Beam job that can be resumed."""

    output_dir: str = setting(
        help="Folder for the shards of predictions: local, s3:// or gs://.", recorded=False
    )
    input_file: Names = setting(help="Comma-separated globs of raw files.", recorded=False)

    def recorded(self) -> dict[str, Any]:
        """The model is known by its files. Its precision and its batches change the last digits."""
        own = {name: value for name, value in super().recorded().items() if name != "model_dir"}
        return own | {"precision": self.precision, "eval_batch_size": self.eval_batch_size}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(RawPredictionConfig, SplitInferenceConfig):
    """Writes a model's predictions for a split of a dataset, or for raw files."""

    output_dir: str = setting(help="Folder for the predictions: local, s3:// or gs://.")
    data_dir: str | None = setting(
        None, help="Dataset folder that a prepare_* command wrote.", input=True
    )
    split: str = setting(
        "test",
        help="Split to predict for. If there are several test splits, as in MNLI, test means all "
        "of them.",
    )
    input_file: Names | None = setting(
        None,
        help="Comma-separated globs of raw files to predict for, instead of a dataset.",
        input=True,
    )
    overwrite: bool = setting(False, help="Replace files of the same name.")

    def __post_init__(self) -> None:
        super().__post_init__()
        inputs = [one.name for one in self.settings() if one.rules.input]
        if sum(bool(getattr(self, name)) for name in inputs) != 1:
            others = "".join(f", or else --{name}" for name in inputs[2:])
            raise ShardmillError(f"Pass either --data_dir or --input_file{others}.")
        require_raw_files(self, "max_seq_length", "encoding", "id_column", "keep_columns")

    @property
    def has_inline_input(self) -> bool:
        """Whether the input itself is in the flags, in which case predictions are also printed."""
        return not (self.data_dir or self.input_file)


def require_raw_files(config: Config, *flags: str) -> None:
    """Refuses flags that describe raw files if the input is a dataset."""
    for flag in flags:
        if getattr(config, "data_dir", None) and getattr(config, flag) is not None:
            raise ShardmillError(f"--{flag} is only for raw files. Leave it out.")
