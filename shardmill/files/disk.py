"""The storage backend for local and mounted folders."""

import contextlib
import glob
import io
import itertools
import operator
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from shardmill.cores import usable_cores
from shardmill.files.base import FileStatus, Storage, changed_error
from shardmill.files.direct_writing import writing_directly

ATTEMPT = re.compile(r"\.[0-9a-f]{32}\.attempt")


class Disk(Storage):
    def status(self, path: str) -> FileStatus | None:
        try:
            return _status_in(os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def names_in(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except FileNotFoundError:
            return []

    def walk(self, folder: str) -> Iterator[tuple[str, FileStatus]]:
        for parent, _, names in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if status := self.status(path):
                    yield path, status

    def matches(self, pattern: str) -> Iterator[tuple[str, FileStatus | None]]:
        """A link comes without a status."""
        hits = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        for hit in map(os.path.abspath, hits):
            if status := _status_unless_link(hit):
                yield hit, status
            else:
                paths = _visible_files_under(hit) if os.path.isdir(hit) else [hit]
                yield from ((path, _status_unless_link(path)) for path in paths)

    def open(self, path: str, expected: int = 0, status: FileStatus | None = None) -> BinaryIO:
        stream = open(path, "rb", io.DEFAULT_BUFFER_SIZE)  # noqa: SIM115
        if status and _status_in(os.fstat(stream.fileno())) not in (status, None):
            stream.close()
            raise changed_error(path)
        return stream

    def read(self, path: str, start: int = 0, count: int | None = None) -> bytes:
        with open(path, "rb") as stream:
            if start:
                stream.seek(start)
            return stream.read(count)

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        """Reads byte ranges. Consecutive ones share an open file, since opening costs the most."""
        for path, same_file in itertools.groupby(ranges, operator.itemgetter(0)):
            with open(path, "rb", buffering=0) as stream:
                yield from (
                    os.pread(stream.fileno(), count, start) for _, start, count in same_file
                )

    @contextlib.contextmanager
    def publishing(self, path: str, scratch: str, replace: bool = True) -> Iterator[BinaryIO]:
        """Writes to a uniquely named file in `scratch`, and renames it to `path` at the end."""
        attempt = _attempt_at(path, scratch)
        try:
            with open(attempt, "wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(attempt, path)
        except BaseException as error:
            if isinstance(error, OSError) and error.filename in (None, attempt):
                error.filename = path
            self.remove([attempt])
            raise

    def try_writing(self, folder: str, data: bytes) -> None:
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        with tempfile.TemporaryFile("wb", dir=folder) as file:
            with writing_directly(file) as stream:
                stream.write(data)
            file.flush()
            os.fsync(file.fileno())

    def copy(self, source: str, path: str, size: int, scratch: str) -> None:
        if not self.link(source, path, scratch):
            with open(source, "rb") as stream, self.publishing(path, scratch) as target:
                shutil.copyfileobj(stream, target)

    def link(self, source: str, path: str, scratch: str) -> bool:
        attempt = _attempt_at(path, scratch)
        try:
            os.link(os.path.realpath(source), attempt)
        except OSError:
            return False
        os.replace(attempt, path)
        self.remove([attempt])  # The rename does nothing if both names link to the same file.
        return True

    def remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def remove_folder(self, folder: str) -> None:
        """Threads share the files, since freeing their space is the longest step after a build."""
        walked = () if os.path.islink(folder) else os.walk(folder)
        paths = [os.path.join(root, name) for root, _, names in walked for name in names]
        with ThreadPoolExecutor(threads := usable_cores()) as pool:
            pool.map(self.remove, (paths[n::threads] for n in range(min(threads, len(paths)))))
        shutil.rmtree(folder, ignore_errors=True)


def _status_in(found: os.stat_result) -> FileStatus | None:
    return FileStatus(found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None


def _status_unless_link(path: str) -> FileStatus | None:
    try:
        return _status_in(os.lstat(path))
    except OSError:
        return None


def _visible_files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = (name for name in folders if name[0] != ".")
        prefix = os.path.join(parent, "")
        yield from (prefix + name for name in names if name[0] != ".")


def _attempt_at(path: str, scratch: str) -> str:
    for needed in itertools.filterfalse(os.path.isdir, (os.path.dirname(path), scratch)):
        os.makedirs(needed, exist_ok=True)
    return os.path.join(scratch, f".{uuid.uuid4().hex}.attempt")
