"""The settings of `train`, most of which `distill` shares."""

import dataclasses

from shardmill.config.devices import JobConfig
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

ADAM_EPSILON = 1e-6


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainerConfig(JobConfig):
    """The settings of a run, whatever its objective."""

    data_dir: str = setting(help="The output of a prepare_* command.", recorded=False)
    output_dir: str = setting(help="Folder for the run: local, s3:// or gs://.", recorded=False)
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
        help="Passes over the training split, instead of a number of updates. By default, the "
        "usual number for the task, which is 3 for classification.",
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
    random_seed: int = setting(12345, help="Seed of fresh weights, the data's order and dropout.")
    length_buckets: bool = setting(
        True,
        help="Make batches of examples with like lengths, and cut their padding off. Without it, "
        "batches are mixed and have the full length.",
    )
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(TrainerConfig):
    """Pretrains or fine-tunes a model on a dataset, whose manifest gives the task."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.init_checkpoint or self.model_config):
            raise ShardmillError(
                "There is no model. Pass --init_checkpoint, such as albert/albert-base-v2, or to "
                "train from scratch, --model_config, such as albert-tiny."
            )
