"""Where Numba keeps machine code between runs, so that it is never stale or half written."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numba

from shardmill.process import user_cache

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def cache_folder(module: str) -> str | None:
    """Returns the first place for a module's machine code that can be written and locked.

    Numba notices an edit to a function's own file, but not to the functions and constants that the
    file imports. So the folder is named after the source of all that it imports from its project.
    """
    digest = hashlib.sha256(module.encode())
    for name in sorted(_with_imports(module, set())):
        digest.update(_source_of(name))
    in_package = Path(__file__).parent / "__pycache__"
    for root in filter(None, (numba.config.CACHE_DIR, in_package, user_cache())):
        folder = Path(root, "shardmill-compiled", digest.hexdigest()[:12])
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with holding(folder / "lock"):
                if os.access(folder, os.W_OK):
                    return str(folder)
    return None


@contextlib.contextmanager
def holding(lock: str | Path) -> Iterator[None]:
    """Waits until no other process holds a lock file."""
    with open(lock, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _with_imports(name: str, found: set[str]) -> set[str]:
    """Adds a module to `found`, with what it imports from its own package or from shardmill."""
    found.add(name)
    for other in _imports_of(name):
        if other not in found:
            _with_imports(other, found)
    return found


@functools.cache
def _imports_of(name: str) -> list[str]:
    """Reads the imports at the top level, which have all run before any function is compiled."""
    named: list[str] = []
    for origin, listed in _IMPORT.findall(_source_of(name).decode()):
        names = re.findall(r"[\w.]+", listed)
        named += [origin, *(f"{origin}.{one}" for one in names)] if origin else names
    ours = (name.partition(".")[0], __package__)
    return [one for one in named if one.partition(".")[0] in ours and one in sys.modules]


@functools.cache
def _source_of(name: str) -> bytes:
    path = getattr(sys.modules[name], "__file__", None)
    return Path(path).read_bytes() if path else b""
