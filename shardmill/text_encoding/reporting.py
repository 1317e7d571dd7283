"""Tells the user which files were found not to be UTF-8."""

import collections
import contextlib
import contextvars
import logging
from collections.abc import Iterator, Mapping

from shardmill.errors import counted

_collected = contextvars.ContextVar[dict[str, str]]("detected_encodings")
_log = logging.getLogger(__name__)


def report_detected(codecs: Mapping[str, str]) -> None:
    """Logs the codec that was detected for each path, in one line for each codec."""
    if (collected := _collected.get(None)) is not None:
        collected.update(codecs)
        return
    paths = collections.defaultdict(list)
    for path, codec in codecs.items():
        paths[codec].append(path)
    for codec, (first, *others) in paths.items():
        more = f" and {counted(len(others), 'other file')}" if others else ""
        _log.info(
            "Detected %s in %s%s. If that is wrong, name the encoding as --encoding.",
            codec,
            first,
            more,
        )


@contextlib.contextmanager
def collecting_encodings() -> Iterator[dict[str, str]]:
    """Collects the reported encodings instead of logging them, since nobody sees a worker's log."""
    codecs: dict[str, str] = {}
    token = _collected.set(codecs)
    try:
        yield codecs
    finally:
        _collected.reset(token)
