"""Writes a run's numbers to `metrics.jsonl` and to TensorBoard."""

import json
import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from shardmill import files
from shardmill.training.running.folder import METRICS, TENSORBOARD, RunFolder


class Journal:
    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.path(METRICS)
        self._events = tf.summary.create_file_writer(folder.path(TENSORBOARD))

    def write(self, step: int, train: Mapping[str, float], dev: Mapping[str, Any] | None) -> None:
        train = {name: value for name, value in train.items() if math.isfinite(value)}
        line = {"step": step, "loss": train["loss"], **train, **({"eval": dev} if dev else {})}
        files.append(self._path, json.dumps(line).encode() + b"\n")
        with self._events.as_default(step):
            for group, values in (("train", train), ("eval", dev or {})):
                for name, value in values.items():
                    tf.summary.scalar(f"{group}/{name}", value)
        self._events.flush()

    def close(self) -> None:
        self._events.close()
