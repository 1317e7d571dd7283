"""Runs Python's cycle collector less often. By default it takes a tenth of a build's time."""

import contextlib
import gc
from collections.abc import Iterator

_NEW_OBJECTS = 100_000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Raises the collection threshold, so that most objects are freed before they are scanned."""
    before = gc.get_threshold()[0]
    if not 0 < before < _NEW_OBJECTS:  # Leave it alone if collection is off, or already this rare.
        yield
        return
    gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(before)
