"""Settings of the whole process. The commands change them; a library call does only if asked."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8
_BATCH_BYTES = 32 << 20

_may_tune = _only_core_beam = _has_users_code = False


def tune_process() -> None:
    """Lets shardmill change this process's settings for speed, as its commands do.

    From then on, running a model on the CPU makes glibc keep the memory that the process frees,
    and JAX keeps compiled programs in the user's cache folder.
    """
    global _may_tune
    _may_tune = True


def may_tune() -> bool:
    return _may_tune


def limit_to_core_beam() -> None:
    """Says that this process runs only one of our own pipelines, and on the local runner."""
    global _only_core_beam
    _only_core_beam = True


def needs_only_core_beam() -> bool:
    return _only_core_beam


def note_users_code() -> None:
    """Says that this process imports a user's module, which may hold files or connections."""
    global _has_users_code
    _has_users_code = True


def has_only_our_code() -> bool:
    return _only_core_beam and not _has_users_code


def user_cache() -> str:
    return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


def keep_freed_memory() -> None:
    """Tells glibc to reuse large blocks, if `tune_process` allows it.

    A step on a CPU otherwise spends half its time waiting for the system to zero fresh pages.
    """
    if _may_tune:
        for option, value in ((_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            _call_glibc("mallopt", option, value)


def keep_batch_memory() -> None:
    """Does the same, for only as much as one batch of a build takes. The process must be ours."""
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _BATCH_BYTES)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 2 * _BATCH_BYTES)


def return_freed_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets environment variables, and gives the caller its own values back afterwards."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
