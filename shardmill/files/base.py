"""What a place that keeps files must be able to do."""

import abc
import concurrent.futures
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Status(NamedTuple):
    """A disk tells a file's versions apart by their time, and a store by their `etag`."""

    size: int
    modified_ns: int = 0
    etag: str = ""


class Storage(abc.ABC):
    """Paths are whole: absolute, or URLs. Errors are `OSError`s."""

    threads = 1
    """How many requests are worth making at once."""

    @abc.abstractmethod
    def status(self, path: str) -> Status | None:
        """Returns None unless there is a file."""

    @abc.abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abc.abstractmethod
    def names_in(self, folder: str) -> list[str]:
        """Returns the names of the files and folders in a folder, which may be missing."""

    @abc.abstractmethod
    def walk(self, folder: str) -> Iterator[tuple[str, Status]]:
        """Yields the files beneath a folder, at any depth."""

    @abc.abstractmethod
    def matches(self, pattern: str) -> Iterator[tuple[str, Status | None]]:
        """Yields the files that a glob matches or whose folder it matches, but no hidden ones."""

    @abc.abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A missing file may be noticed only at the first read."""

    @abc.abstractmethod
    def read(self, path: str, start: int = 0, count: int | None = None) -> bytes:
        """Returns `count` bytes, or fewer at the file's end."""

    @abc.abstractmethod
    def publishing(self, path: str, scratch: str) -> contextlib.AbstractContextManager[BinaryIO]:
        """Gives a stream whose bytes appear at `path` all at once, or not at all."""

    @abc.abstractmethod
    def remove(self, path: str) -> None:
        """Removes a file, if it is there."""

    @abc.abstractmethod
    def remove_folder(self, folder: str) -> None: ...

    def read_pieces(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        """Does `read` for each path, start and count."""
        return self.map(lambda wanted: self.read(*wanted), ranges)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Calls a function that makes requests for each item, and yields the results in order."""
        if self.threads == 1 or len(items) < 2:
            yield from map(function, items)
            return
        with concurrent.futures.ThreadPoolExecutor(self.threads) as pool:
            for first in range(0, len(items), step := 32 * self.threads):
                yield from pool.map(function, items[first : first + step])
