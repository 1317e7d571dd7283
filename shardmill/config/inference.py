"""The settings of `evaluate` and `predict`, and those shared by all uses of a trained model."""

import dataclasses

from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.config.encoding import EncodingConfig
from shardmill.config.settings import Config, Names, setting
from shardmill.errors import ShardmillError


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedModelConfig(Config):
    model_dir: str = setting(
        help="A training run's folder, its model folder, or a Hugging Face name or folder."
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
class EvaluateConfig(SplitInferenceConfig):
    """Scores a model on a split of a dataset."""

    data_dir: str = setting(help="Dataset folder that a prepare_* command wrote.")
    split: str = setting(
        "dev",
        help="Split to score. If there are several dev splits, as in MNLI, dev means the first.",
    )
    max_eval_examples: int | None = setting(
        None, help="Score a fixed sample of this size. By default, every example.", minimum=1
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(EncodingConfig, SplitInferenceConfig):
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
    max_seq_length: int | None = setting(
        None,
        help="Maximum tokens in an example made from a raw file. By default, the length used in "
        "training.",
        minimum=5,
    )
    overwrite: bool = setting(False, help="Replace files of the same name.")

    def __post_init__(self) -> None:
        super().__post_init__()
        inputs = [one.name for one in self.settings() if one.rules.input]
        if sum(bool(getattr(self, name)) for name in inputs) != 1:
            others = "".join(f", or else --{name}" for name in inputs[2:])
            raise ShardmillError(f"Pass either --data_dir or --input_file{others}.")
        require_raw_files(self, "max_seq_length", "encoding")

    @property
    def has_inline_input(self) -> bool:
        """Whether the input itself is in the flags, in which case predictions are also printed."""
        return not (self.data_dir or self.input_file)


def require_raw_files(config: Config, *flags: str) -> None:
    """Refuses flags that describe raw files if the input is a dataset."""
    for flag in flags:
        if getattr(config, "data_dir", None) and getattr(config, flag) is not None:
            raise ShardmillError(f"--{flag} is only for raw files. Leave it out.")
