"""Orders the passes over a source's blocks, and gives each part a slice of that order.

A block is a run of whole documents, and a visit is one pass over one block. The visits of all
complete passes come first, shuffled together, followed by those of any fractional last pass. A
slice may start or end inside a visit, and then gets that fraction of its examples. This spreads
even a source of one document over all parts.
"""

import dataclasses
import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Ints
from shardmill.rng import derive, permuted
from shardmill.tokenization.batches import offsets_from_lengths

MAX_WEIGHED_VISITS = 1 << 20
"""With more visits than this, parts are balanced well enough by count, without block sizes."""

_MAX_MARKS = 1024
_MIN_LOADED = 8


@dataclasses.dataclass(frozen=True)
class ScheduleSlice:
    """One part's visits. Visit `i` is pass `passes[i]` over block `blocks[i]`.

    The slice starts at the fraction `start` of its first visit, and ends at the fraction `end` of
    its last. Negatives are drawn from the `loaded` blocks.
    """

    blocks: Ints
    passes: Ints
    loaded: Ints
    start: float = 0.0
    end: float = 1.0


@dataclasses.dataclass(frozen=True)
class BlockSchedule:
    """The order of a source's visits. `marks` are positions in it with equal text between them."""

    key: int
    blocks: int
    passes: float
    marks: NDArray[np.float64]

    @classmethod
    def plan(cls, key: int, blocks: int, passes: float, parts: int, sizes: Ints | None) -> Self:
        """Returns a schedule for `parts` parts. Without `sizes`, all blocks count as equal."""
        by_count = cls(key, blocks, passes, np.array([0.0, passes * blocks]))
        if sizes is None:
            return by_count
        reached = offsets_from_lengths(
            sizes[by_count._between(0, math.ceil(passes) * blocks) % blocks]
        )
        amounts = np.linspace(0, passes * sizes.sum(), min(parts, _MAX_MARKS) + 1)
        return cls(key, blocks, passes, np.interp(amounts, reached, np.arange(len(reached))))

    def slice_for(self, part: int, parts: int, negatives: bool) -> ScheduleSlice:
        places = np.array([part, part + 1]) * (len(self.marks) - 1) / parts
        low, high = np.interp(places, np.arange(len(self.marks)), self.marks).tolist()
        first = math.floor(low)
        stop = max(first + 1, math.ceil(high))
        passes, blocks = np.divmod(self._between(first, stop), self.blocks)
        loaded = np.unique(blocks)
        if negatives and len(loaded) < _MIN_LOADED:
            others = permuted(derive(self.key, part), self.blocks, 0, min(self.blocks, _MIN_LOADED))
            loaded = np.union1d(loaded, others)
        return ScheduleSlice(blocks, passes, loaded, low - first, high - (stop - 1))

    def _between(self, first: int, stop: int) -> Ints:
        """Returns visits `first` up to `stop`, each encoded as `pass * self.blocks + block`."""
        whole = math.floor(self.passes) * self.blocks
        rest = (max(first, whole) - whole, max(stop, whole) - whole)
        return np.concatenate(
            [
                permuted(self.key, whole, min(first, whole), min(stop, whole)),
                whole + permuted(derive(self.key, -1), self.blocks, *rest),
            ]
        )
