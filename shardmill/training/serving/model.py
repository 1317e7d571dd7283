"""`load_model`: a trained model in this process."""

import json
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.config.serving import LoadedModelConfig
from shardmill.errors import MachineError, ShardmillError, explaining_os_errors, listing
from shardmill.training.devices import choose_devices
from shardmill.training.failures import NOT_FINITE, explaining_failures
from shardmill.training.inference import TO_SAVE_MEMORY, Inference
from shardmill.training.models import raw_length, trained_model
from shardmill.training.predicting.asking import Asker
from shardmill.training.serving.instances import BadInstance, Instance, read_instances
from shardmill.training.serving.replies import predictions_for
from shardmill.training.weights.sources import open_source
from shardmill.training.weights.vocabularies import tokenizer_of

Prediction = dict[str, Any]


class Predictor:
    """Threads may share one. They take turns."""

    @explaining_os_errors()
    def __init__(self, config: LoadedModelConfig) -> None:
        devices, source = choose_devices(config), open_source(config.model_dir, config.model_config)
        self._task = task = trained_model(source, None, devices, config)
        self.spec, self._turn = task.spec, threading.Lock()
        inference = Inference(task, devices, config.eval_batch_size, compute=task.raw_outputs)
        length = raw_length(config.max_seq_length, task.spec)
        self._asker = Asker(tokenizer_of(source), inference, length)

    def answer(self, instances: Sequence[Instance]) -> list[Prediction]:
        if not instances:
            return []
        with self._turn, explaining_failures([], TO_SAVE_MEMORY):
            return list(predictions_for(self._asker, self._task, instances))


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

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @property
    def task(self) -> str:
        return self._predictor.spec.task

    def predict(self, instances: Sequence[Mapping[str, Any] | str]) -> list[Prediction]:
        """Returns a prediction for each instance, as `serve` does."""
        checked = read_instances(instances, self._predictor.spec)
        return require_answered(self._predictor.answer(checked))


def load_model(path: str | os.PathLike[str], **settings: Any) -> Model:
    """Loads what `--model_dir` takes. `settings` are `serve`'s flags about the model."""
    known = sorted({setting.name for setting in LoadedModelConfig.settings()} - {"model_dir"})
    if unknown := settings.keys() - known:
        raise ShardmillError(f"load_model has no {listing(unknown)}. It has {', '.join(known)}.")
    return Model(Predictor(LoadedModelConfig(model_dir=os.fspath(path), **settings)))
