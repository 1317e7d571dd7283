"""Keeps compiled machine code between runs, so that it is never stale or half written."""

import contextlib
import fcntl
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from shardmill.process import user_cache

PRECOMPILED = Path(__file__).with_name("precompiled")
"""Where an installed copy has the code that was compiled when its wheel was built."""

_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


class FunctionCache(NullCache):
    """Stores one file for each signature of a function, in place of Numba's own cache.

    Numba's cache notices an edit to a function's file, but not to what the file imports, and it is
    lost when the file moves. It also imports the whole compiler before it loads anything.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__name__
        # The source is read now, because it may be edited before the function's first call.
        self._source = _digest_of(self._module), function.__code__.co_firstlineno

    def file_name(self, signature: Any, codegen: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, bool(numba.config.BOUNDSCHECK)
        key = repr((self._source, list(map(str, signature)), codegen.magic_tuple(), versions))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"

    def find(self, signature: Any, codegen: Any) -> Path | None:
        name = self.file_name(signature, codegen)
        paths = (folder / name for folder in (PRECOMPILED, *_cache_folders()))
        return next((path for path in paths if os.access(path, os.R_OK)), None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not (path := self.find(signature, context.codegen())):
            return None
        rtsys.initialize(context)
        try:
            parts = pickle.loads(path.read_bytes())
        except (EOFError, pickle.UnpicklingError):  # A crash of the machine can cut a file short.
            return None
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        if (folder := writable_folder()) and not result.library.has_dynamic_globals:
            path = folder / self.file_name(signature, result.codegen)
            with contextlib.suppress(OSError):  # A full disk only means compiling again.
                (unfinished := path.with_suffix(f".{os.getpid()}")).write_bytes(_serialized(result))
                unfinished.replace(path)

    def turn(self, signature: Any, codegen: Any) -> contextlib.AbstractContextManager[None]:
        """Waits for any other process that is compiling this signature."""
        if self.find(signature, codegen) or not (folder := writable_folder()):
            return contextlib.nullcontext()
        return _holding(folder / f"{self._module}.{self._name}.lock")


def _serialized(result: Any) -> bytes:
    """Leaves out the callees' empty environments. Loading one imports its module, such as SciPy."""
    *parts, environments = result._reduce()
    return bytes(serialize.dumps((*parts, [one for one in environments if one.consts])))


@functools.cache
def writable_folder() -> Path | None:
    """Returns the first place for machine code that can be written and locked."""
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with _holding(folder / "lock"):
                if os.access(folder, os.W_OK):
                    return folder
    return None


def _cache_folders() -> list[Path]:
    roots = numba.config.CACHE_DIR, Path(__file__).with_name("__pycache__"), user_cache()
    return [Path(root, "shardmill-compiled") for root in roots if root]


@contextlib.contextmanager
def _holding(lock: Path) -> Iterator[None]:
    """Waits until no other process holds a lock file."""
    with open(lock, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@functools.cache
def _digest_of(module: str) -> str:
    """Hashes the source of a module, and of all that it imports from its project."""
    digest = hashlib.sha256(module.encode())
    for name in sorted(_with_imports(module, set())):
        digest.update(_source_of(name))
    return digest.hexdigest()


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
