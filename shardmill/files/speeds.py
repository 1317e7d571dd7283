"""Measures how fast files can be read and written from here, and leaves nothing behind."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from shardmill.files.access import is_remote, publishing, read_ranges, size, storage_of
from shardmill.files.direct_writing import writing_directly
from shardmill.files.inputs import InputFile
from shardmill.files.streams import MAX_READ_BYTES

_BLOCK_BYTES, _ROUNDS = 1 << 20, 3


class _Abandoned(Exception):
    """Ends an upload before it becomes an object."""


def seconds_a_request(folder: str) -> float:
    return _median_seconds(lambda: size(f"{folder}/absent"), 1)


def seconds_to_read_a_byte(file: InputFile, threads: int) -> float:
    """Returns what each of some `threads` takes while they all read."""
    count = min(file.size, MAX_READ_BYTES)
    return _median_seconds(lambda: list(read_ranges([(file.path, 0, count)])), threads) / count


def seconds_to_write_a_byte(folder: str, threads: int) -> float:
    """Does the same with uploads that are never finished, or with files that have no name."""
    count, block = storage_of(folder).part_bytes, os.urandom(_BLOCK_BYTES)
    write = _upload if is_remote(folder) else _write_to_disk
    return _median_seconds(lambda: write(folder, [block] * (count // len(block))), threads) / count


def _upload(folder: str, blocks: list[bytes]) -> None:
    with contextlib.suppress(_Abandoned), publishing(f"{folder}/absent", replace=False) as stream:
        for block in [*blocks, b"\0"]:  # A part goes up once a byte follows it.
            stream.write(block)
        raise _Abandoned


def _write_to_disk(folder: str, blocks: list[bytes]) -> None:
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    with tempfile.TemporaryFile("wb", dir=folder) as file:
        with writing_directly(file) as stream:
            for block in blocks:
                stream.write(block)
        file.flush()
        os.fsync(file.fileno())


def _median_seconds(work: Callable[[], object], threads: int) -> float:
    def timed(_: int) -> float:
        started = time.monotonic()
        work()
        return time.monotonic() - started

    with ThreadPoolExecutor(threads) as pool:
        return statistics.median(pool.map(timed, range(_ROUNDS * threads)))
