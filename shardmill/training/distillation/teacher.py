"""Opens a teacher for a dataset, and makes students from its layers."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.models.config import EncoderConfig
from shardmill.models.spec import ModelSpec
from shardmill.tasks import registry
from shardmill.training.model_loading import make_model, model_class
from shardmill.training.task_model import TaskModel

_BLOCK = re.compile(r"(?<=^encoder\.blocks\.)\d+")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Teacher:
    """`lacking` names the parts of the `task` that its checkpoint did not have."""

    task: TaskModel
    lacking: Sequence[str]

    def trained_weights(self) -> dict[str, Any]:
        weights = self.task.weights().items()
        return {name: one for name, one in weights if name.partition(".")[0] not in self.lacking}

    def copy_layers(self, layers: Sequence[int], student: Mapping[str, Any]) -> None:
        """Gives a student these layers, and the other weights that both have."""
        trained, encoder = self.trained_weights(), self.task.spec.encoder
        blocks = [block for n in layers for block in encoder.blocks_of(range(n - 1, n))]
        for own, source in enumerate(layers):
            if (kind := encoder.layer_type(own)) != encoder.layer_type(source - 1):
                _log.warning(
                    f"The student's layer {own + 1} has {kind}, unlike the teacher's layer "
                    f"{source} that it starts from. Choose --teacher_layers that keep the pattern."
                )
        for name, weight in student.items():
            if (theirs := _BLOCK.sub(lambda own: str(blocks[int(own[0])]), name)) in trained:
                weight.assign(trained[theirs])


def distillable_class(dataset: Dataset) -> type[TaskModel]:
    if not (model := model_class(task := dataset.manifest["task"])).can_distill:
        *others, last = (t.name for t in registry.all_tasks() if t.model_class().can_distill)
        raise ShardmillError(
            f"{dataset.root} is for {task}, which cannot be distilled. Use a dataset for "
            f"{', '.join(others)} or {last}."
        )
    return model


def load_teacher(teacher: Checkpoint, student: ModelSpec, precision: str) -> Teacher:
    """Returns the teacher as a model of the student's task, with its labels in that order."""
    model = model_class(student.task)
    objective = model.teacher_objective(teacher.spec, student)
    spec = dataclasses.replace(student, encoder=teacher.spec.encoder, objective=objective)
    spec = model.like_teacher(spec, teacher.spec)
    task = make_model(spec, precision)
    return Teacher(task, load_weights(task.weights(), spec, teacher))


def cut_to(teacher: EncoderConfig, layers: int) -> EncoderConfig:
    """Layers that all share their weights go on sharing them."""
    groups = 1 if teacher.num_hidden_groups == 1 else layers
    return dataclasses.replace(teacher, num_hidden_layers=layers, num_hidden_groups=groups)
