"""Keeps a second job out of a folder. A lock expires soon after its process dies."""

import contextlib
import dataclasses
import fcntl
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator

from shardmill.errors import MachineError, ShardmillError
from shardmill.files import access, fencing
from shardmill.files.base import read_only_error
from shardmill.files.objects import ABSENT, ObjectStore

LOCKS = ".shardmill-locks"
HEARTBEAT_SECONDS, _MISSED_HEARTBEATS = 3.0, 4

_log = logging.getLogger(__name__)


class FolderLocked(ShardmillError):
    """Raised when another job holds the lock."""


@dataclasses.dataclass(frozen=True)
class Lock:
    """A job's lock on a folder, which its workers can check. On a disk it has no `holder`."""

    folder: str
    holder: str = ""

    @property
    def path(self) -> str:
        return access.join(self.folder, LOCKS, "lock")

    def is_held(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return not self.holder or access.read_bytes(self.path).startswith(self.holder.encode())
        return False

    def require_held(self) -> None:
        with fencing.confirming(self):
            if not self.is_held():
                raise MachineError(
                    f"This job lost its lock on {self.folder}, and stops. Another job takes a lock "
                    f"that is not renewed for {HEARTBEAT_SECONDS * _MISSED_HEARTBEATS:g} seconds. "
                    "See what is there with `shardmill verify` before you run the command again."
                )

    def require_recently_held(self) -> None:
        fencing.require_recent(self, self.require_held)


def locked(folder: str) -> contextlib.AbstractContextManager[Lock]:
    """In a store, whatever the block changes is fenced by the lock."""
    store = access.storage_of(folder)
    if isinstance(store, ObjectStore):
        return _Lease(store, folder).held()
    if access.is_remote(folder):
        raise read_only_error(folder)
    return _flocked(folder)


def _locked_error(folder: str) -> FolderLocked:
    return FolderLocked(
        f"Another job is writing to {folder}. Wait for it, or choose another --output_dir."
    )


@contextlib.contextmanager
def _flocked(folder: str) -> Iterator[Lock]:
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise ShardmillError(f"--output_dir names the file {folder}. Name a folder.")
    os.makedirs(folder, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _locked_error(folder) from None
        except OSError as error:
            _log.warning(
                "%s cannot be locked (%s), as happens on some network file systems. The job goes "
                "on, but nothing keeps a second one out: start no other in this folder.",
                *(folder, error.strerror),
            )
        yield Lock(folder)
    finally:
        os.close(handle)


class _Lease:
    """A lock in an object store: one object, which its holder keeps rewriting.

    Every write is conditional on the version that the writer last saw, so only one job wins. A
    rival takes over a version that stays the same for several heartbeats. No clocks are compared.
    """

    def __init__(self, store: ObjectStore, folder: str) -> None:
        self._store, self._lock, self._version = store, Lock(folder, uuid.uuid4().hex), ABSENT
        self._released, self._may_remove = threading.Event(), False

    @contextlib.contextmanager
    def held(self) -> Iterator[Lock]:
        is_taken_over = self._take()
        heartbeat = threading.Thread(target=self._renew_until_released, name="lease", daemon=True)
        heartbeat.start()
        try:
            if is_taken_over:
                fencing.wait_out_trust("That job has not renewed its lock.")
            self._may_remove = True  # Any sooner, the next job would not know that it must wait.
            with fencing.fenced(self._lock.require_recently_held):
                yield self._lock
        finally:
            self._released.set()
            heartbeat.join(HEARTBEAT_SECONDS * _MISSED_HEARTBEATS)  # The store may be down.

    def _take(self) -> bool:
        """Returns whether it took the lock from another job.

        Version 0.1.0 names its lock otherwise, so every object in the folder is watched.
        """
        if seen := self._versions():
            _log.info("%s is locked. Waiting to see whether that job lives.", self._lock.folder)
        for _ in range(2 * _MISSED_HEARTBEATS * bool(seen)):
            time.sleep(HEARTBEAT_SECONDS / 2)
            if not (current := self._versions()).items() <= seen.items():
                raise _locked_error(self._lock.folder)
            if not (seen := current):
                break
        self._version = seen.get(self._lock.path, ABSENT)
        try:
            self._write()
        except MachineError:
            raise _locked_error(self._lock.folder) from None
        access.remove(seen.keys() - {self._lock.path})
        return bool(seen)

    def _renew_until_released(self) -> None:
        """It is fenced too, since MinIO lets a conditional write bring back a deleted object."""
        with fencing.fenced(self._lock.require_recently_held), contextlib.suppress(MachineError):
            while not self._released.wait(HEARTBEAT_SECONDS):
                with contextlib.suppress(OSError):
                    self._write()
            with contextlib.suppress(OSError):
                if self._may_remove and self._lock.is_held():
                    access.remove([self._lock.path])
        fencing.forget(self._lock)

    def _write(self) -> None:
        """Raises an error unless this job holds the lock afterwards."""
        text = f"{self._lock.holder} {uuid.uuid4().hex}".encode()
        try:
            with fencing.confirming(self._lock):
                self._version = self._store.put_if(self._lock.path, text, self._version)
        except (FileExistsError, FileNotFoundError):
            # A write of our own may have succeeded, and its answer been lost.
            self._version = self._versions().get(self._lock.path, ABSENT)
            self._lock.require_held()

    def _versions(self) -> dict[str, str]:
        """Uses a listing, because only that reports a missing bucket as such."""
        listed = self._store.walk(os.path.dirname(self._lock.path))
        return {path: status.version for path, status in listed}
