"""What a build's stages cost in time and in requests, given how much they have to do."""

import dataclasses
import math
import time
from collections.abc import Sequence

from shardmill import files

_START_SECONDS, _STORE_BYTES_A_SECOND = 3, 100e6
_REQUESTS_OF_A_JOB, _REQUESTS_OF_A_STAGE, _REQUESTS_OF_A_WORKER = 40, 8, 10
# The driver renews its lock and polls for progress. Each worker checks that the job is still open.
_DRIVER_REQUESTS_A_SECOND, _WORKER_REQUESTS_A_SECOND = 0.6, 0.13


@dataclasses.dataclass(frozen=True)
class StageCost:
    """The totals of one stage. `reads` counts requests, and each unit writes `files` files."""

    units: float
    reads: float = 0
    files: int = 0
    bytes_read: float = 0
    bytes_written: float = 0
    cpu_seconds: float = 0

    def requests(self, output_dir: str) -> float:
        """A unit also writes a receipt. Only its largest file may have to go up in parts."""
        upload = files.requests_to_upload(output_dir, self.bytes_written / max(1, self.units))
        return self.reads + self.units * (self.files + upload)


@dataclasses.dataclass(frozen=True)
class StageCosts:
    """A task's stages. The estimate adds what it measures to `read` and `write`."""

    before: Sequence[StageCost]
    read: StageCost
    between: Sequence[StageCost]
    write: StageCost


def seconds_to_move_a_byte(inputs: Sequence[files.InputFile]) -> float:
    """Times one large read of an input in a store, if there is one."""
    file = max(inputs, key=lambda file: file.size * files.is_remote(file.path))
    if not files.is_remote(file.path) or file.size < files.MAX_READ_BYTES:
        return 1 / _STORE_BYTES_A_SECOND
    started = time.monotonic()
    files.read_bytes(file.path, files.MAX_READ_BYTES)
    return (time.monotonic() - started) / files.MAX_READ_BYTES


def seconds_for(stages: Sequence[StageCost], workers: int, seconds_a_byte: float) -> float:
    """A stage ends with its last unit, so it takes a whole number of turns."""
    seconds = float(_START_SECONDS)
    for stage in (one for one in stages if one.units):
        moving = (stage.bytes_read + stage.bytes_written) * seconds_a_byte
        units = math.ceil(stage.units)
        seconds += (stage.cpu_seconds + moving) / units * math.ceil(units / workers)
    return seconds


def requests_for(
    stages: Sequence[StageCost], workers: int, seconds: float, output_dir: str
) -> float:
    working_files = sum(one.units * (one.files + 1) for one in stages[:-1]) + stages[-1].units
    return (
        _REQUESTS_OF_A_JOB
        + sum(_REQUESTS_OF_A_STAGE + stage.requests(output_dir) for stage in stages)
        + workers * (_REQUESTS_OF_A_WORKER + seconds * _WORKER_REQUESTS_A_SECOND)
        + seconds * _DRIVER_REQUESTS_A_SECOND
        + files.requests_to_remove(output_dir, working_files)
    )
