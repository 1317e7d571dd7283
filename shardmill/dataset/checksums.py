"""Computes the masked CRC-32C of a TFRecord frame, inside compiled loops.

Calling google-crc32c for each record would cost more than the checksum itself, and would hold the
GIL.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from shardmill.jit import Bytes, compiled_without_refcounts
from shardmill.readers.frames import masked_checksum
from shardmill.unaligned import load

_CASTAGNOLI = 0x82F63B78


def _tables() -> NDArray[np.uint32]:
    """Row `n` gives what a byte adds to a CRC-32C when `n` more bytes follow it."""
    rows, values = [], np.arange(256, dtype=np.uint32)
    for _ in range(8):
        for _ in range(8):
            values = values >> 1 ^ (values & 1) * np.uint32(_CASTAGNOLI)
        rows.append(values)
    return np.stack(rows)


_TABLES = _tables()


@compiled_without_refcounts
def frame_checksum(data: Bytes, at: int, end: int) -> int:
    crc = 0xFFFFFFFF
    while at + 8 <= end:
        crc, at = _add_word(crc, load(data, at, 8)), at + 8
    for place in range(at, end):
        crc = crc >> 8 ^ _TABLES[0, np.uint64((crc ^ data[place]) & 0xFF)]
    return masked_checksum(crc ^ 0xFFFFFFFF)


def add_by_tables(crc: int, word: int) -> int:
    word, crc = word ^ crc, 0
    for byte in range(8):
        crc ^= int(_TABLES[7 - byte, word >> 8 * byte & 0xFF])
    return crc


@numba.extending.intrinsic
def _add_word(typing: Any, crc: Any, word: Any) -> tuple[Any, Callable[..., Any]]:
    """Adds eight bytes to a CRC, with a single instruction if the CPU has one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        if "+crc32" not in features.split(","):
            return context.compile_internal(builder, add_by_tables, signature, arguments)
        kind = ir.FunctionType(whole := ir.IntType(64), [whole, whole])
        instruction = builder.module.declare_intrinsic("llvm.x86.sse42.crc32.64.64", fnty=kind)
        return builder.call(instruction, arguments)

    return numba.int64(numba.int64, numba.int64), generate
