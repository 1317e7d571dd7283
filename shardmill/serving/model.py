"""`load_model`: a trained model in this process."""

import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.config.serving import LoadedModelConfig
from shardmill.errors import MachineError, explaining_os_errors
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.vocabularies import tokenizer_of
from shardmill.prediction.instances import BadInstance
from shardmill.prediction.predictor import Prediction
from shardmill.tasks import registry
from shardmill.training.engines import start_engine
from shardmill.training.engines.base import NOT_FINITE
from shardmill.training.inference import TO_SAVE_MEMORY, ModelRunner
from shardmill.training.model_loading import raw_length, trained_model


class LoadedModel:
    """A model that answers instances. Threads may share one, and then take turns."""

    @explaining_os_errors()
    def __init__(self, config: LoadedModelConfig) -> None:
        self._engine = engine = start_engine(config)
        checkpoint = open_checkpoint(config.model_dir, config.model_config)
        model = trained_model(checkpoint, None, engine, config)
        runner = ModelRunner(model, engine, config.eval_batch_size, compute=model.raw_outputs)
        length = raw_length(config.max_seq_length, model.spec)
        kind = registry.task_named(model.spec.task).predictor_class()
        self.predictor = kind(model, runner, tokenizer_of(checkpoint), length)
        self.task, self._turn = model.spec.task, threading.Lock()

    def answer(self, instances: Sequence[Any]) -> list[Prediction]:
        """Takes what the predictor's `read_instances` returned."""
        if not instances:
            return []
        with self._turn, self._engine.explaining_failures(TO_SAVE_MEMORY):
            return list(self.predictor.predict(instances))


def require_answered(predictions: list[Prediction]) -> list[Prediction]:
    for number, prediction in enumerate(predictions):
        if "error" in prediction:
            raise BadInstance(number, prediction["error"])
    try:
        json.dumps(predictions, allow_nan=False)
    except ValueError:
        raise MachineError(NOT_FINITE) from None
    return predictions


class Model:
    """What `load_model` returns."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded = loaded

    @property
    def task(self) -> str:
        return self._loaded.task

    def predict(self, instances: Sequence[Mapping[str, Any] | str]) -> list[Prediction]:
        """Returns a prediction for each instance, as `serve` does."""
        checked = self._loaded.predictor.read_instances(instances)
        return require_answered(self._loaded.answer(checked))
