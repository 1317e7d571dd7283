"""Measures how fast files can be read and written from here, and leaves nothing behind."""

import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from shardmill.files.access import read_ranges, size, storage_of
from shardmill.files.inputs import InputFile
from shardmill.files.streams import MAX_READ_BYTES

_BLOCK_BYTES, _ROUNDS = 1 << 20, 3


def seconds_a_request(folder: str) -> float:
    return _median_seconds(lambda: size(f"{folder}/absent"), 1)


def seconds_to_read_a_byte(file: InputFile, threads: int) -> float:
    """Returns what each of some `threads` takes while they all read."""
    count = min(file.size, MAX_READ_BYTES)
    return _median_seconds(lambda: list(read_ranges([(file.path, 0, count)])), threads) / count


def seconds_to_write_a_byte(folder: str, threads: int) -> float:
    """Does the same with bytes that never become a file."""
    storage = storage_of(folder)
    data = os.urandom(_BLOCK_BYTES) * (storage.part_bytes // _BLOCK_BYTES)
    return _median_seconds(lambda: storage.try_writing(folder, data), threads) / len(data)


def _median_seconds(work: Callable[[], object], threads: int) -> float:
    def timed(_: int) -> float:
        started = time.monotonic()
        work()
        return time.monotonic() - started

    with ThreadPoolExecutor(threads) as pool:
        return statistics.median(pool.map(timed, range(_ROUNDS * threads)))
