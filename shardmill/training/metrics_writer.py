"""Writes a run's numbers to `metrics.jsonl` and to TensorBoard."""

import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from shardmill import files
from shardmill.training.run_folder import METRICS, TENSORBOARD, RunFolder

_UPLOAD_SECONDS = 60


class MetricsWriter:
    """An object cannot be appended to. For a run in a store, local files are uploaded whole."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._uploaded = folder, time.monotonic()
        self._copy = None
        if files.is_remote(folder.root):
            self._copy = tempfile.TemporaryDirectory(prefix="shardmill-")
            if files.size(folder.path(METRICS)):
                earlier = files.read_bytes(folder.path(METRICS))
                files.publish(files.join(self._copy.name, METRICS), earlier)
        self._root = self._copy.name if self._copy else folder.root
        self._events = tf.summary.create_file_writer(files.join(self._root, TENSORBOARD))

    def write(self, step: int, train: Mapping[str, float], dev: Mapping[str, Any] | None) -> None:
        train = {name: value for name, value in train.items() if math.isfinite(value)}
        line = {"step": step, "loss": train["loss"], **train, **({"eval": dev} if dev else {})}
        with open(os.path.join(self._root, METRICS), "a") as metrics:
            metrics.write(json.dumps(line) + "\n")
        with self._events.as_default(step):
            for group, values in (("train", train), ("eval", dev or {})):
                for name, value in values.items():
                    tf.summary.scalar(f"{group}/{name}", value)
        self._events.flush()
        if time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
            self.secure()

    def secure(self) -> None:
        """Sees to it that all lines so far would outlive this machine."""
        for name in files.sizes_under(self._root) if self._copy else ():
            with (
                files.open_file(files.join(self._root, name)) as source,
                files.publishing(self._folder.path(name)) as target,
            ):
                shutil.copyfileobj(source, target)
        self._uploaded = time.monotonic()

    def close(self) -> None:
        self._events.close()
        if self._copy:
            with self._copy:
                self.secure()
