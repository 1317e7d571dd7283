"""Python's collector of cycles, which by default takes a tenth of a build's time."""

import contextlib
import gc
from collections.abc import Iterator

_NEW_OBJECTS = 100_000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Waits for many new objects, so that most are gone before a collection would walk them."""
    thresholds = gc.get_threshold()
    if 0 < thresholds[0] < _NEW_OBJECTS:
        gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
