"""The stages that bring each part's blocks together, if the token store is in an object store."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardmill.builds import shuffle
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.shuffle import Segments
from shardmill.tasks.pretraining.plan import PretrainingPlan
from shardmill.tasks.pretraining.token_store import COMPRESSED_ID_BYTES


@dataclasses.dataclass(frozen=True)
class ShuffleUnit:
    """Sends blocks on toward some of the `parts`, in ranges of `width`.

    The first level takes them from `files` of the token store, and the others from `segments`. Of a
    file that is too large for one unit, it takes one `share`, given as its number and their count.
    """

    split: str
    parts: range
    width: int
    files: range = range(0)
    share: tuple[int, int] = (0, 1)
    segments: Segments | None = None


@dataclasses.dataclass(frozen=True)
class ShuffleLevel:
    """One of a job's `count` levels. A split with few parts may need fewer."""

    number: int
    count: int

    @property
    def stage(self) -> Stage:
        title = "Shuffling" + f", level {self.number + 1}" * (self.count > 1)
        return Stage(f"shuffle_{self.number + 1}", title, "bytes")

    def units(self, plan: PretrainingPlan) -> list[ShuffleUnit]:
        return [unit for split in plan.parts for unit in self._units_of(plan, split)]

    def run(self, attempt: Attempt, unit: ShuffleUnit, plan: PretrainingPlan) -> dict[str, Any]:
        store = plan.stores[unit.split]
        blocks = (
            unit.segments.read()
            if unit.segments
            else dict(store.compressed(unit.files, *unit.share))
        )
        numbers, parts = plan.readers_of(unit.split, np.array(sorted(blocks), np.int64), unit.parts)
        written = shuffle.write_segments(attempt, self.number, blocks, numbers, parts // unit.width)
        return {"split": unit.split, "segments": written}

    def after(self, receipts: Receipts, plan: PretrainingPlan) -> PretrainingPlan:
        """Returns the plan with this level's segments in place of the earlier ones."""
        shuffled = dict(plan.shuffled)
        for split in plan.parts:
            if self.number < len(self._widths(plan, split)):
                own = (one for one in receipts if one.result["split"] == split)
                written = ((one.unit, one.result["segments"]) for one in own)
                shuffled[split] = Segments.of(plan.build.folder, self.number, written)
        return dataclasses.replace(plan, shuffled=shuffled)

    def _widths(self, plan: PretrainingPlan, split: str) -> list[int]:
        parts = plan.parts[split]
        return shuffle.widths_for(parts, min(self.count, shuffle.levels_for(parts)))

    def _units_of(self, plan: PretrainingPlan, split: str) -> Iterator[ShuffleUnit]:
        parts, widths = range(plan.parts[split]), self._widths(plan, split)
        if self.number == 0:
            sizes = _sizes_written(plan, split, -(-len(parts) // widths[0]))
            held = _sizes_written(plan, split, ranges=1)
            for own in shuffle.in_units(sizes):
                shares = max(1, math.ceil(sum(held[own.start : own.stop]) / shuffle.UNIT_BYTES))
                yield from (
                    ShuffleUnit(split, parts, widths[0], own, (n, shares)) for n in range(shares)
                )
        elif self.number < len(widths):
            outer, inner = widths[self.number - 1 : self.number + 1]
            for number, segments in plan.shuffled[split].in_units():
                own = parts[number * outer : (number + 1) * outer]
                yield ShuffleUnit(split, own, inner, segments=segments)


def _sizes_written(plan: PretrainingPlan, split: str, ranges: int) -> list[float]:
    """Estimates the bytes that each file of the token store adds to the first level."""
    store, sources = (
        plan.stores[split],
        zip(plan.sources[split], plan.mixes[split].passes, strict=True),
    )
    filled = [(source, passes) for source, passes in sources if source.blocks]
    owners = (
        np.searchsorted([one.first_block for one, _ in filled], store.first_blocks[:-1], "right")
        - 1
    )
    copied = np.array(
        [min(max(1, passes), ranges) * one.tokens / one.blocks for one, passes in filled]
    )
    sizes = COMPRESSED_ID_BYTES * copied[owners] * np.diff(store.first_blocks)
    return list(np.bincount(store.units, sizes, store.file_count).tolist())
