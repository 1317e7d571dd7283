"""The code that S3 and Cloud Storage share: listing, ranged reads, uploads and retries."""

import abc
import contextlib
import errno
import functools
import io
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple, Self, cast

import tenacity
from wcmatch import glob

from shardmill.files.base import REQUESTER, FileStatus, Result, Storage, changed_error
from shardmill.files.streams import PartWriter, RangedReader, Upload

RETRY_SECONDS, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 600.0, 0.05, 20.0
ABSENT = "0"
"""The version of an object that does not exist."""
_HEAD_BYTES, _QUIET_SECONDS = 9 << 18, 15
_RETRYABLE_STATUSES = (None, 408, 429, 500, 502, 503, 504)
WILDCARD = re.compile(r"[*?[]")

_log = logging.getLogger(__name__)


class ObjectName(NamedTuple):
    bucket: str
    key: str
    we_pay: bool

    @classmethod
    def of(cls, path: str) -> Self:
        bucket, _, key = path.partition("://")[2].partition("/")
        return cls(bucket.removeprefix(REQUESTER), key, bucket.startswith(REQUESTER))


class ListingPage(NamedTuple):
    """One page of a listing. A folder has no status. `token` requests the next page, if any."""

    entries: list[tuple[str, FileStatus | None]]
    token: str | None


class RequestFailure(NamedTuple):
    """A failed request. Its HTTP `status` is None if no complete response arrived."""

    status: int | None
    cause: str


class ObjectStore(Storage):
    """The base of the object stores. Subclasses make the requests."""

    threads = 32

    def status(self, path: str) -> FileStatus | None:
        try:
            return self.request(self._head, path) if ObjectName.of(path).key else None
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
        fixed = WILDCARD.split(pattern)[0] if WILDCARD.search(pattern) else f"{pattern}/"
        if fixed.count("/") < 3:
            raise OSError(errno.EINVAL, "A bucket's name cannot have a wildcard", pattern)
        root = fixed.rfind("/") + 1
        fits = matcher_for(pattern[root:].strip("/"))
        for path, status in self._files(fixed):
            if fits(path[root:]):
                yield path, status

    def open(self, path: str, expected: int = 0, status: FileStatus | None = None) -> BinaryIO:
        def size() -> int:
            if found := status or self.status(path):
                return found.size
            raise FileNotFoundError(errno.ENOENT, "No such object", path)

        def read(start: int, count: int) -> bytes:
            if not status:
                return self.read(path, start, count)
            if min(start + count, status.size) <= _HEAD_BYTES:
                return _head_of(self, path, status)[start : start + count]
            return self._read_version(path, start, count, status)

        return cast(BinaryIO, io.BufferedReader(RangedReader(path, read, size, expected)))

    def read(self, path: str, start: int = 0, count: int | None = None) -> bytes:
        return b"" if count == 0 else self.request(self._get, path, start, count, None)

    @contextlib.contextmanager
    def publishing(self, path: str, scratch: str, replace: bool = True) -> Iterator[BinaryIO]:
        version = None if replace else ABSENT
        writer = PartWriter(
            self.part_bytes,
            lambda data: self.put_if(path, data, version),
            lambda: self._start_upload(path, version),
        )
        try:
            yield cast(BinaryIO, writer)
            writer.finish()
        except BaseException:
            with contextlib.suppress(Exception):
                writer.abort()
            raise

    def try_writing(self, folder: str, data: bytes) -> None:
        upload = self._start_upload(path := f"{folder}/cancelled", ABSENT)
        try:
            upload.send(data)
        finally:
            with self.explaining_failures(path):
                upload.abort()

    def put_if(self, path: str, data: bytes, version: str | None) -> str:
        """Returns the new version. Raises `FileExistsError` if the old one is not `version`."""
        return self.request(self._put, path, data, version)

    def copy(self, source: str, path: str, size: int, scratch: str) -> None:
        self.request(self._copy, path, ObjectName.of(source), size)

    def remove(self, paths: Sequence[str]) -> None:
        def delete(first: int) -> None:
            keys = [ObjectName.of(path).key for path in paths[first : first + self.deletes_at_once]]
            with contextlib.suppress(FileNotFoundError):
                self.request(self._delete, paths[first], keys)

        for _ in self.map(delete, range(0, len(paths), self.deletes_at_once)):
            pass

    def remove_folder(self, folder: str) -> None:
        self.remove([path for path, _ in self.walk(folder)])

    def request(self, request: Callable[..., Result], path: str, *more: Any) -> Result:
        """Calls `request(name, *more)`, for up to `RETRY_SECONDS` if it fails transiently.

        Each client backs off and retries by itself. This goes on where they give up: when a body is
        cut short, and in a long outage.
        """

        def warn(state: tenacity.RetryCallState) -> None:
            if (state.seconds_since_start or 0) > _QUIET_SECONDS:
                _log.warning(
                    "%s is busy or out of reach. Each request is tried for up to %d minutes.",
                    *(_root_of(path), RETRY_SECONDS // 60),
                )

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_retryable),
            stop=tenacity.stop_after_delay(RETRY_SECONDS),
            wait=tenacity.wait_random_exponential(FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS),
            before_sleep=warn,
            reraise=True,
        )
        with self.explaining_failures(path):
            return retrying(request, ObjectName.of(path), *more)

    @contextlib.contextmanager
    def explaining_failures(self, path: str) -> Iterator[None]:
        """Turns the client's errors into `OSError`s."""
        try:
            yield
        except Exception as error:
            if not (failure := self._failure_of(error)):
                raise
            if failure.status == 404:
                raise FileNotFoundError(errno.ENOENT, "No such object", path) from error
            if failure.status == 412:
                raise FileExistsError(errno.EEXIST, "Another job has written it", path) from error
            cause = failure.cause.strip().partition("\n")[0].rstrip(".")
            after = f", for {RETRY_SECONDS:g} seconds" * self._is_retryable(error)
            raise OSError(errno.EIO, f"{cause}{after}", path) from error

    def _read_version(self, path: str, start: int, count: int, status: FileStatus) -> bytes:
        if (count := min(count, status.size - start)) <= 0:
            return b""
        try:
            return self.request(self._get, path, start, count, status.version)
        except FileExistsError:
            raise changed_error(path) from None

    def _files(self, prefix: str) -> Iterator[tuple[str, FileStatus]]:
        listed = self._listing(prefix, deep=True)
        return ((path, status) for path, status in listed if status and not path.endswith("/"))

    def _listing(self, prefix: str, deep: bool) -> Iterator[tuple[str, FileStatus | None]]:
        root, token = _root_of(prefix), None
        while True:
            try:
                entries, token = self.request(self._list, prefix, deep, token)
            except FileNotFoundError:
                raise OSError(errno.ENXIO, "There is no such bucket", root) from None
            yield from ((f"{root}/{key}", status) for key, status in entries)
            if not token:
                return

    def _is_retryable(self, error: BaseException) -> bool:
        failure = self._failure_of(error) if isinstance(error, Exception) else None
        return failure is not None and failure.status in _RETRYABLE_STATUSES

    @abc.abstractmethod
    def _head(self, name: ObjectName) -> FileStatus: ...

    @abc.abstractmethod
    def _list(self, name: ObjectName, deep: bool, token: str | None) -> ListingPage: ...

    @abc.abstractmethod
    def _get(
        self, name: ObjectName, start: int, count: int | None, version: str | None
    ) -> bytes: ...

    @abc.abstractmethod
    def _put(self, name: ObjectName, data: bytes, version: str | None) -> str: ...

    @abc.abstractmethod
    def _start_upload(self, path: str, version: str | None) -> Upload: ...

    @abc.abstractmethod
    def _copy(self, name: ObjectName, source: ObjectName, size: int) -> None: ...

    @abc.abstractmethod
    def _delete(self, name: ObjectName, keys: Sequence[str]) -> None:
        """`name` is the first of the `keys`."""

    @abc.abstractmethod
    def _failure_of(self, error: Exception) -> RequestFailure | None:
        """Translates an error of the store's client, or returns None for any other error."""


@functools.lru_cache(2)
def _head_of(store: ObjectStore, path: str, status: FileStatus) -> bytes:
    """An input's start is read many times over while its format is detected."""
    return store._read_version(path, 0, _HEAD_BYTES, status)


def _root_of(path: str) -> str:
    return "/".join(path.split("/")[:3])


def matcher_for(pattern: str) -> Callable[[str], bool]:
    """Returns a function that matches a path or one of its folders, as `glob` does on a disk.

    `**` is any number of folders, wildcards skip hidden names, and a backslash is not an escape.
    """
    patterns = [pattern, f"{pattern}/**" if pattern else "**"]
    escaped = [one.replace("\\", "\\\\").replace("[^", "[\\^") for one in patterns]
    return glob.compile(escaped, flags=glob.GLOBSTAR | glob.FORCEUNIX).match
