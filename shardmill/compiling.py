"""Compiles hot loops with Numba, and keeps the machine code between runs."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Ids = NDArray[np.int32]
Ints = NDArray[np.int64]
Records = NDArray[np.void]


def compiled(function: Function) -> Function:
    """Compiles `function` at its first call."""
    return _compile(function)


def borrowing(function: Function) -> Function:
    """Compiles a function that neither makes an array nor returns one.

    Numba then need not count references to its arguments, which can take longer than its work.
    """
    return _compile(function, _nrt=False)


@numba.extending.intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In compiled code, `prefetch(array, index)` has an item fetched without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # To read, to keep near, and data.
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])
        return context.get_dummy_value()

    return numba.void(array, index), generate


def _compile(function: Function, **options: Any) -> Function:
    folder = _cache_folder(function)
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = folder or ""
    try:
        jit = numba.njit(
            cache=folder is not None, nogil=True, forceinline=True, error_model="numpy", **options
        )
        return cast(Function, jit(function))
    finally:
        numba.config.CACHE_DIR = configured


def _cache_folder(function: Callable[..., Any]) -> str | None:
    """Returns the first usable place for `function`'s machine code, if there is one.

    Numba notices edits to a function's own file, but not to compiled functions that it imports.
    Naming the folder after those keeps an upgrade from running stale code.
    """
    imported = {__file__, *_imported_files(function.__globals__)}
    digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in sorted(imported)))
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for root in (numba.config.CACHE_DIR, Path(__file__).parent / "__pycache__", user_cache):
        if not root:
            continue
        folder = Path(root, "shardmill-compiled", digest.hexdigest()[:12])
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return str(folder)
    return None


def _imported_files(names: dict[str, Any]) -> set[str]:
    """Returns the files of the compiled functions that a module imports, however indirectly."""
    others = {
        value.py_func.__code__.co_filename: value.py_func.__globals__
        for value in list(names.values())
        if numba.extending.is_jitted(value) and value.__module__ != names["__name__"]
    }
    return set(others).union(*map(_imported_files, others.values()))
