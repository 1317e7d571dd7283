"""Keeps a second job out of a folder. A lock expires soon after its process dies."""

import contextlib
import fcntl
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator

from shardmill.errors import ShardmillError
from shardmill.files import access

LOCKS = ".shardmill-locks"
HEARTBEAT_SECONDS, _MISSED_HEARTBEATS = 3.0, 4

_log = logging.getLogger(__name__)


def locked(folder: str) -> contextlib.AbstractContextManager[None]:
    return _leased(folder) if access.is_remote(folder) else _flocked(folder)


def _locked_error(folder: str) -> ShardmillError:
    return ShardmillError(
        f"Another job is writing to {folder}. Wait for it, or choose another --output_dir."
    )


@contextlib.contextmanager
def _flocked(folder: str) -> Iterator[None]:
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
        yield
    finally:
        os.close(handle)


@contextlib.contextmanager
def _leased(folder: str) -> Iterator[None]:
    """Locks a folder in an object store with a lease.

    Each job keeps rewriting its own object as a heartbeat, and then looks for other jobs' objects
    that change. If two jobs start together, at least one sees the other. No clocks are compared.
    """
    leases = access.join(folder, LOCKS)
    lease, released = access.join(leases, uuid.uuid4().hex), threading.Event()

    def beat() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                access.publish(lease, uuid.uuid4().hex.encode())

    def others() -> dict[str, str]:
        listed = access.storage_of(leases).walk(leases)
        return {path: status.etag for path, status in listed if path != lease}

    others()  # List first, because only a listing reports a missing bucket as such.
    access.publish(lease, b"")
    heartbeat = threading.Thread(target=beat, name="lease", daemon=True)
    heartbeat.start()
    try:
        if seen := others():
            _log.info("%s has the lock of another job. Waiting to see whether it lives.", folder)
            for _ in range(2 * _MISSED_HEARTBEATS):
                time.sleep(HEARTBEAT_SECONDS / 2)
                if any(seen.get(path, etag) != etag for path, etag in others().items()):
                    raise _locked_error(folder)
            access.remove(seen)
        yield
    finally:
        released.set()
        heartbeat.join()
        with contextlib.suppress(OSError):
            access.remove([lease])
