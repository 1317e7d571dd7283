"""A trained model with its predictor, which stays in memory."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill.config.inference import RawPredictionConfig
from shardmill.config.serving import LoadedModelConfig
from shardmill.errors import explaining_os_errors
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.vocabularies import tokenizer_of
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.tasks import registry
from shardmill.training.engines import start_engine
from shardmill.training.inference import TO_SAVE_MEMORY, ModelRunner
from shardmill.training.model_loading import raw_length, trained_model


class LoadedModel:
    """A model that answers instances. Threads may share one, and then take turns."""

    @explaining_os_errors()
    def __init__(self, config: LoadedModelConfig | RawPredictionConfig) -> None:
        self._engine = engine = start_engine(config)
        checkpoint = open_checkpoint(config.model_dir, config.model_config)
        model = trained_model(checkpoint, None, engine, config)
        runner = ModelRunner(model, engine, config.eval_batch_size, compute=model.raw_outputs)
        length = raw_length(config.max_seq_length, model.spec)
        kind = registry.task_named(model.spec.task).predictor_class()
        self.predictor = kind(model, runner, tokenizer_of(checkpoint), length)
        self.weight_files = checkpoint.paths
        self.task, self._turn = model.spec.task, threading.Lock()

    def answer(self, instances: Sequence[Any]) -> list[Prediction]:
        """Takes what the predictor's `read_instances` returned."""
        if not instances:
            return []
        with self.in_use() as predictor:
            return list(predictor.predict(instances))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[Predictor[Any, Any]]:
        with self._turn, self._engine.explaining_failures(TO_SAVE_MEMORY):
            yield self.predictor
