"""What a run teaches its model."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

from shardmill.dataset.reading import Split
from shardmill.training.inference import ModelRunner
from shardmill.training.run_context import RunContext
from shardmill.training.task_model import Objective, TaskModel


@dataclasses.dataclass(frozen=True)
class TrainingSetup:
    objective: Objective
    kept_weights: Mapping[str, Any]
    """Those of the task's weights that make up the saved model."""
    score: Callable[..., dict[str, Any]]
    """Scores the dev split. It may be given a sample's size, and what to call between batches."""
    start: Callable[[], None] = lambda: None
    """Runs once a new run's model has its first weights."""
    conclude: Callable[[Mapping[str, Any]], None] = lambda results: None
    """Writes whatever else a finished run has."""
    make_split: Callable[[], Split] | None = None
    """Writes the examples to train on, if they are not the dataset's own."""

    @classmethod
    def of_labels(cls, context: RunContext, task: TaskModel) -> Self:
        size = context.config.eval_batch_size
        inference = ModelRunner(task, context.engine, size, context.display.examples)
        score = functools.partial(inference.score_splits, context.dataset, context.scored_splits)
        return cls(task, task.weights(), score)
