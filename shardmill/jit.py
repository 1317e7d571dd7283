"""Compiles hot loops with Numba, and keeps the machine code between runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

from shardmill.jit_cache import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Ids = NDArray[np.int32]
Ints = NDArray[np.int64]
Records = NDArray[np.void]


def compiled(function: Function) -> Function:
    """Compiles `function` at its first call."""
    return cast(Function, Dispatcher(function))


def compiled_without_refcounts(function: Function) -> Function:
    """Compiles a function that neither allocates an array nor returns one.

    Numba can then skip reference counting on its arguments, which can cost more than the function.
    """
    return cast(Function, Dispatcher(function, _nrt=False))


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


@numba.extending.intrinsic
def call_c(_: Any, address: Any, pointer: Any) -> Any:
    """Calls a C function that takes a pointer and returns an int32, in compiled code."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(cgutils.int32_t, [cgutils.voidptr_t])
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        return builder.call(function, [builder.inttoptr(arguments[1], cgutils.voidptr_t)])

    return numba.int32(numba.int64, numba.int64), generate


class Dispatcher(CPUDispatcher):
    """A function that is compiled, or loaded from the cache, for each new signature."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        usual = {"nopython": True, "nogil": True, "forceinline": True, "error_model": "numpy"}
        super().__init__(function, targetoptions={**usual, "no_cfunc_wrapper": True, **options})
        self._cache = self.cache = FunctionCache(function)

    def compile(self, signature: Any) -> Any:
        """Lets one process at a time fill a function's cache. The others then load the result.

        This cannot deadlock. Threads take Numba's own lock first. Processes take locks from caller
        to callee, and no compiled function is recursive.
        """
        with global_compiler_lock, self.cache.turn(signature, self.targetctx.codegen()):
            return super().compile(signature)

    def _compilation_chain_init_hook(self) -> None:
        """Numba would import every installed package that extends it. These loops use none."""
