"""The settings of `evaluate` and `predict`, and those that any use of a trained model has."""

import dataclasses

from shardmill.config.classification import check_text_columns
from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.config.headlines import BEAM_SIZE, LENGTH_PENALTY
from shardmill.config.settings import Config, Names, setting
from shardmill.errors import ShardmillError

MAX_ANSWER_LENGTH = 30


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainedModelConfig(Config):
    model_dir: str = setting(help="A run, its model folder, or a Hugging Face name or folder.")
    model_config: str | None = setting(
        None, help="A preset or a JSON config, for a checkpoint that has no config."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class InferenceConfig(TrainedModelConfig, DeviceConfig):
    """How a model's outputs become answers. Each task declares which of these it takes."""

    reset_position_index_per_cell: bool | None = setting(
        None,
        help="For tables: count positions from each cell's start. By default, as the checkpoint "
        "says.",
    )
    n_best_size: int | None = setting(
        None,
        help="For SQuAD and NQ: starts and ends of answers to combine. By default 20; NQ 10.",
        minimum=1,
        maximum=1000,
    )
    max_answer_length: int | None = setting(
        None,
        help="For SQuAD and NQ: tokens in the longest short answer. By default "
        f"{MAX_ANSWER_LENGTH}.",
        minimum=1,
    )
    beam_size: int | None = setting(
        None,
        help=f"For headlines: how many a search keeps; 1 is greedy. By default {BEAM_SIZE}.",
        minimum=1,
        maximum=64,
    )
    length_penalty: float | None = setting(
        None,
        help=f"For headlines: more of it favours longer ones. By default {LENGTH_PENALTY}.",
        minimum=0,
        maximum=10,
    )
    null_score_diff_threshold: float | None = setting(
        None,
        help="For SQuAD 2.0: give no answer above these null odds. By default the model's own "
        "threshold, or 0.",
        minimum=-1e30,
        maximum=1e30,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitInferenceConfig(JobConfig, InferenceConfig):
    """What only a run over whole datasets or files can have."""

    true_previous_answers: bool = setting(
        False,
        help="For a conversation about a table: give the model the true answer to the question "
        "before, not its own.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateConfig(SplitInferenceConfig):
    """Scores a model on a split of a dataset."""

    data_dir: str = setting(help="The output of a prepare_* command.")
    split: str = setting("dev", help="The split. Of several, such as MNLI's, dev means the first.")
    max_eval_examples: int | None = setting(
        None, help="Score a fixed sample of this size. By default, every example.", minimum=1
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(SplitInferenceConfig):
    """Writes a model's predictions for a split of a dataset, or for raw files."""

    output_dir: str = setting(help="Folder for the predictions: local, s3:// or gs://.")
    data_dir: str | None = setting(None, help="The output of a prepare_* command.")
    split: str = setting("test", help="The split. Of several, such as MNLI's, test means each.")
    input_file: Names | None = setting(
        None, help="Comma-separated globs of files as its prepare command reads them, instead."
    )
    table_file: str | None = setting(
        None, help="Or, for a model of tables, a CSV file to ask about."
    )
    question: Names | None = setting(
        None, help="A question or statement about --table_file. Repeat it for more.", prose=True
    )
    text_columns: Names | None = setting(
        None,
        help="For classification and regression: the raw files' one or two text columns, by name "
        "or by number from 0. By default those that the model was trained on, or the obvious ones.",
    )
    has_header: bool | None = setting(
        None,
        help="For classification and regression: whether TSV and CSV files have a header. By "
        "default, as they suggest.",
    )
    max_seq_length: int | None = setting(
        None, help="Tokens in an example of a raw file. By default, as in training.", minimum=5
    )
    overwrite: bool = setting(False, help="Replace files of the same name.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.table_file) != bool(self.question):
            raise ShardmillError("--table_file and --question go together. Pass both.")
        if sum(map(bool, (self.data_dir, self.input_file, self.table_file))) != 1:
            raise ShardmillError("Pass either --data_dir or --input_file, or else --table_file.")
        for flag in ("text_columns", "has_header", "max_seq_length"):
            if self.data_dir and getattr(self, flag) is not None:
                raise ShardmillError(f"--{flag} is only for raw files. Leave it out.")
        check_text_columns(self.text_columns)
