"""Writes a run's numbers to `metrics.jsonl` and to TensorBoard."""

import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto import event_pb2, types_pb2

from shardmill import files
from shardmill.readers.frames import framed
from shardmill.training.run_folder import METRICS, TENSORBOARD, RunFolder

_UPLOAD_SECONDS = 60


class _EventFile:
    """TensorBoard's own writer imports TensorFlow if it is installed, and starts a thread."""

    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self._path = os.path.join(folder, f"events.out.tfevents.{time.time_ns()}.shardmill")
        self._append(event_pb2.Event(wall_time=time.time(), file_version="brain.Event:2"))

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        event = event_pb2.Event(wall_time=time.time(), step=step)
        for tag, number in scalars.items():
            value = event.summary.value.add(tag=tag)
            value.metadata.plugin_data.plugin_name = "scalars"
            value.tensor.dtype = types_pb2.DT_FLOAT
            value.tensor.float_val.append(number)
        self._append(event)

    def _append(self, event: Any) -> None:
        with open(self._path, "ab") as stream:
            stream.write(framed(event.SerializeToString()))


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
        self._events = _EventFile(files.join(self._root, TENSORBOARD))

    def write(self, step: int, train: Mapping[str, float], dev: Mapping[str, Any] | None) -> None:
        train = {name: value for name, value in train.items() if math.isfinite(value)}
        line = {"step": step, "loss": train["loss"], **train, **({"eval": dev} if dev else {})}
        with open(os.path.join(self._root, METRICS), "a") as metrics:
            metrics.write(json.dumps(line) + "\n")
        groups = (("train", train), ("eval", dev or {}))
        self._events.write(step, {f"{g}/{n}": v for g, values in groups for n, v in values.items()})
        if time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Sees to it that all lines so far would outlive this machine."""
        for name in files.sizes_under(self._root) if self._copy else ():
            with (
                files.open_file(files.join(self._root, name)) as source,
                files.publishing(self._folder.path(name)) as target,
            ):
                shutil.copyfileobj(source, target)
        self._uploaded = time.monotonic()

    def close(self) -> None:
        if self._copy:
            with self._copy:
                self.flush()
