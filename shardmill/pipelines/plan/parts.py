"""Divides a split's examples into parts. A part is what one worker writes as one unit of work."""

import abc
import bisect
import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.tally import Tally
from shardmill.features.schema import Examples, Schema
from shardmill.jit import Ints

# A part's size in token slots, padding included. A slot takes 4 to 7 bytes in a record.
_MIN_PART_SLOTS, _MAX_PART_SLOTS = 2**21, 2**24
_PARTS_FOR_BALANCE = 64


@dataclasses.dataclass(frozen=True)
class WritePlan(abc.ABC):
    """What a task knows once it has read its input: each split's schema, counts and parts."""

    schemas: dict[str, Schema]
    inputs: dict[str, Tally]
    parts: dict[str, int]

    @abc.abstractmethod
    def examples(self, part: Part) -> Examples:
        """Returns a part's examples, which must be the same on every worker and every retry."""

    def sidecars(self, part: Part) -> dict[str, Iterable[bytes]]:
        """Returns the contents of the files that accompany a part's records, by their kind."""
        return {}

    def count_late_drops(self, tallies: Mapping[str, Tally]) -> None:  # noqa: B027
        """Adds to each split's final counts the drops that were found only while writing."""

    @abc.abstractmethod
    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        """Returns the task's entries in the manifest, given each split's final counts."""


def count_parts(slots: int, max_useful: int = _PARTS_FOR_BALANCE) -> int:
    """Returns a number of parts that bounds their size and, if possible, keeps workers busy."""
    helpful = max(1, min(_PARTS_FOR_BALANCE, max_useful, slots // _MIN_PART_SLOTS))
    evenly_shared = 1 << (helpful.bit_length() - 1)
    return max(evenly_shared, -(-slots // _MAX_PART_SLOTS))


def chunk_ranges_of(part: Part, bounds: Ints) -> Iterator[tuple[int, range]]:
    """Yields each chunk that overlaps a part, and the range of its examples in that part.

    Chunk `c` has the split's examples from `bounds[c]` up to `bounds[c + 1]`.
    """
    first, stop = (int(bounds[-1]) * n // part.parts for n in (part.number, part.number + 1))
    for chunk in range(bisect.bisect_right(bounds, first) - 1, bisect.bisect_left(bounds, stop)):
        low, high = bounds[chunk : chunk + 2].tolist()
        if low < high:
            yield chunk, range(max(first, low) - low, min(stop, high) - low)
