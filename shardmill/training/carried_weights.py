"""Keeps a checkpoint's pooler and sentence head through a run that does not train them."""

import safetensors.numpy

from shardmill import files
from shardmill.models.checkpoints.archives import Array
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.training.task_model import TaskModel

CARRIED_FILE = "carried.safetensors"


def carried_weights(task: TaskModel, checkpoint: Checkpoint | None, run: str) -> dict[str, Array]:
    """A new run takes them from its `checkpoint`. One that resumes finds them in its folder."""
    if not checkpoint:
        path = files.join(run, CARRIED_FILE)
        return dict(safetensors.numpy.load(files.read_bytes(path))) if files.size(path) else {}
    found = {name: checkpoint.read(name) for name in task.carried_weight_names()}
    return {name: value.copy(order="C") for name, value in found.items() if value is not None}


def save_carried_weights(weights: dict[str, Array], run: str) -> None:
    if weights:
        files.publish(files.join(run, CARRIED_FILE), safetensors.numpy.save(weights))
