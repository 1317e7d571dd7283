"""Decides what a student imitates, and refuses what it cannot."""

import dataclasses
import logging
from collections.abc import Iterator
from typing import Self

from shardmill.config.distillation import LAYER_LOSSES, LOSSES, DistillConfig
from shardmill.config.settings import Names, items_of
from shardmill.errors import ShardmillError
from shardmill.models.config import EncoderConfig
from shardmill.models.spec import ModelSpec
from shardmill.training.model_loading import model_class
from shardmill.training.task_model import ContrastiveObjective

_FIRST_PHASE = 0.5

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DistillationPlan:
    """`layer_map` has a layer of the teacher, counted from 1, for each of the student's.

    The `first_phase` is the share of the updates in which only the layers learn.
    """

    losses: tuple[str, ...]
    layer_map: tuple[int, ...]
    temperature: float = 1.0
    label_weight: float = 0.0
    first_phase: float = 0.0

    @classmethod
    def make(cls, config: DistillConfig, student: ModelSpec, teacher: EncoderConfig) -> Self:
        model = model_class(student.task)
        general, embeds = model.is_pretraining, issubclass(model, ContrastiveObjective)
        usual_losses = ("logits",) if embeds or config.unlabelled_file else LOSSES
        losses = items_of(config.losses) or (LAYER_LOSSES if general else usual_losses)
        if embeds and (losses != ("logits",) or config.label_weight):
            raise ShardmillError(
                "An embedding model learns only its teacher's similarities. Leave out --losses and "
                "--label_weight, and afterwards fine-tune the student with train."
            )
        if general and config.adds_examples:
            raise ShardmillError(
                "A pretraining dataset is already unlabelled text. Prepare it with more files, "
                "and leave out --unlabelled_file and --augmentation_model."
            )
        heads = (student.encoder.num_attention_heads, teacher.num_attention_heads)
        if "attention" in losses and heads[0] != heads[1]:
            cause = f"The student has {heads[0]} attention heads and the teacher {heads[1]}"
            if config.losses:
                raise ShardmillError(f"{cause}. Take attention out of --losses.")
            _log.warning("%s, so attention is not imitated.", cause)
            losses = tuple(name for name in losses if name != "attention")
        layer_map = _layer_map(config, student.encoder.num_hidden_layers, teacher)
        made = cls(losses, layer_map, config.temperature, config.label_weight)
        if made.teaches_heads and made.layer_losses:
            usual = 0.0 if general else _FIRST_PHASE
            share = usual if config.first_phase is None else config.first_phase
            return dataclasses.replace(made, first_phase=share)
        if config.first_phase:
            raise ShardmillError(
                "Two phases need a loss on the layers, and logits or a --label_weight. Add to "
                "--losses, or leave --first_phase out."
            )
        return made if made.teaches_heads else dataclasses.replace(made, first_phase=1.0)

    @property
    def layer_losses(self) -> tuple[str, ...]:
        return tuple(name for name in self.losses if name in LAYER_LOSSES)

    @property
    def needs_only_outputs(self) -> bool:
        return self.losses == ("logits",)

    @property
    def teaches_heads(self) -> bool:
        return "logits" in self.losses or self.label_weight > 0

    def sentences(self) -> Iterator[str]:
        yield f"The student imitates the teacher's {', '.join(self.losses)}."
        if {"hidden", "attention"} & set(self.losses):
            pairs = (f"{own} to {theirs}" for own, theirs in enumerate(self.layer_map, 1))
            yield f"Its layers follow the teacher's: {', '.join(pairs)}."


def layers_named(flag: str, names: Names | None, teacher: EncoderConfig) -> tuple[int, ...]:
    layers = tuple(map(int, items_of(names)))
    if layers and max(layers) > teacher.num_hidden_layers:
        raise ShardmillError(
            f"--{flag} has {max(layers)}, but the teacher's last layer is number "
            f"{teacher.num_hidden_layers}. Lower it."
        )
    return layers


def _layer_map(config: DistillConfig, count: int, teacher: EncoderConfig) -> tuple[int, ...]:
    given = layers_named("layer_map", config.layer_map or config.teacher_layers, teacher)
    if given and len(given) != count:
        raise ShardmillError(
            f"--layer_map names {len(given)} of the teacher's layers, but the student has "
            f"{count}. Name one for each."
        )
    total = teacher.num_hidden_layers
    return given or tuple(-(-layer * total // count) for layer in range(1, count + 1))
