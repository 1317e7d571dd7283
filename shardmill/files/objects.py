"""The code that S3 and Cloud Storage share: listing, ranged reads, uploads and retries."""

import abc
import contextlib
import errno
import io
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import tenacity
from wcmatch import glob

from shardmill.files.base import FileStatus, Result, Storage

MAX_ATTEMPTS, FIRST_PAUSE_SECONDS = 10, 0.05
_IN_MEMORY_BYTES = 8 << 20
_MIN_READ_AHEAD, _MAX_READ_AHEAD = 16 << 10, 8 << 20
_RETRYABLE_STATUSES = (None, 408, 429, 500, 502, 503, 504)
_WILDCARD = re.compile(r"[*?[]")


class ListingPage(NamedTuple):
    """One page of a listing. A folder has no status. `token` requests the next page, if any."""

    entries: list[tuple[str, FileStatus | None]]
    token: str | None


class RequestFailure(NamedTuple):
    """A failed request. Its HTTP `status` is None if no complete response arrived."""

    status: int | None
    cause: str


class ObjectStore(Storage):
    """The base of the object stores. Subclasses make single requests, and this class retries."""

    threads = 32

    def status(self, path: str) -> FileStatus | None:
        try:
            return self._request(self._head, path) if _split(path)[1] else None
        except FileNotFoundError:
            return None

    def is_folder(self, path: str) -> bool:
        return any(self._listing(f"{path}/", deep=False))

    def names_in(self, folder: str) -> list[str]:
        names = (path[len(folder) + 1 :] for path, _ in self._listing(f"{folder}/", deep=False))
        return list({name.rstrip("/") for name in names} - {""})

    def walk(self, folder: str) -> Iterator[tuple[str, FileStatus]]:
        return self._files(f"{folder}/")

    def matches(self, pattern: str) -> Iterator[tuple[str, FileStatus]]:
        if status := self.status(pattern):
            yield pattern, status
            return
        fixed = _WILDCARD.split(pattern)[0] if _WILDCARD.search(pattern) else f"{pattern}/"
        if fixed.count("/") < 3:
            raise OSError(errno.EINVAL, "A bucket's name cannot have a wildcard", pattern)
        root = fixed.rfind("/") + 1
        fits = _matcher(pattern[root:].strip("/"))
        for path, status in self._files(fixed):
            if fits(path[root:]):
                yield path, status

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, io.BufferedReader(_RangedReader(self, path)))

    def read(self, path: str, start: int = 0, count: int | None = None) -> bytes:
        return b"" if count == 0 else self._request(self._get, path, start, count)

    @contextlib.contextmanager
    def publishing(self, path: str, scratch: str) -> Iterator[BinaryIO]:
        """Buffers the bytes locally, then uploads them. A failed upload leaves no object."""

        def upload(bucket: str, key: str) -> None:
            size = spool.seek(0, io.SEEK_END)
            spool.seek(0)
            self._put(bucket, key, cast(BinaryIO, spool), size)

        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
            yield cast(BinaryIO, spool)
            self._request(upload, path)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._request(self._delete, path)

    def remove_folder(self, folder: str) -> None:
        for _ in self.map(self.remove, [path for path, _ in self.walk(folder)]):
            pass

    def _files(self, prefix: str) -> Iterator[tuple[str, FileStatus]]:
        listed = self._listing(prefix, deep=True)
        return ((path, status) for path, status in listed if status and not path.endswith("/"))

    def _listing(self, prefix: str, deep: bool) -> Iterator[tuple[str, FileStatus | None]]:
        root, token = "/".join(prefix.split("/")[:3]), None
        while True:
            try:
                entries, token = self._request(self._list, prefix, deep, token)
            except FileNotFoundError:
                raise OSError(errno.ENXIO, "There is no such bucket", root) from None
            yield from ((f"{root}/{key}", status) for key, status in entries)
            if not token:
                return

    def _request(self, request: Callable[..., Result], path: str, *more: Any) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_retryable),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
            # The pause doubles with each attempt, and is multiplied by a random 0.5 to 1.5.
            wait=tenacity.wait_exponential(FIRST_PAUSE_SECONDS / 2)
            + tenacity.wait_random_exponential(FIRST_PAUSE_SECONDS),
            reraise=True,
        )
        try:
            return retrying(request, *_split(path), *more)
        except Exception as error:
            if not (failure := self._failure_of(error)):
                raise
            if failure.status == 404:
                raise FileNotFoundError(errno.ENOENT, "No such object", path) from error
            cause = failure.cause.strip().partition("\n")[0].rstrip(".")
            after = f", {MAX_ATTEMPTS} times over" * self._is_retryable(error)
            raise OSError(errno.EIO, f"{cause}{after}", path) from error

    def _is_retryable(self, error: BaseException) -> bool:
        failure = self._failure_of(error) if isinstance(error, Exception) else None
        return failure is not None and failure.status in _RETRYABLE_STATUSES

    @abc.abstractmethod
    def _head(self, bucket: str, key: str) -> FileStatus: ...

    @abc.abstractmethod
    def _list(self, bucket: str, prefix: str, deep: bool, token: str | None) -> ListingPage: ...

    @abc.abstractmethod
    def _get(self, bucket: str, key: str, start: int, count: int | None) -> bytes: ...

    @abc.abstractmethod
    def _put(self, bucket: str, key: str, data: BinaryIO, size: int) -> None: ...

    @abc.abstractmethod
    def _delete(self, bucket: str, key: str) -> None: ...

    @abc.abstractmethod
    def _failure_of(self, error: Exception) -> RequestFailure | None:
        """Translates an error of the store's client, or returns None for any other error."""


def _split(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Returns a function that matches a path or one of its folders, as `glob` does on a disk.

    `**` is any number of folders, wildcards skip hidden names, and a backslash is not an escape.
    """
    patterns = [pattern, f"{pattern}/**" if pattern else "**"]
    escaped = [one.replace("\\", "\\\\").replace("[^", "[\\^") for one in patterns]
    return glob.compile(escaped, flags=glob.GLOBSTAR | glob.FORCEUNIX).match


class _RangedReader(io.RawIOBase):
    """Reads an object with range requests. The read-ahead grows while reading is sequential."""

    def __init__(self, store: ObjectStore, path: str) -> None:
        self._store, self.name = store, path
        self._at, self._start, self._buffer, self._ended = 0, -1, b"", False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            if not (status := self._store.status(self.name)):
                raise FileNotFoundError(errno.ENOENT, "No such object", self.name)
            offset += status.size
        self._at = offset + self._at * (whence == io.SEEK_CUR)
        return self._at

    def readinto(self, target: Any) -> int:
        end = self._start + len(self._buffer)
        if not (self._start <= self._at < end or (self._at == end and self._ended)):
            ahead = min(2 * len(self._buffer), _MAX_READ_AHEAD) if self._at == end else 0
            count = max(len(target) + _MIN_READ_AHEAD, ahead)
            self._start, self._buffer = self._at, self._store.read(self.name, self._at, count)
            self._ended = len(self._buffer) < count
        part = memoryview(self._buffer)[self._at - self._start :][: len(target)]
        target[: len(part)] = part
        self._at += len(part)
        return len(part)
