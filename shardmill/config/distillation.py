"""The settings of `distill`."""

import dataclasses

from shardmill.config.settings import Names, items_of, setting
from shardmill.config.training import TrainerConfig
from shardmill.errors import ShardmillError

LAYER_LOSSES = ("embedding", "hidden", "attention")
LOSSES = (*LAYER_LOSSES, "logits")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillConfig(TrainerConfig):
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
        "differ in their number of heads.",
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

    def __post_init__(self) -> None:
        super().__post_init__()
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

    @property
    def starts_trained(self) -> bool:
        return bool(self.init_checkpoint or self.teacher_layers)
