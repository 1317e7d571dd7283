"""Passes a worker's error to the driver, in an exception's text and, locally, in a file."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shardmill.errors import MachineError, ShardmillError, encode_error, explaining_os_errors

# The environment variable names the mailbox: a folder in which local workers leave errors for their
# driver. The driver locks a file in it, and workers exit once that lock is released, however the
# driver ended.
MAILBOX, DRIVER_LOCK = "SHARDMILL_MAILBOX", "lifeline"
WORKER_DIED = MachineError(
    "A worker process died, perhaps for lack of memory. Run the same command again, "
    "with a lower --num_workers if it recurs."
)


def with_error_reporting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a worker's function so that a `ShardmillError` reaches the driver unchanged."""

    def wrapped(*arguments: Any) -> Any:
        try:
            with explaining_os_errors():
                return function(*arguments)
        except ShardmillError as error:
            if mailbox := os.environ.get(MAILBOX):
                # Beam would tell the driver only once every other worker had finished its share.
                with contextlib.suppress(OSError):
                    Path(mailbox, str(os.getpid())).write_text(encode_error(error))
            raise RuntimeError(f"{error} {encode_error(error)}") from None

    return wrapped
