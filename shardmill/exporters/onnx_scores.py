"""Scores a model under ONNX Runtime, in float32 and in int8."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import onnxruntime
import tensorflow as tf

from shardmill.data.loader import ArrayBatch
from shardmill.dataset.reading import Dataset, Split
from shardmill.evaluation.scores import ANALYSIS
from shardmill.exporters.onnx import convert, quantized
from shardmill.training.engines.base import RunModel
from shardmill.training.inference import ModelRunner
from shardmill.training.task_model import Features, TaskModel

_BATCH_SIZE, _MAX_EXAMPLES = 8, 5000


def scores_by_precision(task: TaskModel, dataset: Dataset, split: Split) -> dict[str, Any]:
    """Scores need the losses too, so this converts the same weights with further outputs."""
    graphs: dict[str, Any] = {}
    found: dict[str, Any] = {"metric": task.best_metric(dataset).metric}
    for precision in ("float32", "int8"):
        runner = ModelRunner(task, _Runtime(task, precision, graphs), _BATCH_SIZE)
        found[precision] = runner.score(dataset, split, _MAX_EXAMPLES)
        found[precision].pop(ANALYSIS, None)  # It has samples of the user's text.
    return found


@dataclasses.dataclass(frozen=True)
class _Runtime:
    """Stands in for an engine. `graphs` holds the model in each precision, once it is converted."""

    task: TaskModel
    precision: str
    graphs: dict[str, Any]
    replicas: int = 1

    def trimmed_length(self, longest: int, length: int) -> int:
        return max(1, longest)

    def compile_model(
        self,
        compute: Callable[[Features], Features],
        weights: Sequence[Any],
        trimmed: Collection[str],
    ) -> RunModel:
        sessions: list[Any] = []

        def run(batch: ArrayBatch) -> ArrayBatch:
            if not self.graphs:
                specs = {
                    name: tf.TensorSpec(
                        (None, *((None,) if name in trimmed else rows.shape[1:])), rows.dtype, name
                    )
                    for name, rows in batch.items()
                }
                self.graphs["float32"] = convert(compute, specs, self.task)
                self.graphs["int8"] = quantized(self.graphs["float32"])
            if not sessions:
                stored = self.graphs.pop(self.precision).SerializeToString()
                sessions.append(
                    onnxruntime.InferenceSession(stored, providers=["CPUExecutionProvider"])
                )
            session = sessions[0]
            outputs = session.run(None, {one.name: batch[one.name] for one in session.get_inputs()})
            return {
                one.name: rows for one, rows in zip(session.get_outputs(), outputs, strict=True)
            }

        return run
