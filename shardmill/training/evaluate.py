"""`evaluate`: a model's metrics on a split."""

import logging
import math
from typing import Any

from shardmill.config.inference import EvaluateConfig
from shardmill.data.opening import open_dataset
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.training.display import ProgressDisplay
from shardmill.training.engines import start_engine
from shardmill.training.engines.base import NOT_FINITE
from shardmill.training.inference import TO_SAVE_MEMORY, ModelRunner
from shardmill.training.model_loading import require_decodable, trained_model

_log = logging.getLogger(__name__)


@explaining_os_errors()
def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Returns the metrics, and the number of `examples` behind them."""
    dataset = open_dataset(config.data_dir)
    split = dataset.splits(config.split)[0]
    if not split.labelled:
        raise ShardmillError(
            f"The split {split.name} has no labels. Score another, or use `shardmill predict`."
        )
    engine = start_engine(config)
    display = ProgressDisplay(config.progress and engine.chief, dataset.manifest)
    _log.info("Evaluating %s on %s.", split.name, engine.describe())
    with engine.explaining_failures(TO_SAVE_MEMORY), display.showing():
        checkpoint = open_checkpoint(config.model_dir, config.model_config)
        task = trained_model(checkpoint, dataset, engine, config)
        require_decodable(task, split)
        inference = ModelRunner(task, engine, config.eval_batch_size, display.examples)
        scores = inference.score(dataset, split, config.max_eval_examples)
    if not math.isfinite(scores["loss"]):
        raise ShardmillError(NOT_FINITE)
    return scores
