"""`evaluate`: a model's metrics on a split."""

import logging
import math
import tempfile
from typing import Any

from shardmill.config.inference import EvaluateConfig
from shardmill.data.opening import open_dataset
from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.evaluation.scores import ANALYSIS, require_metric
from shardmill.evaluation.summary import log_scores
from shardmill.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from shardmill.training.display import ProgressDisplay
from shardmill.training.engines import start_engine
from shardmill.training.engines.base import NOT_FINITE
from shardmill.training.inference import TO_SAVE_MEMORY, ModelRunner
from shardmill.training.labelled_files import dataset_of_files
from shardmill.training.model_loading import require_decodable, trained_model

_log = logging.getLogger(__name__)


@explaining_os_errors()
def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Returns the metrics, and the number of `examples` behind them."""
    if config.data_dir:
        return _evaluate(config, open_dataset(config.data_dir), config.split, None)
    checkpoint = open_checkpoint(config.model_dir, config.model_config)
    with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
        dataset = dataset_of_files(checkpoint, config, scratch)
        return _evaluate(config, dataset, next(iter(dataset.manifest["splits"])), checkpoint)


def _evaluate(
    config: EvaluateConfig, dataset: Dataset, name: str, checkpoint: Checkpoint | None
) -> dict[str, Any]:
    for split in (splits := dataset.splits(name)):
        if not split.labelled:
            raise ShardmillError(
                f"The split {split.name} has no labels. Score another, or use `shardmill predict`."
            )
    engine = start_engine(config)
    display = ProgressDisplay(config.progress and engine.chief, dataset.manifest)
    scored = "the files" if config.input_file else ", ".join(split.name for split in splits)
    _log.info("Evaluating %s on %s.", scored, engine.describe())
    with engine.explaining_failures(TO_SAVE_MEMORY), display.showing():
        checkpoint = checkpoint or open_checkpoint(config.model_dir, config.model_config)
        task = trained_model(checkpoint, dataset, engine, config)
        task.use_dataset(dataset, config)
        for split in splits:
            require_decodable(task, split)
        inference = ModelRunner(task, engine, config.eval_batch_size, display.examples)
        scores = inference.score_splits(dataset, splits, config.max_eval_examples)
    if not math.isfinite(scores["loss"]):
        raise ShardmillError(NOT_FINITE)
    scores.pop(ANALYSIS, None)
    followed = task.spec.task_params.get("metric")
    usual = str(followed) if str(followed) in scores else task.best_metric(dataset).metric
    require_metric(metric := config.metric or usual, scores)
    log_scores(scores, metric)
    return scores
