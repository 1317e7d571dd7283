"""Vector instructions that look at many bytes at once. They work only in compiled code.

They go past the end of a text without a check, so its array needs `PADDING` spare bytes.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from shardmill.jit import Bytes

LANES = 32
"""The number of bytes that one comparison covers."""
PADDING = 2 * LANES

_BYTE, _INT = ir.IntType(8), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, LANES)
_CASE_BIT = 0x20


def padded(data: Bytes) -> Bytes:
    return np.concatenate([data, np.zeros(PADDING, np.uint8)])


@numba.extending.intrinsic
def between(_: Any, data: Any, at: Any, low: Any, high: Any) -> Any:
    """Returns a mask whose bit `i` says that `low <= data[at + i] <= high`."""

    def generate(builder: Any, address: Any, low: Any, high: Any) -> Any:
        above = builder.sub(_load(builder, address, _VECTOR), _repeated(builder, low))
        return _mask(builder, "<=", above, builder.sub(high, low))

    return _on_bytes(data, 2, generate)


@numba.extending.intrinsic
def resembles(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """Returns a mask of the bytes that equal `byte` once the bit for ASCII lower case is set."""

    def generate(builder: Any, address: Any, byte: Any) -> Any:
        lowered = builder.or_(_load(builder, address, _VECTOR), _VECTOR(_CASE_BIT))
        return _mask(builder, "==", lowered, byte)

    return _on_bytes(data, 1, generate)


@numba.extending.intrinsic
def first_bytes(_: Any, data: Any, at: Any, count: Any) -> Any:
    """Returns `count` bytes, but no more than eight, as a little-endian number."""

    def generate(builder: Any, address: Any, count: Any) -> Any:
        half = builder.mul(_clamped(builder, count, 8), _INT(4))  # A shift by 64 is undefined.
        unwanted = builder.shl(builder.shl(_INT(-1), half), half)
        return builder.and_(_load(builder, address, _INT), builder.not_(unwanted))

    return _on_bytes(data, 1, generate)


@numba.extending.intrinsic
def copy_lanes(_: Any, out: Any, to: Any, data: Any, at: Any) -> Any:
    """Copies `LANES` bytes from `data[at:]` to `out[to:]`."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = _load(builder, _address(context, builder, data, *values[2:]), _VECTOR)
        target = _address(context, builder, out, *values[:2])
        builder.store(vector, builder.bitcast(target, _VECTOR.as_pointer()), align=1)
        return context.get_dummy_value()

    return numba.void(out, numba.int64, data, numba.int64), lower


@numba.extending.intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """Returns a mask of the first `count` bytes."""
    return _on_number(lambda b, n: b.not_(b.shl(_INT(-1), _clamped(b, n, LANES))))


@numba.extending.intrinsic
def trailing_zeros(_: Any, mask: Any) -> Any:
    return _on_number(lambda builder, mask: builder.cttz(mask, ir.IntType(1)(0)))


@numba.extending.intrinsic
def count_ones(_: Any, mask: Any) -> Any:
    return _on_number(lambda builder, mask: builder.ctpop(mask))


def _on_number(generate: Callable[..., Any]) -> Any:
    return numba.int64(numba.int64), lambda _, builder, __, values: generate(builder, *values)


def _on_bytes(data: Any, numbers: int, generate: Callable[..., Any]) -> Any:
    """Types an intrinsic that takes an array, an offset and some numbers."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return generate(builder, _address(context, builder, data, *values[:2]), *values[2:])

    return numba.int64(data, *[numba.int64] * (1 + numbers)), lower


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _repeated(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(_VECTOR(None), builder.trunc(number, _BYTE), _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(None))


def _mask(builder: Any, comparison: str, vector: Any, number: Any) -> Any:
    bits = builder.icmp_unsigned(comparison, vector, _repeated(builder, number))
    return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), _INT)


def _clamped(builder: Any, number: Any, most: int) -> Any:
    number = builder.select(builder.icmp_signed("<", number, _INT(0)), _INT(0), number)
    return builder.select(builder.icmp_signed(">", number, _INT(most)), _INT(most), number)
