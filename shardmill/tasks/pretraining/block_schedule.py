"""Lays the passes over a source's blocks in a row, and gives each part a stretch of it.

A visit is one pass over one block. Whole passes come first, shuffled together, and then what is
wanted of one more. A stretch may start or end inside a visit, and then has that share of its
examples. So a source of one document is still spread over all parts.
"""

import dataclasses
import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Ints
from shardmill.rng import derive, permuted
from shardmill.tokenization.batches import bounds_of

MOST_WEIGHED = 1 << 20
"""Of more visits than this, equal numbers hold as good as equal amounts of text."""

_MOST_MARKS = 1024
_LEAST_LOADED = 8


@dataclasses.dataclass(frozen=True)
class ScheduleSlice:
    """Visit `i` is pass `passes[i]` over `blocks[i]`. Negatives come from the `loaded` blocks.

    The stretch starts at the fraction `start` of its first visit, and ends at `end` of its last.
    """

    blocks: Ints
    passes: Ints
    loaded: Ints
    start: float = 0.0
    end: float = 1.0


@dataclasses.dataclass(frozen=True)
class BlockSchedule:
    """`marks` are places in the row, with equal amounts of text between them."""

    key: int
    blocks: int
    passes: float
    marks: NDArray[np.float64]

    @classmethod
    def plan(cls, key: int, blocks: int, passes: float, parts: int, sizes: Ints | None) -> Self:
        """Without the blocks' `sizes`, it takes them to be equal."""
        by_count = cls(key, blocks, passes, np.array([0.0, passes * blocks]))
        if sizes is None:
            return by_count
        reached = bounds_of(sizes[by_count._between(0, math.ceil(passes) * blocks) % blocks])
        amounts = np.linspace(0, passes * sizes.sum(), min(parts, _MOST_MARKS) + 1)
        return cls(key, blocks, passes, np.interp(amounts, reached, np.arange(len(reached))))

    def stretch(self, part: int, parts: int, negatives: bool) -> ScheduleSlice:
        places = np.array([part, part + 1]) * (len(self.marks) - 1) / parts
        low, high = np.interp(places, np.arange(len(self.marks)), self.marks).tolist()
        first = math.floor(low)
        stop = max(first + 1, math.ceil(high))
        passes, blocks = np.divmod(self._between(first, stop), self.blocks)
        loaded = np.unique(blocks)
        if negatives and len(loaded) < _LEAST_LOADED:
            others = permuted(
                derive(self.key, part), self.blocks, 0, min(self.blocks, _LEAST_LOADED)
            )
            loaded = np.union1d(loaded, others)
        return ScheduleSlice(blocks, passes, loaded, low - first, high - (stop - 1))

    def _between(self, first: int, stop: int) -> Ints:
        """Returns visits, each as its pass times the number of blocks, plus its block."""
        whole = math.floor(self.passes) * self.blocks
        rest = (max(first, whole) - whole, max(stop, whole) - whole)
        return np.concatenate(
            [
                permuted(self.key, whole, min(first, whole), min(stop, whole)),
                whole + permuted(derive(self.key, -1), self.blocks, *rest),
            ]
        )
