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

from shardmill.jit import Ints, compiled
from shardmill.rng import derive, permuted, positions_in_permuted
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
        low, high = self._edges(range(part, part + 1), parts).tolist()
        first = math.floor(low)
        stop = max(first + 1, math.ceil(high))
        passes, blocks = np.divmod(self._between(first, stop), self.blocks)
        loaded = np.unique(blocks)
        if negatives and len(loaded) < _MIN_LOADED:
            loaded = np.union1d(loaded, _extra_blocks(self.key, self.blocks, np.array([part])))
        return ScheduleSlice(blocks, passes, loaded, low - first, high - (stop - 1))

    def readers_of(
        self, blocks: Ints, among: range, parts: int, negatives: bool
    ) -> tuple[Ints, Ints]:
        """Returns pairs of one of the `blocks` and a part that loads it, or that might."""
        edges = self._edges(among, parts)
        firsts = np.floor(edges[:-1]).astype(np.int64)
        stops = np.maximum(firsts + 1, np.ceil(edges[1:]).astype(np.int64))
        complete = math.floor(self.passes)
        visits = (np.arange(complete)[:, None] * self.blocks + blocks).ravel()
        whole = positions_in_permuted(self.key, complete * self.blocks, visits)
        rest = positions_in_permuted(derive(self.key, -1), self.blocks, blocks)
        places = np.concatenate([whole, complete * self.blocks + rest])
        low, high = (np.searchsorted(bounds, places, "right") for bounds in (stops, firsts))
        counts = np.maximum(high - low, 0)
        readers = np.repeat(low - offsets_from_lengths(counts)[:-1], counts) + np.arange(
            counts.sum()
        )
        found = np.repeat(np.tile(blocks, complete + 1), counts)
        # With more visits than this, a slice is sure to have enough different blocks.
        short = np.flatnonzero(negatives & (stops - firsts < _MIN_LOADED * (complete + 1)))
        extra = _extra_blocks(self.key, self.blocks, short + among.start)
        rows, columns = np.isin(extra, blocks).nonzero()
        return np.append(found, extra[rows, columns]), np.append(readers, short[rows]) + among.start

    def _edges(self, among: range, parts: int) -> NDArray[np.float64]:
        """Returns where in the order each of some parts starts, and where the last one ends."""
        places = np.arange(among.start, among.stop + 1) * (len(self.marks) - 1) / parts
        return np.asarray(np.interp(places, np.arange(len(self.marks)), self.marks))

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


@compiled
def _extra_blocks(key: int, blocks: int, parts: Ints) -> Ints:
    """Returns, for each part, the blocks that it loads if it has too few for its negatives."""
    extra = np.empty((len(parts), min(blocks, _MIN_LOADED)), np.int64)
    for row in range(len(parts)):
        for column, block in enumerate(
            permuted(derive(key, parts[row]), blocks, 0, extra.shape[1])
        ):
            extra[row, column] = block
    return extra
