"""A checkpoint is one safetensors file: every variable, with the run's progress as metadata."""

import dataclasses
import json
import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.metadata import metadata_of
from shardmill.training.loss_monitor import LossMonitor

_KEPT, _MONITOR_KEY = 2, "watch"
_NAME = re.compile(r"step-\d{10}\.safetensors")

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class TrainerState:
    """`unlogged` has the sums of the losses of the last `unlogged_steps` updates.

    `best` has the scores of the model that is kept, and `stale` counts the evaluations since.
    `pending` is the last update's report, until that update has been evaluated and logged.
    """

    step: int = 0
    rate: float = 0.0
    best: dict[str, Any] | None = None
    stale: int = 0
    pending: dict[str, float] | None = None
    unlogged: dict[str, float] = dataclasses.field(default_factory=dict)
    unlogged_steps: int = 0
    loss_monitor: LossMonitor = dataclasses.field(default_factory=LossMonitor)


@dataclasses.dataclass(frozen=True)
class CheckpointManager:
    folder: str

    def paths(self) -> list[str]:
        names = filter(_NAME.fullmatch, files.list_folder(self.folder))
        return [files.join(self.folder, name) for name in names]

    def save(self, progress: TrainerState, values: Mapping[str, NDArray[Any]]) -> None:
        fields = dataclasses.asdict(progress)
        fields[_MONITOR_KEY] = fields.pop("loss_monitor")
        metadata = {"progress": json.dumps(fields)}
        path = self._path(progress)
        files.publish(path, safetensors.numpy.save(values, metadata))
        paths = self.paths()
        kept = [other for other in paths if other <= path][-_KEPT:]
        files.remove(other for other in paths if other not in kept)

    def latest(self) -> TrainerState | None:
        """Returns the progress of the last checkpoint that is whole."""
        paths = self.paths()
        for path in reversed(paths):
            try:
                fields = json.loads(metadata_of(path)["progress"])
                monitor = LossMonitor(**fields.pop(_MONITOR_KEY))
                return TrainerState(**fields, loss_monitor=monitor)
            except (ValueError, KeyError, TypeError):
                _log.warning("%s is damaged, and is passed over.", path)
        if paths:
            raise ShardmillError(
                f"Every checkpoint in {self.folder} is damaged. Copy them again, or pass "
                "--overwrite to start afresh."
            )
        return None

    def restore(self, progress: TrainerState, variables: Mapping[str, Any]) -> None:
        with files.fetched([self._path(progress)]) as (path,):
            stored = safetensors.safe_open(path, "numpy")
            for name, variable in variables.items():
                variable.assign(stored.get_tensor(name).astype(np.float32))

    def _path(self, progress: TrainerState) -> str:
        return files.join(self.folder, f"step-{progress.step:010d}.safetensors")
