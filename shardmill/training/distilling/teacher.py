"""Opens a teacher for a dataset, and makes students from its layers."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.training.model.architecture import Architecture
from shardmill.training.model.spec import ModelSpec
from shardmill.training.models import require_readable
from shardmill.training.tasks import make_task
from shardmill.training.tasks.base import Distillable
from shardmill.training.weights.loading import load
from shardmill.training.weights.sources import Source

_BLOCK = re.compile(r"(?<=^encoder\.blocks\.)\d+")
_TASKS = ("pretraining", "classification", "regression", "squad")


@dataclasses.dataclass(frozen=True)
class Teacher:
    """`lacking` names the parts of the `task` that its checkpoint did not have."""

    task: Distillable
    lacking: Sequence[str]

    def trained_weights(self) -> dict[str, Any]:
        weights = self.task.weights().items()
        return {name: one for name, one in weights if name.partition(".")[0] not in self.lacking}

    def copy_layers(self, layers: Sequence[int], student: Mapping[str, Any]) -> None:
        """Gives a student these layers, and the other weights that both have."""
        trained, encoder = self.trained_weights(), self.task.spec.encoder
        blocks = [block for n in layers for block in encoder.blocks_of(range(n - 1, n))]
        for name, weight in student.items():
            if (theirs := _BLOCK.sub(lambda own: str(blocks[int(own[0])]), name)) in trained:
                weight.assign(trained[theirs])


def require_fit(teacher: Source, dataset: Dataset) -> None:
    if (task := dataset.manifest["task"]) not in _TASKS:
        raise ShardmillError(
            f"{dataset.root} is for {task}, which cannot be distilled. Use a dataset for "
            "pretraining, classification, regression or SQuAD."
        )
    require_readable(teacher, dataset)


def load_teacher(teacher: Source, student: ModelSpec, precision: str) -> Teacher:
    """Returns the teacher as a model of the student's task, with its labels in that order."""
    own = teacher.spec.objective if teacher.spec.task == student.task else student.objective
    objective = "mlm" if student.task == "pretraining" else own
    spec = dataclasses.replace(student, encoder=teacher.spec.encoder, objective=objective)
    task = cast(Distillable, make_task(spec, precision))
    return Teacher(task, load(task.weights(), spec, teacher))


def cut_to(teacher: Architecture, layers: int) -> Architecture:
    """Layers that all share their weights go on sharing them."""
    groups = 1 if teacher.num_hidden_groups == 1 else layers
    return dataclasses.replace(teacher, num_hidden_layers=layers, num_hidden_groups=groups)
