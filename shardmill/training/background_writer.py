"""Writes checkpoints in a thread, one at a time."""

import concurrent.futures
import contextlib
import contextvars
from collections.abc import Callable


class BackgroundWriter(contextlib.AbstractContextManager["BackgroundWriter"]):
    """Leaving the context waits for the last write."""

    def __init__(self) -> None:
        self._pool = concurrent.futures.ThreadPoolExecutor(1, "checkpoint")
        self._writing: concurrent.futures.Future[None] | None = None

    def start(self, write: Callable[[], None]) -> None:
        """The write runs in the caller's context, so that it stops if the run loses its lock."""
        self.wait()
        self._writing = self._pool.submit(contextvars.copy_context().run, write)

    def wait(self) -> None:
        """Raises the error of the last write, if it failed."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def __exit__(self, *_: object) -> None:
        with self._pool:
            self.wait()
