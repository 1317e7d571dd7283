"""`train`: a run whose objective is the dataset's own labels."""

import functools
from typing import Any

from shardmill.config.training import TrainConfig
from shardmill.errors import explaining_os_errors
from shardmill.training.model_loading import apply_options
from shardmill.training.run import Trainer
from shardmill.training.run_context import RunContext
from shardmill.training.training_setup import TrainingSetup


@explaining_os_errors()
def train(config: TrainConfig) -> dict[str, Any]:
    """Trains to the end, and returns the contents of `eval_results.json`."""
    context = RunContext(config)
    plan = context.plan(apply_options(context.spec(), config))
    return Trainer(context, plan).finish(functools.partial(TrainingSetup.of_labels, context))
