"""`load_model`: a trained model in this process."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from shardmill.errors import MachineError
from shardmill.prediction.instances import BadInstance, as_list, finished
from shardmill.prediction.loaded_model import LoadedModel
from shardmill.prediction.predictor import Prediction
from shardmill.training.engines.base import NOT_FINITE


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

    def predict(self, instances: Iterable[Mapping[str, Any] | str]) -> list[Prediction]:
        """Returns a prediction for each instance, as `serve` does.

        The instances may be any iterable, a NumPy array, or a pandas column or data frame.
        """
        checked = self._loaded.predictor.read_instances(given := as_list(instances))
        return list(map(finished, given, require_answered(self._loaded.answer(checked))))
