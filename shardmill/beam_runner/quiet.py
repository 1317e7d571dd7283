"""Imports Beam, and keeps its logs out of the user's terminal."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

from shardmill.beam_runner.mailbox import MAILBOX
from shardmill.garbage_collection import collecting_rarely
from shardmill.process import stays_local

# Beam loads these if they are installed. They take over half of its import's time and memory.
_OPTIONAL = (
    *("apache_beam.io.aws.s3filesystem", "apache_beam.io.gcp.bigquery", "apitools", "bson"),
    *("apache_beam.io.gcp.gcsfilesystem", "google.cloud.dataflow", "pandas", "pyarrow"),
)


@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    """Silences Beam, which also logs through the root logger, from its import onwards."""
    root, beam_log = logging.getLogger(), logging.getLogger("apache_beam")
    null_handler = logging.NullHandler()
    propagated, beam_log.propagate = beam_log.propagate, False

    def is_not_from_beam(record: logging.LogRecord) -> bool:
        return "apache_beam" not in record.pathname

    root.addFilter(is_not_from_beam)
    for logger in (root, beam_log):
        logger.addHandler(
            null_handler
        )  # Without a handler, Python would add or use one of its own.
    try:
        yield
    finally:
        beam_log.propagate = propagated
        root.removeFilter(is_not_from_beam)
        for logger in (root, beam_log):
            logger.removeHandler(null_handler)


@contextlib.contextmanager
def _without_optional_modules() -> Iterator[None]:
    """Hides them in a local worker, and in a command that runs its job on this machine."""
    is_local = stays_local() or MAILBOX in os.environ
    hidden = [name for name in _OPTIONAL if is_local and name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


with quiet_beam(), collecting_rarely(), _without_optional_modules():
    import apache_beam  # noqa: F401
