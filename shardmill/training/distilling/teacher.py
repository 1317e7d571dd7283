"""Opens a teacher for a dataset, and makes students from its layers."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.training.model.architecture import Architecture
from shardmill.training.model.spec import ModelSpec
from shardmill.training.models import require_readable
from shardmill.training.weights.sources import Source

_BLOCK = re.compile(r"(?<=^encoder\.blocks\.)\d+")


def require_fit(teacher: Source, dataset: Dataset) -> None:
    if (task := dataset.manifest["task"]) not in (
        "pretraining",
        "classification",
        "regression",
        "squad",
    ):
        raise ShardmillError(
            f"{dataset.root} is for {task}, which cannot be distilled. Use a dataset for "
            "pretraining, classification, regression or SQuAD."
        )
    require_readable(teacher, dataset)


def teacher_spec(teacher: Source, student: ModelSpec) -> ModelSpec:
    """Returns the teacher as a model of the student's task, with its labels in that order."""
    own = teacher.spec.objective if teacher.spec.task == student.task else student.objective
    objective = "mlm" if student.task == "pretraining" else own
    return dataclasses.replace(student, encoder=teacher.spec.encoder, objective=objective)


def cut_to(teacher: Architecture, layers: int) -> Architecture:
    """Layers that all share their weights go on sharing them."""
    groups = 1 if teacher.num_hidden_groups == 1 else layers
    return dataclasses.replace(teacher, num_hidden_layers=layers, num_hidden_groups=groups)


def copy_layers(
    student: Mapping[str, Any],
    teacher: Mapping[str, Any],
    architecture: Architecture,
    layers: Sequence[int],
) -> None:
    """Gives a student these layers of a teacher, and the other weights that both have."""
    blocks = [block for n in layers for block in architecture.blocks_of(range(n - 1, n))]
    for name, weight in student.items():
        if (theirs := _BLOCK.sub(lambda own: str(blocks[int(own[0])]), name)) in teacher:
            weight.assign(teacher[theirs])
