"""The public functions that run a model. Each chooses its engine before Keras is imported.

If this process already runs Keras on another engine, a job with an end runs in a child process.
"""

import importlib.util
import os
from typing import TYPE_CHECKING, Any

from shardmill.child_process import call_in_child
from shardmill.config.distillation import DistillConfig
from shardmill.config.inference import EvaluateConfig, PredictConfig, PredictDatasetConfig
from shardmill.config.prepare import RunOptions
from shardmill.config.serving import ExportConfig, LoadedModelConfig, ServeConfig
from shardmill.config.settings import Config
from shardmill.config.sweep import SweepConfig
from shardmill.config.training import TrainConfig
from shardmill.errors import ShardmillError, quoted_list
from shardmill.framework import (
    choose_engine,
    engine_in_use,
    load_framework,
    require_engine,
    require_installed,
)
from shardmill.lazy import resolve
from shardmill.tasks import registry

if TYPE_CHECKING:
    from shardmill.serving.model import Model


def train(config: TrainConfig) -> dict[str, Any]:
    """Trains to the end, and returns the contents of `eval_results.json`."""
    return dict(_run("shardmill.training.train:train", config, config.engine))


def distill(config: DistillConfig) -> dict[str, Any]:
    """Returns the contents of `eval_results.json`, with those of `comparison.json` beside them."""
    return dict(_run("shardmill.training.distillation.command:distill", config, config.engine))


def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Returns the metrics, and the number of `examples` behind them."""
    return dict(_run("shardmill.training.evaluate:evaluate", config, config.engine))


def predict(config: PredictConfig) -> dict[str, int]:
    """Writes the predictions, and returns the path of each file with the number in it."""
    return dict(_run("shardmill.prediction.command:predict", config, config.engine))


def predict_dataset(
    config: PredictDatasetConfig, options: RunOptions | None = None
) -> dict[str, Any]:
    """Writes shards of predictions, and returns the contents of their `meta_data.json`."""
    function = "shardmill.prediction.pipeline:predict_dataset"
    return dict(_run(function, config, config.engine, options))


def sweep(config: SweepConfig) -> dict[str, Any]:
    """Trains a run for each point of the grid, and returns the contents of `sweep.json`."""
    return dict(_run("shardmill.training.sweep:sweep", config, config.engine))


def export(config: ExportConfig) -> str:
    """Writes the model, and returns its folder."""
    engine = None
    if config.format == "saved_model":
        require_installed(("tensorflow", "tensorflow_text"), "train", "A SavedModel")
        engine = "tensorflow"
    if config.format == "onnx":
        require_installed(("tensorflow", "tf2onnx", "onnxruntime"), "onnx", "An ONNX export")
        engine = "tensorflow"
    return str(_run("shardmill.exporters.command:export", config, engine))


def serve(config: ServeConfig) -> None:
    """Logs the address once the model is ready. SIGTERM or Ctrl-C lets waiting requests finish."""
    require_installed(
        ("fastapi", "fastapi_offline", "uvicorn"),
        "http" if importlib.util.find_spec("jax") else "serve",
    )
    load_framework(config.engine)
    resolve("shardmill.serving.server:serve")(config)


def load_model(path: str | os.PathLike[str], **settings: Any) -> "Model":
    """Loads what `--model_dir` takes. `settings` are `serve`'s flags about the model."""
    kind = registry.with_task_options(LoadedModelConfig)
    known = sorted({setting.name for setting in kind.settings()} - {"model_dir"})
    if unknown := settings.keys() - known:
        raise ShardmillError(
            f"load_model has no {quoted_list(unknown)}. It has {', '.join(known)}."
        )
    config = kind(model_dir=os.fspath(path), **settings)
    load_framework(config.engine)
    from shardmill.prediction.loaded_model import LoadedModel
    from shardmill.serving.model import Model

    return Model(LoadedModel(config))


def _run(function: str, config: Config, engine: str | None, *others: Any) -> Any:
    engine = choose_engine(engine)
    if engine_in_use() not in (None, engine):
        require_engine(engine)
        return call_in_child(f"{__name__}:_run", function, config, engine, *others)
    load_framework(engine)
    return resolve(function)(config, *others)
