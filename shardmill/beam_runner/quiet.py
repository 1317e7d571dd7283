"""Keeps Beam's logs out of the user's terminal."""

import contextlib
import logging
from collections.abc import Iterator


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
