"""Measures the steps of a labelled task on a sample of its chunks, and scales them up."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from shardmill import files
from shardmill.builds import array_store
from shardmill.builds.ledger import Receipt
from shardmill.pipelines.plan.costs import StageCost, StageCosts
from shardmill.pipelines.plan.duration import cpu_seconds_of
from shardmill.pipelines.plan.parts import count_parts

Result = TypeVar("Result")


@dataclasses.dataclass
class ChunkCosts:
    """Collects the costs of the sample's steps. The whole input is `factor` times as large."""

    factor: float
    _stages: list[StageCost] = dataclasses.field(default_factory=list)
    _lone_steps: list[Callable[[], object]] = dataclasses.field(default_factory=list)
    _lone_reads: int = 0

    def add_scan(self, count: int, size: float, seconds: float) -> None:
        reads = 2 * count + size / files.MAX_READ_BYTES
        self._stages.append(StageCost(count, reads, bytes_read=size, cpu_seconds=lambda: seconds))

    def run_units(self, units: Sequence[Callable[[], Receipt]], size: int) -> list[Receipt]:
        """Runs a stage whose units each read a chunk, and write a file for a later step."""
        receipts, seconds = [], []
        for unit in units:
            started = time.process_time()
            receipts.append(unit())
            seconds.append(time.process_time() - started)
        written = sum(file["bytes"] for one in receipts for file in one.outputs.values())
        stage = dataclasses.replace(
            self._reading(len(units), size),
            bytes_written=self.factor * written,
            cpu_seconds=lambda: self.factor * len(units) * statistics.median(seconds or [0]),
            replaces_input=False,
        )
        self._stages.append(stage)
        return receipts

    def run_alone(self, step: Callable[[], Result]) -> Result:
        """Runs a step in which one worker may go through the arrays of all chunks."""
        before, result = array_store.count_fetches(), step()
        self._lone_reads += array_store.count_fetches() - before
        self._lone_steps.append(step)
        return result

    def of_all(
        self, sizes: Sequence[int], length: int, _: Any, __: Any, examples: Mapping[str, int]
    ) -> StageCosts:
        """`sizes` are those of the sampled units. Each part reads the chunks that it overlaps."""

        def seconds() -> float:  # They run again for this, since the first run also loads code.
            return self.factor * sum(map(cpu_seconds_of, self._lone_steps))

        read = self._reading(len(sizes), sum(sizes))
        lone = StageCost(1, self.factor * self._lone_reads, cpu_seconds=seconds, reads_in_turn=True)
        parts = sum(count_parts(own * length) for own in examples.values())
        write = StageCost(parts, read.units + parts, 2, reads_in_turn=True)
        return StageCosts(self._stages, read, [lone], write)

    def _reading(self, chunks: int, size: int) -> StageCost:
        count = self.factor * chunks
        return StageCost(count, count, 1, self.factor * size, reads_in_turn=True)
