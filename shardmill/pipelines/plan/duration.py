"""How long a build takes, given its stages, its workers and the speed of its storage."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from shardmill import files
from shardmill.cores import usable_cores
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.pipelines.plan.costs import StageCost

_START_SECONDS = 3
_SHARED_MACHINE = 1.1  # Workers slow each other down, through the caches and the memory.
_MAX_THREADS, _CROWDED, _LEAST_MEASURED_BYTES = 4, 1.2, 500e6
_USUAL_REQUEST_SECONDS, _READ_SHARE = 0.03, 0.5  # A store sends about twice as fast as it takes.
_HEAPS_EXPONENT, _LEAST_NEW_WORDS = -0.4, 0.2

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ByteCost:
    """The seconds that a byte takes one worker `alone`, and all of them `together`."""

    alone: float = 0
    together: float = 0

    @classmethod
    def measured(
        cls, seconds_each: Callable[[Any, int], float], place: object, workers: int
    ) -> Self:
        alone, threads = seconds_each(place, 1), min(workers, _MAX_THREADS)
        shared = seconds_each(place, threads) if threads > 1 else alone
        # If the threads hardly slow each other down, the limit of the disk or network is unknown.
        return cls(alone, shared / threads * (shared > _CROWDED * alone))


_FREE, _USUAL_IN_A_STORE = ByteCost(), ByteCost(1e-8)


@dataclasses.dataclass(frozen=True)
class StorageCosts:
    """The costs of the input's bytes, of those in the output folder, and of a request."""

    input: ByteCost
    read: ByteCost
    write: ByteCost
    request: float

    @classmethod
    def of(
        cls, inputs: Sequence[files.InputFile], output: str, workers: int, written: float
    ) -> Self:
        """Measures them for a large job that could run here. Otherwise they are a cloud's usual."""
        file = max(inputs, key=lambda file: file.size * files.is_remote(file.path))
        from_store, to_store = files.is_remote(file.path), files.is_remote(output)
        read, write = _USUAL_IN_A_STORE, _USUAL_IN_A_STORE if to_store else _FREE
        request = _USUAL_REQUEST_SECONDS * to_store
        if workers <= usable_cores() and written >= _LEAST_MEASURED_BYTES:
            with _falling_back():
                write = ByteCost.measured(files.seconds_to_write_a_byte, output, workers)
                if to_store:
                    read = ByteCost(write.alone * _READ_SHARE)
                    request = files.seconds_a_request(output)
            if from_store and file.size >= files.MAX_READ_BYTES:
                with _falling_back():
                    read = ByteCost.measured(files.seconds_to_read_a_byte, file, workers)
        # From a disk, the system reads ahead, and it often has the working files in memory.
        return cls(read if from_store else _FREE, read if to_store else _FREE, write, request)


@contextlib.contextmanager
def _falling_back() -> Iterator[None]:
    try:
        with explaining_os_errors():
            yield
    except ShardmillError as error:
        _log.warning("The storage could not be timed, so the time is less sure. %s", error)


def seconds_for(
    stages: Sequence[StageCost], cpu_seconds: Sequence[float], workers: int, storage: StorageCosts
) -> float:
    """A stage ends with its last unit, so it takes a whole number of turns."""
    seconds, done_ahead, read = float(_START_SECONDS), 0.0, storage.input
    for stage, cpu in zip(stages, cpu_seconds, strict=True):
        units = max(1, math.ceil(stage.units))
        cpu *= _SHARED_MACHINE if min(units, workers) > 1 else 1
        work = cpu + stage.bytes_read * read.alone + stage.bytes_written * storage.write.alone
        work += (units * (stage.files + 1) + stage.reads * stage.reads_in_turn) * storage.request
        work, done_ahead = max(0, work - done_ahead), max(0, done_ahead - work)
        busy = work / units * math.ceil(units / workers)
        moving = stage.bytes_read * read.together + stage.bytes_written * storage.write.together
        # A thread writes to a disk while its worker goes on. For a store, the worker waits.
        seconds += max(busy, moving + cpu / workers * bool(storage.request))
        done_ahead += stage.is_piped * (workers - 1) * busy
        read = storage.read if stage.bytes_written and stage.replaces_input else read
    return seconds


def cpu_seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def share_left_in_a_long_text(
    read: Callable[[Any], object], timed: Sequence[tuple[Any, float]], factor: float
) -> float:
    """Returns how much of the time that some units took is left in a text `factor` times as long.

    What a second reading saves went into words that the cache lacked. A longer text has fewer.
    """
    again = sum(cpu_seconds_of(read, unit) for unit, _ in timed)
    saved = max(0, 1 - again / max(1e-9, sum(seconds for _, seconds in timed)))
    return 1 - saved * (1 - max(_LEAST_NEW_WORDS, math.pow(factor, _HEAPS_EXPONENT)))
