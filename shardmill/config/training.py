"""The settings of `train`, `evaluate` and `predict`."""

import dataclasses

from shardmill.config.classification import check_text_columns
from shardmill.config.headlines import BEAM_SIZE, LENGTH_PENALTY, MODEL_TYPES
from shardmill.config.settings import Config, Names, setting
from shardmill.errors import ShardmillError

MAX_ANSWER_LENGTH, ADAM_EPSILON = 30, 1e-6


def model_config_setting() -> str | None:
    field: str | None = setting(
        None, help="A preset or a JSON config, for a checkpoint that has no config."
    )
    return field


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceConfig(Config):
    """Where and how a model runs. Beyond rounding, nothing here changes a result."""

    strategy: str = setting(
        "auto",
        help="How work is shared. auto follows --tpu, TF_CONFIG, the GPUs and --num_replicas.",
        choices=("auto", "one_device", "mirrored", "multi_worker", "tpu"),
        recorded=False,
    )
    num_replicas: int | None = setting(
        None,
        help="Devices to mirror over. By default every GPU; on a CPU, logical devices.",
        minimum=1,
        maximum=1024,
        recorded=False,
    )
    tpu: str | None = setting(
        None, help="A TPU's name or grpc:// address, or local on a TPU VM.", recorded=False
    )
    precision: str = setting(
        "float32",
        help="The type of activations. Weights are always float32.",
        choices=("float32", "mixed_float16", "mixed_bfloat16"),
        recorded=False,
    )
    xla: bool = setting(False, help="Compile with XLA. A TPU always does.", recorded=False)
    eval_batch_size: int = setting(
        32, help="Examples that each replica evaluates at once.", minimum=1, recorded=False
    )
    progress: bool = setting(True, help="Show progress on standard error.", recorded=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(DeviceConfig):
    """Pretrains or fine-tunes a model on a dataset, whose manifest gives the task."""

    data_dir: str = setting(help="The output of a prepare_* command.", recorded=False)
    output_dir: str = setting(help="Folder for the run.", recorded=False)
    init_checkpoint: str | None = setting(
        None,
        help="Weights to start from: a Hugging Face name or folder, a TF1 checkpoint, a TF-Hub "
        "module, tf2_model.h5, or a run.",
    )
    model_config: str | None = setting(
        None,
        help="A preset such as bert-tiny or albert-base, or a JSON config: the model to train "
        "from scratch, or that of a checkpoint which has no config.",
    )
    train_batch_size: int = setting(
        32, help="Examples per update, over all replicas and micro-batches.", minimum=1
    )
    num_train_steps: int | None = setting(
        None, help="Updates to make.", minimum=1, maximum=2**31 - 1, recorded=False
    )
    num_train_epochs: float | None = setting(
        None,
        help="Passes over the training split, instead. By default 3; SQuAD 2, NQ 1, headlines 5.",
        minimum=1e-9,
        maximum=1e6,
        recorded=False,
    )
    optimizer: str = setting("adamw", help="The update rule.", choices=("adamw", "lamb"))
    learning_rate: float | None = setting(
        None, help="The peak rate. By default, from the model's width.", minimum=0, maximum=1e30
    )
    warmup_proportion: float | None = setting(
        None,
        help="Share of the updates over which the rate rises. By default 0.1, or a table "
        "task's own.",
        minimum=0,
        maximum=1,
    )
    decay: str = setting(
        "linear", help="How the rate falls after its peak.", choices=("linear", "none")
    )
    weight_decay: float = setting(
        0.01, help="Decay of all weights but biases and norms.", minimum=0, maximum=1
    )
    adam_epsilon: float = setting(
        ADAM_EPSILON, help="What either optimizer adds to its divisor.", minimum=1e-30, maximum=1
    )
    max_grad_norm: float | None = setting(
        None,
        help="Clip the whole batch's gradient to this norm; 0 for no limit. By default 1, or a "
        "table task's own.",
        minimum=0,
    )
    dropout: float | None = setting(
        None, help="Every dropout rate. By default, the model's own.", minimum=0, maximum=0.95
    )
    classifier_dropout: float | None = setting(
        None,
        help="The rate before a classifier alone, whatever --dropout.",
        minimum=0,
        maximum=0.95,
    )
    freeze: str = setting(
        "none",
        help="What stays fixed: none, embeddings, encoder, or a number N for the embeddings and "
        "the first N layers.",
    )
    reset_position_index_per_cell: bool | None = setting(
        None,
        help="For tables: count positions from each cell's start. By default, as the model did.",
    )
    model_type: str | None = setting(
        None,
        help="For headlines: read the first article, or all. By default nhnet, if any story has "
        "several.",
        choices=MODEL_TYPES,
    )
    label_smoothing: float | None = setting(
        None,
        help="For headlines: the share given to wrong pieces. By default 0.1.",
        minimum=0,
        maximum=0.9,
    )
    random_seed: int = setting(12345, help="Seed of fresh weights, the data's order and dropout.")
    gradient_accumulation_steps: int = setting(
        1, help="Micro-batches that each replica makes of its share.", minimum=1, recorded=False
    )
    gradient_checkpointing: bool = setting(
        False, help="Recompute each layer's activations, to save memory.", recorded=False
    )
    log_steps: int = setting(
        10, help="Updates between lines of metrics.jsonl.", minimum=1, recorded=False
    )
    save_checkpoints_steps: int = setting(
        500, help="Updates between checkpoints.", minimum=1, recorded=False
    )
    eval_steps: int | None = setting(
        None,
        help="Updates between evaluations on dev. By default an epoch, within 50 to 1,000.",
        minimum=1,
        recorded=False,
    )
    max_eval_examples: int = setting(
        5000,
        help="Examples (for questions, windows) in the sample that those evaluations use.",
        minimum=1,
    )
    early_stopping_patience: int | None = setting(
        None,
        help="Stop after this many evaluations without a better score.",
        minimum=1,
        recorded=False,
    )
    max_seq_length: int | None = setting(
        None, help="Refuse a dataset of another length.", minimum=1, recorded=False
    )
    max_predictions_per_seq: int | None = setting(
        None, help="Refuse a dataset with another number of them.", minimum=1, recorded=False
    )
    overwrite: bool = setting(
        False,
        help="Start afresh in a folder that holds a run or other files. "
        "Only shardmill's own files are removed.",
        recorded=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_model()
        if self.num_train_steps and self.num_train_epochs:
            raise ShardmillError("Pass --num_train_steps or --num_train_epochs, not both.")
        object.__setattr__(self, "freeze", self.freeze.lower())
        if self.freeze not in ("none", "embeddings", "encoder") and not self.freeze.isdecimal():
            raise ShardmillError(
                f"--freeze is {self.freeze!r}, but it must be none, embeddings, encoder or a "
                "number of layers."
            )

    @property
    def starts_trained(self) -> bool:
        return bool(self.init_checkpoint)

    def _require_model(self) -> None:
        if not (self.init_checkpoint or self.model_config):
            raise ShardmillError(
                "There is no model. Pass --init_checkpoint, such as albert/albert-base-v2, or to "
                "train from scratch, --model_config, such as albert-tiny."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class InferenceConfig(DeviceConfig):
    """Which trained model runs, and how a reader's outputs become answers."""

    model_dir: str = setting(help="A run, its model folder, or a Hugging Face name or folder.")
    model_config: str | None = model_config_setting()
    reset_position_index_per_cell: bool | None = setting(
        None, help="For a table model whose checkpoint does not say: how it counts positions."
    )
    n_best_size: int | None = setting(
        None,
        help="Starts and ends of answers to combine. By default 20 for SQuAD and 10 for NQ.",
        minimum=1,
        maximum=1000,
    )
    max_answer_length: int = setting(
        MAX_ANSWER_LENGTH, help="Tokens in the longest short answer.", minimum=1
    )
    beam_size: int = setting(
        BEAM_SIZE, help="Headlines that a search keeps; 1 is greedy.", minimum=1, maximum=64
    )
    length_penalty: float = setting(
        LENGTH_PENALTY, help="More of it favours longer headlines.", minimum=0, maximum=10
    )
    null_score_diff_threshold: float | None = setting(
        None,
        help="For SQuAD 2.0: give no answer above these null odds. By default the model's own "
        "threshold, or 0.",
        minimum=-1e30,
        maximum=1e30,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitInferenceConfig(InferenceConfig):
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

    output_dir: str = setting(help="Folder for the predictions.")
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
        help="The raw files' one or two text columns, by name or by number from 0. By default "
        "those that the model was trained on, or the obvious ones.",
    )
    has_header: bool | None = setting(
        None, help="Whether TSV and CSV files have a header. By default, as they suggest."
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
        check_text_columns(self.text_columns)
