"""Reads `--unlabelled_file` as `predict` would, with the task's own predictor."""

import logging
from collections.abc import Iterator

import numpy as np

from shardmill import files
from shardmill.config.distillation import DistillConfig
from shardmill.config.inference import RawPredictionConfig
from shardmill.errors import ShardmillError, counted
from shardmill.tasks import registry
from shardmill.tokenization.base import Tokenizer
from shardmill.training.inference import ModelRunner
from shardmill.training.task_model import Outputs, TaskModel

_log = logging.getLogger(__name__)


class UnlabelledText:
    def __init__(
        self, config: DistillConfig, model: TaskModel, runner: ModelRunner, tokenizer: Tokenizer
    ) -> None:
        kind = registry.task_named(model.spec.task).predictor_class()
        if not kind.reads_unlabelled_text:
            raise ShardmillError(
                f"--unlabelled_file is for classifiers, taggers and embeddings, but the dataset is "
                f"for {model.spec.task}. Leave it out."
            )
        self._predictor = kind(model, runner, tokenizer, model.spec.max_seq_length)
        reading = {name: getattr(config, name) for name in ("text_columns", "has_header")}
        options = registry.with_task_options(RawPredictionConfig)(
            model_dir=config.teacher, **reading
        )
        inputs = files.describe(files.match(config.unlabelled_file or ()), config.encoding)
        self._sources = [self._predictor.open_file(file, options) for file in inputs]
        self._markers = tokenizer.cls_id, tokenizer.sep_id, tokenizer.pad_id
        self._reported = False

    def batches(self, size: int) -> Iterator[Outputs]:
        """The first reading of the files warns of the lines that are left out."""
        for source in self._sources:
            used, empty, lost, first = 0, 0, 0, ""
            for examples, dropped in self._predictor.unlabelled_examples(source):
                if dropped and not lost:
                    first = f"line {dropped[0].line} ({dropped[0].reason})"
                lost += len(dropped)
                for start in range(0, len(examples), size):
                    batch = examples.batch(start, min(start + size, len(examples))).columns
                    has_text = ~np.isin(batch["input_ids"], self._markers).all(axis=1)
                    used, empty = used + has_text.sum(), empty + int((~has_text).sum())
                    if has_text.any():
                        yield {name: rows[has_text] for name, rows in batch.items()}
            if not used:
                raise ShardmillError(
                    f"{source.file.path} has no text that can be read. Check --text_columns, or "
                    "take it out of --unlabelled_file."
                )
            if lost and not self._reported:
                _log.warning(
                    f"{source.file.name}: {counted(lost, 'row')} cannot be used. The first is "
                    f"{first}."
                )
            if empty and not self._reported:
                _log.warning(f"{source.file.name}: left out {counted(empty, 'empty text')}.")
        self._reported = True
