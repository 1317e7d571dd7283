"""The settings of `train`, most of which `distill` shares."""

import dataclasses

from shardmill.config.devices import JobConfig
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

ADAM_EPSILON, ADAM_BETA2 = 1e-6, 0.999


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainerConfig(JobConfig):
    """The settings of a training run that `train` and `distill` share."""

    data_dir: str = setting(help="Dataset folder that a prepare_* command wrote.", recorded=False)
    output_dir: str = setting(help="Folder for the run: local, s3:// or gs://.", recorded=False)
    init_checkpoint: str | None = setting(
        None,
        help="Weights to start from: a Hugging Face name or folder, a TF1 checkpoint, a TF-Hub "
        "module, tf2_model.h5, or a training run's folder.",
    )
    model_config: str | None = setting(
        None,
        help="A preset such as bert-tiny or albert-base, or a JSON config. It describes the model "
        "to train from scratch, or a checkpoint that has no config.",
    )
    train_batch_size: int = setting(
        32, help="Examples per update, summed over all replicas and micro-batches.", minimum=1
    )
    num_train_steps: int | None = setting(
        None, help="Number of optimizer updates.", minimum=1, maximum=2**31 - 1, recorded=False
    )
    num_train_epochs: float | None = setting(
        None,
        help="Passes over the training split, instead of a number of updates. By default, the "
        "usual number for the task, which is 3 for classification.",
        minimum=1e-9,
        maximum=1e6,
        recorded=False,
    )
    optimizer: str = setting(
        "adamw", help="The optimizer to train with.", choices=("adamw", "stable_adamw", "lamb")
    )
    learning_rate: float | None = setting(
        None,
        help="Peak learning rate. By default it depends on the model's hidden size.",
        minimum=0,
        maximum=1e30,
    )
    warmup_proportion: float | None = setting(
        None,
        help="Fraction of the updates over which the learning rate warms up. By default 0.1; the "
        "table tasks have their own defaults.",
        minimum=0,
        maximum=1,
    )
    decay: str = setting(
        "linear",
        help="How the learning rate decays after the warm-up. With wsd, for warmup-stable-decay, "
        "it stays at its peak, and falls as 1 - sqrt over the last --decay_proportion.",
        choices=("linear", "none", "wsd"),
    )
    decay_proportion: float = setting(
        0.1,
        help="Fraction of the updates over which --decay=wsd lowers the learning rate.",
        minimum=0,
        maximum=1,
        recorded_if_given=True,
    )
    weight_decay: float = setting(
        0.01,
        help="Weight decay, for all weights except biases and layer norms.",
        minimum=0,
        maximum=1,
    )
    adam_epsilon: float = setting(
        ADAM_EPSILON,
        help="The epsilon in the denominator of each optimizer.",
        minimum=1e-30,
        maximum=1,
    )
    adam_beta2: float = setting(
        ADAM_BETA2,
        help="How slowly the optimizer's second moment forgets. RoBERTa and ModernBERT use 0.98.",
        minimum=0,
        maximum=0.999999,
        recorded_if_given=True,
    )
    max_grad_norm: float | None = setting(
        None,
        help="Clip the whole batch's gradient to this norm; 0 turns clipping off. By default 1; "
        "the table tasks have their own defaults.",
        minimum=0,
    )
    dropout: float | None = setting(
        None,
        help="Set all of the model's dropout rates. By default, the rates in its config.",
        minimum=0,
        maximum=0.95,
    )
    classifier_dropout: float | None = setting(
        None,
        help="Dropout rate before the classifier head. It overrides --dropout there.",
        minimum=0,
        maximum=0.95,
    )
    freeze: str = setting(
        "none",
        help="Weights to leave untrained: none, embeddings, encoder, or a number N for the "
        "embeddings and the first N layers.",
    )
    random_seed: int = setting(
        12345, help="Seed for new weights, the order of the data, and dropout."
    )
    length_buckets: bool = setting(
        True,
        help="Batch examples of similar length together, and trim their padding. Otherwise, "
        "batches mix all lengths and are padded to the full length.",
    )
    gradient_accumulation_steps: int = setting(
        1,
        help="Number of micro-batches into which each replica splits its share of a batch.",
        minimum=1,
        recorded=False,
    )
    gradient_checkpointing: bool = setting(
        False, help="Recompute each layer's activations, to save memory.", recorded=False
    )
    peak_tflops: float | None = setting(
        None,
        help="The TFLOP/s of one device, against which model FLOP utilization is given. By "
        "default the bfloat16 peak of a known GPU or TPU.",
        minimum=1e-6,
        recorded=False,
    )
    log_steps: int = setting(
        10, help="Updates between lines of metrics.jsonl.", minimum=1, recorded=False
    )
    save_checkpoints_steps: int = setting(
        500, help="Updates between checkpoints.", minimum=1, recorded=False
    )
    eval_steps: int | None = setting(
        None,
        help="Updates between evaluations on the dev split. By default one epoch, but at least 50 "
        "and at most 1,000.",
        minimum=1,
        recorded=False,
    )
    max_eval_examples: int = setting(
        5000,
        help="Size of the dev sample used for evaluations during training. For extractive question "
        "answering, it counts windows.",
        minimum=1,
    )
    metric: str | None = setting(
        None,
        help="The dev score that chooses the best model and stops a run early, such as macro_f1 or "
        "loss. By default a benchmark's official metric, macro_f1 for imbalanced classes, or else "
        "the task's usual one.",
    )
    early_stopping_patience: int | None = setting(
        None,
        help="Stop after this many evaluations without a better score.",
        minimum=1,
        recorded=False,
    )
    max_seq_length: int | None = setting(
        None,
        help="Fail unless the dataset was built with this --max_seq_length.",
        minimum=1,
        recorded=False,
    )
    max_predictions_per_seq: int | None = setting(
        None,
        help="Fail unless the dataset was built with this --max_predictions_per_seq.",
        minimum=1,
        recorded=False,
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
