"""Divides a split's examples into parts. A part is what one worker writes in one go."""

import abc
import bisect
import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.tally import Tally
from shardmill.features.schema import Examples, Schema
from shardmill.jit import Ints

# A part's size in token slots, padding included; a slot takes 4 to 7 bytes of record.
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
        """Returns a part's examples, the same on any worker and at any attempt."""

    def sidecars(self, part: Part) -> dict[str, Iterable[bytes]]:
        """Returns, by their kind, the files that a part has beside its records."""
        return {}

    def account(self, tallies: Mapping[str, Tally]) -> None:  # noqa: B027
        """Enters into each split's final counts the drops that only writing has shown."""

    @abc.abstractmethod
    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        """Returns the task's share of the manifest, given each split's final counts."""


def count_parts(slots: int, most_useful: int = _PARTS_FOR_BALANCE) -> int:
    """Returns enough parts to bound each one's size, and more while that helps to share work."""
    helpful = max(1, min(_PARTS_FOR_BALANCE, most_useful, slots // _MIN_PART_SLOTS))
    evenly_shared = 1 << (helpful.bit_length() - 1)
    return max(evenly_shared, -(-slots // _MAX_PART_SLOTS))


def share_of(part: Part, bounds: Ints) -> Iterator[tuple[int, range]]:
    """Yields each chunk that a part draws on, and which of its examples.

    Chunk `c` has the split's examples from `bounds[c]` up to `bounds[c + 1]`.
    """
    first, stop = (int(bounds[-1]) * n // part.parts for n in (part.number, part.number + 1))
    for chunk in range(bisect.bisect_right(bounds, first) - 1, bisect.bisect_left(bounds, stop)):
        low, high = bounds[chunk : chunk + 2].tolist()
        if low < high:
            yield chunk, range(max(first, low) - low, min(stop, high) - low)
