"""The interface that the storage backends implement."""

import abc
import concurrent.futures
import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, NamedTuple, TypeVar

from shardmill.errors import MachineError, ShardmillError

REQUESTER = "requester@"
"""Precedes the name of a bucket that charges whoever reads it."""

Item = TypeVar("Item")
Result = TypeVar("Result")


class FileStatus(NamedTuple):
    """What shows whether a file has changed: on a disk its mtime, and in a store its `etag`.

    `version` is for a conditional request. Unlike the `etag`, it may differ between equal uploads.
    """

    size: int
    modified_ns: int = 0
    etag: str = ""
    version: str = ""


def changed_error(path: str) -> MachineError:
    return MachineError(
        f"{path} changed during the job. Run the command again once it is complete."
    )


def read_only_error(path: str) -> ShardmillError:
    return ShardmillError(
        f"{path} is on Hugging Face, from which shardmill only reads. Write to a folder or a "
        "bucket, and upload that."
    )


class Storage(abc.ABC):
    """A storage backend. Paths must be absolute or URLs, and errors are raised as `OSError`."""

    threads = 1
    """How many requests are worth making at once."""
    part_bytes, deletes_at_once = 64 << 20, 1000
    """How much one request to an object store uploads or removes."""

    @abc.abstractmethod
    def status(self, path: str) -> FileStatus | None:
        """Returns a file's size and version, or None if `path` is not a file."""

    @abc.abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abc.abstractmethod
    def names_in(self, folder: str) -> list[str]:
        """Returns the names of the files and folders in a folder, which may be missing."""

    @abc.abstractmethod
    def walk(self, folder: str) -> Iterator[tuple[str, FileStatus]]:
        """Yields the files beneath a folder, at any depth."""

    @abc.abstractmethod
    def matches(self, pattern: str) -> Iterator[tuple[str, FileStatus | None]]:
        """Yields the files that match a glob or lie in a matching folder, except hidden ones."""

    @abc.abstractmethod
    def open(self, path: str, expected: int = 0, status: FileStatus | None = None) -> BinaryIO:
        """Opens a file to read about `expected` bytes in a row, if that is known.

        It is an error if the file is missing, or no longer has the `status`. That error may come
        only at the first read.
        """

    @abc.abstractmethod
    def read(self, path: str, start: int = 0, count: int | None = None) -> bytes:
        """Returns `count` bytes, or fewer at the file's end."""

    @abc.abstractmethod
    def publishing(
        self, path: str, scratch: str, replace: bool = True
    ) -> contextlib.AbstractContextManager[BinaryIO]:
        """Opens a stream whose bytes appear at `path` atomically, or not at all.

        Without `replace`, an object store raises `FileExistsError` if the path is taken.
        """

    @abc.abstractmethod
    def copy(self, source: str, path: str, size: int, scratch: str) -> None:
        """Atomically copies a file of `size` bytes, without reading it if that can be done."""

    @abc.abstractmethod
    def remove(self, paths: Sequence[str]) -> None:
        """Removes those of the files that are there."""

    @abc.abstractmethod
    def remove_folder(self, folder: str) -> None: ...

    def try_writing(self, folder: str, data: bytes) -> None:
        """Writes `part_bytes` of data in a way that leaves no file, so that it can be timed."""
        raise read_only_error(folder)

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        """Calls `read` for each (path, start, count), and yields the results in order."""
        return self.map(lambda wanted: self.read(*wanted), ranges)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Calls `function` on each item, in up to `threads` threads. Yields results in order."""
        if self.threads == 1 or len(items) < 2:
            yield from map(function, items)
            return
        context = contextvars.copy_context()  # It holds the caller's fence.

        def run(item: Item) -> Result:
            return context.copy().run(function, item)

        with concurrent.futures.ThreadPoolExecutor(self.threads) as pool:
            for first in range(0, len(items), step := 32 * self.threads):
                yield from pool.map(run, items[first : first + step])
