"""`export --format=onnx`: writes the model and, if it is quantized, reports what that costs."""

import logging
import os

from shardmill import files
from shardmill.config.serving import ExportConfig
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import MANIFEST, RUN
from shardmill.errors import ShardmillError
from shardmill.exporters.onnx import write_onnx
from shardmill.exporters.onnx_scores import scores_by_precision
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.training.model_loading import (
    make_model,
    require_decodable,
    require_trained,
    spec_for_dataset,
)

SCORES_FILE = "quantization.json"

_log = logging.getLogger(__name__)


def export_onnx(checkpoint: Checkpoint, folder: str, config: ExportConfig) -> None:
    task, quantize = make_model(checkpoint.spec), config.quantize != "none"
    if task.generates:
        raise ShardmillError(
            f"A model for {task.spec.task} generates text, which an ONNX export cannot. Pass "
            "--format=saved_model."
        )
    lacking = load_weights(task.weights(), task.spec, checkpoint, quietly=True)
    if not task.is_pretraining:  # Embeddings need no head.
        require_trained(checkpoint, lacking)
    if quantize:
        _report_scores(checkpoint, folder, config.data_dir)
    write_onnx(task, checkpoint, folder, quantize)


def _report_scores(checkpoint: Checkpoint, folder: str, asked: str | None) -> None:
    dataset = open_dataset(location) if (location := asked or _trained_on(checkpoint)) else None
    if dataset is None or not (asked or dataset.names_like("dev")):
        _log.warning("What int8 costs was not measured. Pass a --data_dir that has a dev split.")
        return
    task, split = make_model(spec_for_dataset(checkpoint, dataset)), dataset.splits("dev")[0]
    require_trained(checkpoint, load_weights(task.weights(), task.spec, checkpoint, quietly=True))
    require_decodable(task, split)
    scores = scores_by_precision(task, dataset, split)
    files.publish(files.join(folder, SCORES_FILE), files.json_bytes(scores))
    metric, before, after = scores.values()
    _log.info(
        f"On {before['examples']:,} examples of {split.name}, {metric} is {before[metric]:.4f} "
        f"before quantizing and {after[metric]:.4f} after."
    )


def _trained_on(checkpoint: Checkpoint) -> str | None:
    """Returns the dataset of the run that holds the model, if it is still in its place."""
    run = files.read_json(files.join(os.path.dirname(checkpoint.folder), RUN))
    location = run.get("data_dir") if isinstance(run, dict) else None
    return (
        location
        if isinstance(location, str) and files.exists(files.join(location, MANIFEST))
        else None
    )
