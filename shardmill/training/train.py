"""`train`: a run whose objective is the dataset's own labels."""

import functools
from typing import Any

from shardmill.config.training import TrainConfig
from shardmill.errors import explaining_os_errors
from shardmill.training.models import as_asked
from shardmill.training.running.lesson import Lesson
from shardmill.training.running.run import Run
from shardmill.training.running.setting_up import Setup


@explaining_os_errors()
def train(config: TrainConfig) -> dict[str, Any]:
    """Trains to the end, and returns the contents of `eval_results.json`."""
    setup = Setup(config)
    plan = setup.plan(as_asked(setup.spec(), config))
    return Run(setup, plan).finish(functools.partial(Lesson.of_labels, setup))
