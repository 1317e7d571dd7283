"""Dropout whose masks follow from each example's position in the run.

A seed is a uint32 for each example of a batch, or None in inference. A mask is a hash of that seed
and of the place in the example. So it is the same on any engine, on any number of devices, in any
micro-batch, with any amount of padding, and after a restart.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from shardmill.models.kernels import Tensor, kernels

_GOLDEN, _ONE = np.uint32(0x9E3779B9), np.uint32(1)


def fold_in(seed: Tensor | None, place: int) -> Tensor | None:
    """Returns the seed of one of the parts that share `seed`."""
    return None if seed is None else _hash(seed + np.uint32((place + 1) * int(_GOLDEN) % 2**32))


def split(seed: Tensor | None, count: int) -> Tensor | None:
    """Returns `count` seeds for each example in turn, for examples of several sequences."""
    return None if seed is None else ops.reshape(_along_new_axis(seed, count), (-1,))


def dropout(x: Tensor, rate: float, seed: Tensor | None, place: int = 0) -> Tensor:
    """`x` has an example in each row or, as a matrix of tokens, equally many rows for each."""
    if seed is None or not rate:
        return x
    shape = ops.shape(x)
    sizes = shape[1:] if len(shape) > 2 else (shape[0] // ops.shape(seed)[0], shape[1])
    rows, columns = mask_keys(fold_in(seed, place), sizes)
    kept = ops.reshape(rows, (*shape[:-1], 1)) * columns >= np.uint32(threshold_of(rate))
    return x * (ops.cast(kept, x.dtype) * (1 / (1 - rate)))


def mask_keys(seed: Tensor, sizes: Sequence[Any]) -> tuple[Tensor, Tensor]:
    """Returns odd keys for the rows, [examples, *sizes[:-1]], and for the columns, [sizes[-1]].

    A value is kept if the product of its two keys is at least the threshold. That is
    multiply-shift hashing, and costs only two operations for each value.
    """
    for size in sizes[:-1]:
        seed = _along_new_axis(seed, size)
    return seed | _ONE, _hash(_steps(sizes[-1])) | _ONE


def threshold_of(rate: float) -> int:
    return int(rate * 2**32)


def _along_new_axis(keys: Tensor, size: Any) -> Tensor:
    return _hash(keys[..., None] + _steps(size))


def _steps(size: Any) -> Tensor:
    return ops.cast(ops.arange(size, dtype="int32") + 1, "uint32") * _GOLDEN


def _hash(bits: Tensor) -> Tensor:
    return kernels().traced_once(_mixed)(bits)


def _mixed(bits: Tensor) -> Tensor:
    """The finalizer of MurmurHash3."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ ops.right_shift(bits, shift)) * np.uint32(factor)
    return bits ^ ops.right_shift(bits, 16)
