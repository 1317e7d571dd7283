"""The settings of `distill`."""

import dataclasses

from shardmill.config.encoding import EncodingConfig
from shardmill.config.rows import check_text_columns
from shardmill.config.settings import Names, items_of, setting
from shardmill.config.training import TrainerConfig
from shardmill.errors import ShardmillError

LAYER_LOSSES = ("embedding", "hidden", "attention")
LOSSES = (*LAYER_LOSSES, "logits")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillConfig(EncodingConfig, TrainerConfig):
    """Trains a student model to imitate a teacher on a dataset."""

    teacher: str = setting(help="The teacher model, in any form that --init_checkpoint accepts.")
    teacher_config: str | None = setting(
        None, help="A preset or a JSON config, for a teacher that has no config."
    )
    teacher_layers: Names | None = setting(
        None,
        help="Initialize the student from these layers of the teacher, counted from 1, instead of "
        "from --init_checkpoint or --model_config.",
    )
    layer_map: Names | None = setting(
        None,
        help="For each student layer, the teacher layer that it imitates. By default, "
        "--teacher_layers if given, or else evenly spaced layers.",
    )
    losses: Names | None = setting(
        None,
        help="Distillation losses to use: any of embedding, hidden, attention and logits. By "
        "default all of them, except logits in pretraining, and attention if the models "
        "differ in their number of heads. For embeddings and with --unlabelled_file, only logits.",
    )
    temperature: float = setting(
        1.0,
        help="Softmax temperature, which divides both models' logits.",
        minimum=1e-3,
        maximum=1e3,
    )
    label_weight: float = setting(
        0.0,
        help="Weight of the task's own loss, such as the masked-LM loss, in the total loss.",
        minimum=0,
        maximum=1e6,
    )
    first_phase: float | None = setting(
        None,
        help="Fraction of the updates that use only the embedding, hidden and attention losses; "
        "the remaining updates use only the losses on the outputs. With 0, all losses are "
        "used throughout. By default 0.5, or 0 in pretraining.",
        minimum=0,
        maximum=0.99,
    )
    unlabelled_file: Names | None = setting(
        None,
        help="For classifiers, taggers and embeddings: comma-separated globs of raw files, as "
        "predict takes them. The student also learns the teacher's outputs for their texts.",
        recorded=False,
    )
    text_columns: Names | None = setting(
        None,
        help="The text columns of --unlabelled_file, by name or by number from 0. By default the "
        "dataset's, or else columns with a usual name such as text.",
        recorded=False,
    )
    has_header: bool | None = setting(
        None,
        help="Whether its TSV and CSV files have a header. By default, this is detected.",
        recorded=False,
    )
    augmentation_model: str | None = setting(
        None,
        help="A masked language model with the dataset's vocabulary. It replaces words in copies "
        "of each training example, as in TinyBERT, and the student also learns from those.",
        recorded=False,
    )
    num_augmentations: int = setting(
        20,
        help="Copies of each example, with --augmentation_model.",
        minimum=1,
        maximum=1000,
        recorded_if_given=True,
    )
    augmentation_prob: float = setting(
        0.4,
        help="The probability that a word is replaced in such a copy.",
        minimum=0.01,
        maximum=1,
        recorded_if_given=True,
    )
    cache_dir: str | None = setting(
        None,
        help="Folder in which runs share the teacher's outputs and the augmented examples. By "
        "default, each run keeps its own in transfer_set/.",
        recorded=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_added_examples()
        if bool(self.teacher_layers) == bool(self.init_checkpoint or self.model_config):
            raise ShardmillError(
                "The student needs one origin. Pass --init_checkpoint for a pretrained model, "
                "--model_config for a fresh one, or else --teacher_layers."
            )
        named = [name.lower() for name in items_of(self.losses)]
        if unknown := [name for name in named if name not in LOSSES]:
            raise ShardmillError(f"--losses has {unknown[0]!r}. Choose among {', '.join(LOSSES)}.")
        object.__setattr__(self, "losses", tuple(n for n in LOSSES if n in named) or None)
        for flag in ("teacher_layers", "layer_map"):
            items = items_of(getattr(self, flag))
            if not all(item.isdecimal() and len(item) < 4 and int(item) for item in items):
                raise ShardmillError(
                    f"--{flag} is {','.join(items)!r}. Give layers' numbers from 1, as in 2,4,6."
                )
            object.__setattr__(self, flag, items or None)

    def _check_added_examples(self) -> None:
        needs = dict.fromkeys(("text_columns", "has_header", "encoding"), "unlabelled_file")
        needs |= dict.fromkeys(("num_augmentations", "augmentation_prob"), "augmentation_model")
        for flag, needed in needs.items():
            if getattr(self, flag) != getattr(DistillConfig, flag) and not getattr(self, needed):
                raise ShardmillError(f"--{flag} is only for --{needed}. Add that, or leave it out.")
        check_text_columns(self.text_columns)
        if self.label_weight and self.adds_examples:
            raise ShardmillError(
                "--label_weight needs a label for every example, and unlabelled or augmented text "
                "has none. Leave it out, and afterwards fine-tune the student with train."
            )

    @property
    def adds_examples(self) -> bool:
        return bool(self.unlabelled_file or self.augmentation_model)

    @property
    def starts_trained(self) -> bool:
        return bool(self.init_checkpoint or self.teacher_layers)
