"""Python's collector of cycles, which by default takes a tenth of a build's time."""

import contextlib
import gc
from collections.abc import Iterator

_NEW_OBJECTS = 100_000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Waits for many new objects, so that most are gone before a collection would walk them."""
    before = gc.get_threshold()[0]
    if not 0 < before < _NEW_OBJECTS:  # Whoever set that will also restore it.
        yield
        return
    gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(before)
