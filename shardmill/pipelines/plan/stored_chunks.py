"""Planning for tasks that store arrays for each chunk, and keep their examples in input order."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.builds.array_store import StoredArrays
from shardmill.builds.ledger import Receipt
from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.tally import Tally
from shardmill.config.prepare import SplitFilesConfig
from shardmill.dataset.manifest import feature_entries
from shardmill.features.layout import token_slots
from shardmill.features.schema import Examples, JoinedExamples, Schema
from shardmill.jit import Ints
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.parts import WritePlan, chunk_ranges_of, count_parts
from shardmill.tokenization.batches import offsets_from_lengths


@dataclasses.dataclass(frozen=True)
class SplitChunks:
    """A split's stored chunks, with the index of each one's first example and first input."""

    stored: list[StoredArrays]
    examples: Ints
    inputs: Ints

    def of(self, part: Part, open_share: Callable[[int, range], Examples]) -> JoinedExamples:
        """Returns a part's examples. `open_share` opens a range of one chunk's examples."""
        shares = dict(chunk_ranges_of(part, self.examples))
        counts = list(map(len, shares.values()))
        return JoinedExamples(list(shares), counts, lambda chunk: open_share(chunk, shares[chunk]))


@dataclasses.dataclass(frozen=True)
class ChunksPlan(WritePlan):
    """The plan of a task that knows its manifest's entries before it writes.

    `open_chunk` takes a split's schema, a chunk's arrays, the number of the chunk's first input,
    and a range of its examples.
    """

    chunks: dict[str, SplitChunks]
    open_chunk: Callable[[Schema, Mapping[str, NDArray[Any]], int, range], Examples]
    description: TaskMetadata

    def examples(self, part: Part) -> JoinedExamples:
        chunks, schema = self.chunks[part.split], self.schemas[part.split]

        def open_share(chunk: int, share: range) -> Examples:
            arrays = chunks.stored[chunk].under("")
            return self.open_chunk(schema, arrays, int(chunks.inputs[chunk]), share)

        return chunks.of(part, open_share)

    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        return self.description


def widest(receipts: Iterable[Receipt], split: str) -> int:
    """Returns the most `sequences` that any of a split's chunks has in one example."""
    return max(int(one.result["sequences"]) for one in receipts if one.result["split"] == split)


def parts_for(chunks: Mapping[str, SplitChunks], schemas: Mapping[str, Schema]) -> dict[str, int]:
    """Returns each split's number of parts, for examples that have several sequences."""
    return {
        split: count_parts(int(own.examples[-1]) * token_slots(feature_entries(schemas[split])))
        for split, own in chunks.items()
    }


def gather_chunks(
    build: Build[SplitFilesConfig], receipts: Iterable[Receipt], numbered: str
) -> tuple[dict[str, Tally], dict[str, int], dict[str, SplitChunks]]:
    """Returns each split's tally, its number of parts, and its chunks.

    Each receipt's result must have `split`, `tally` and `examples`. `numbered` names the counter in
    the tally by which inputs are numbered across chunks.
    """
    tallies = {split: Tally() for split in build.config.splits}
    rows: dict[str, list[tuple[int, int, int]]] = {split: [] for split in tallies}
    for receipt in receipts:
        split, tally = receipt.result["split"], receipt.result["tally"]
        tallies[split].add_json(tally, {})
        rows[split].append((receipt.unit, receipt.result["examples"], tally["counts"][numbered]))
    parts, chunks = {}, {}
    for split in tallies:
        units, examples, inputs = np.array(rows[split], np.int64).reshape(-1, 3).T
        stored = [StoredArrays(build.folder, unit) for unit in units.tolist()]
        chunks[split] = SplitChunks(
            stored, offsets_from_lengths(examples), offsets_from_lengths(inputs)
        )
        parts[split] = count_parts(int(examples.sum()) * build.config.max_seq_length)
    return tallies, parts, chunks
