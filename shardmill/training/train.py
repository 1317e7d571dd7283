"""`train`: a run whose objective is the dataset's own labels."""

from typing import Any

from shardmill.config.training import TrainConfig
from shardmill.errors import explaining_os_errors
from shardmill.training.running.run import Run


@explaining_os_errors()
def train(config: TrainConfig) -> dict[str, Any]:
    """Trains to the end, and returns the contents of `eval_results.json`."""
    return Run(config).finish()
