"""How much each of a build's stages has to do, and the requests that this takes."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence

from shardmill import files
from shardmill.dataset.folder import MANIFEST
from shardmill.files.fencing import TRUSTED_SECONDS

_REQUESTS_OF_A_JOB, _REQUESTS_OF_A_STAGE, _REQUESTS_OF_A_WORKER = 40, 8, 4
_REQUESTS_OF_A_SWAP = 40
# The driver renews its lock and polls for progress. Each worker checks that the job is still open.
_DRIVER_REQUESTS_A_SECOND, _WORKER_REQUESTS_A_SECOND = 0.6, 1 / TRUSTED_SECONDS


@dataclasses.dataclass(frozen=True)
class StageCost:
    """The totals of one stage. `reads` counts requests, and each unit writes `files` files.

    `cpu_seconds` is a function, since timing the work is worth it only in a dry run. If the stage
    `is_piped`, its idle workers start on the stages after it. If it `reads_in_turn`, a worker waits
    for each request. If it `replaces_input`, the later stages read what it wrote.
    """

    units: float
    reads: float = 0
    files: int = 0
    bytes_read: float = 0
    bytes_written: float = 0
    cpu_seconds: Callable[[], float] | None = None
    is_piped: bool = False
    reads_in_turn: bool = False
    replaces_input: bool = True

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


def with_copies(stages: Sequence[StageCost], workers: int, output_dir: str) -> list[StageCost]:
    """Adds the copies, which on a disk are links, of what was read behind a piped stage."""
    *earlier, write = stages
    if earlier and earlier[0].is_piped and files.is_remote(output_dir):
        first_pass, share = stages[2], 1 - 1 / workers  # The scan comes between them.
        units, size = share * first_pass.units, share * first_pass.bytes_written
        reads = units * (first_pass.files + 1) + size / files.MAX_READ_BYTES
        earlier.append(StageCost(units, reads, first_pass.files, size, size, replaces_input=False))
    return [*earlier, write]


def requests_to_swap(write: StageCost, output_dir: str) -> float:
    """Returns what it takes to replace the finished dataset in a folder, if there is one."""
    with contextlib.suppress(OSError):
        if files.size(files.join(output_dir, MANIFEST)) is not None:
            count = write.units * write.files
            return _REQUESTS_OF_A_SWAP + count + 2 * files.requests_to_remove(output_dir, count)
    return 0


def requests_for(
    stages: Sequence[StageCost], workers: int, seconds: float, output_dir: str
) -> float:
    working_files = sum(one.units * (one.files + 1) for one in stages[:-1]) + stages[-1].units
    workers = min(workers, math.ceil(max(stage.units for stage in stages)))  # The others are idle.
    return (
        _REQUESTS_OF_A_JOB
        + sum(_REQUESTS_OF_A_STAGE + stage.requests(output_dir) for stage in stages)
        + workers * (_REQUESTS_OF_A_WORKER + seconds * _WORKER_REQUESTS_A_SECOND)
        + seconds * _DRIVER_REQUESTS_A_SECOND
        + files.requests_to_remove(output_dir, working_files)
        + requests_to_swap(stages[-1], output_dir)
    )
