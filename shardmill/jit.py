"""Compiles hot loops with Numba, and keeps the machine code between runs."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from shardmill.jit_cache import cache_folder, holding

Function = TypeVar("Function", bound=Callable[..., Any])

Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Ids = NDArray[np.int32]
Ints = NDArray[np.int64]
Records = NDArray[np.void]


def compiled(function: Function) -> Function:
    """Compiles `function` at its first call."""
    return _compile(function)


def compiled_without_refcounts(function: Function) -> Function:
    """Compiles a function that neither allocates an array nor returns one.

    Numba can then skip reference counting on its arguments, which can cost more than the function.
    """
    return _compile(function, _nrt=False)


@numba.extending.intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Asks the CPU to load `array[index]` into its cache. It works only in compiled code."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # Read, high locality, data cache.
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])
        return context.get_dummy_value()

    return numba.void(array, index), generate


def _compile(function: Function, **options: Any) -> Function:
    folder = cache_folder(function.__module__)
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = folder or ""
    try:
        dispatcher = numba.njit(
            cache=folder is not None, nogil=True, forceinline=True, error_model="numpy", **options
        )(function)
    finally:
        numba.config.CACHE_DIR = configured
    if folder:
        lock = os.path.join(folder, f"{function.__name__}.lock")
        dispatcher.compile = functools.partial(_compile_in_turn, dispatcher.compile, lock)
    return cast(Function, dispatcher)


def _compile_in_turn(load_or_compile: Callable[[Any], Any], lock: str, signature: Any) -> Any:
    """Lets one process at a time fill a function's cache. The others then load the result.

    This cannot deadlock. Threads take Numba's own lock first. Processes take locks from caller to
    callee, and no compiled function is recursive.
    """
    with global_compiler_lock, holding(lock):
        return load_or_compile(signature)
