"""`train`: a run whose objective is the dataset's own labels."""

import functools
import gc
import itertools
from typing import Any

from shardmill.config.training import TrainConfig
from shardmill.errors import explaining_os_errors
from shardmill.training.model_loading import apply_options
from shardmill.training.run import Trainer
from shardmill.training.run_context import RunContext
from shardmill.training.training_setup import TrainingSetup

_calls = itertools.count()


@explaining_os_errors()
def train(config: TrainConfig) -> dict[str, Any]:
    """Trains to the end, and returns the contents of `eval_results.json`."""
    if next(_calls):
        gc.collect()  # An earlier run's model is a cycle of old objects, which is seldom collected.
    context = RunContext(config)
    plan = context.plan(apply_options(context.spec(), config))
    return Trainer(context, plan).finish(functools.partial(TrainingSetup.of_labels, context))
