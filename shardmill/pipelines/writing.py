"""The end of every pipeline: from a task's plan to shards and the manifest."""

import abc
import collections
import dataclasses
import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np

from shardmill import files
from shardmill.compiling import Ints
from shardmill.config.prepare import PrepareConfig
from shardmill.dataset import shards
from shardmill.dataset.folder import DROPPED, MANIFEST
from shardmill.dataset.ledger import Attempt, Receipt, Stage
from shardmill.dataset.manifest import Description, Manifest, dropped_lines, make_manifest
from shardmill.dataset.shards import Part
from shardmill.dataset.tally import Tally
from shardmill.errors import ShardmillError
from shardmill.features.schema import Examples, Schema
from shardmill.pipelines.build import Build
from shardmill.pipelines.units import Decide, RunUnits

WRITE = Stage("write", "Writing shards", "examples")
JOIN = Stage("join", "Joining shards", "bytes")

# A part's size in token slots, padding included; a slot takes 4 to 7 bytes of record.
_MIN_PART_SLOTS, _MAX_PART_SLOTS = 2**21, 2**24
_PARTS_FOR_BALANCE = 64
_TOLERATED_BAD_INPUTS = 10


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
    for chunk in np.flatnonzero((bounds[1:] > first) & (bounds[:-1] < stop)).tolist():
        low, high = bounds[chunk : chunk + 2].tolist()
        if low < high:
            yield chunk, range(max(first, low) - low, min(stop, high) - low)


def require_usable(
    build: Build[PrepareConfig], inputs: Mapping[str, Tally], expected: Collection[str]
) -> None:
    """Refuses an empty split, or one with too many drops for other reasons than the `expected`."""
    for split, tally in inputs.items():
        used, limit = tally.counts["inputs_used"], build.config.max_bad_fraction
        bad = sum(n for reason, n in tally.dropped.counts.items() if reason not in expected)
        if used and bad <= max(_TOLERATED_BAD_INPUTS, limit * (used + bad)):
            continue
        if not tally.dropped.notes:
            raise ShardmillError(f"The {split} split has no inputs. Check that its files have any.")
        note = min(tally.dropped.notes, key=lambda note: note.reason in expected)
        first = f"The first is {note.place} ({note.reason}): {note.detail}"
        listed = build.folder.path(DROPPED)
        build.folder.publish(DROPPED, dropped_lines(inputs))
        if not used:
            raise ShardmillError(
                f"Every input of {split} was dropped. {first}. Mend what {listed} lists."
            )
        raise ShardmillError(
            f"{bad:,} of the {used + bad:,} inputs of {split} are malformed, which is more than "
            f"--max_bad_fraction={limit:g} allows. {first}. Mend what {listed} lists, or pass "
            f"--max_bad_fraction={math.ceil(1000 * bad / (used + bad)) / 1000:g} to leave them out."
        )


@dataclasses.dataclass(frozen=True)
class Plan(abc.ABC):
    """What a task knows once it has read its input: each split's schema, counts and parts."""

    schemas: dict[str, Schema]
    inputs: dict[str, Tally]
    parts: dict[str, int]

    @abc.abstractmethod
    def examples(self, part: Part) -> Examples:
        """Returns a part's examples, the same on any worker and at any attempt."""

    def sidecar(self, part: Part) -> Iterable[bytes] | None:
        """Returns a JSON line for each input of a part, if scoring needs more than the records."""
        return None

    @abc.abstractmethod
    def describe(self, tallies: Mapping[str, Tally]) -> Description:
        """Returns the task's share of the manifest, given each split's final counts."""


class WriteDataset(beam.PTransform):
    """Turns a collection of one `Plan` into shards, and gives a collection of one manifest."""

    def __init__(self, build: Build[PrepareConfig]) -> None:
        super().__init__()
        self._build = build

    def expand(self, plan: Any) -> Any:
        build = self._build
        written = (
            plan
            | "ListParts" >> Decide(functools.partial(_list_parts, build))
            | RunUnits(build.ledger, WRITE, functools.partial(_write_part, build), plan)
        )
        joined = (
            written
            | "ListJoins" >> Decide(_list_joins)
            | RunUnits(build.ledger, JOIN, shards.join_pieces)
        )
        return joined | "WriteManifest" >> Decide(functools.partial(_finish, build), written, plan)


def _list_parts(build: Build[PrepareConfig], plan: Plan) -> list[Part]:
    wanted = {"train": build.config.num_shards}
    return [
        Part(split, number, parts, wanted.get(split) or parts)
        for split, parts in plan.parts.items()
        for number in range(parts)
    ]


def _write_part(
    build: Build[PrepareConfig], attempt: Attempt, part: Part, plan: Plan
) -> dict[str, Any]:
    examples, schema = plan.examples(part), plan.schemas[part.split]
    result = shards.write_part(attempt, part, examples, schema, build.config.compression)
    lines = plan.sidecar(part)
    result["sidecars"] = [] if lines is None else [shards.write_sidecar(attempt, part, lines)]
    return result


def _list_joins(written: Collection[Receipt]) -> list[list[dict[str, Any]]]:
    joins = collections.defaultdict(list)
    for receipt in written:
        for piece in receipt.result["pieces"]:
            if piece["file"] != piece["shard"]:
                joins[piece["shard"]].append(piece)
    return list(joins.values())


def _finish(
    build: Build[PrepareConfig],
    joined: Collection[Receipt],
    written: Collection[Receipt],
    plan: Plan,
) -> Manifest:
    whole = {receipt.result["file"]: receipt.result for receipt in joined}
    counted = {split: [tally] for split, tally in plan.inputs.items()}
    entries: dict[str, dict[str, dict[str, Any]]] = {split: {} for split in plan.inputs}
    sidecars: dict[str, list[dict[str, Any]]] = {split: [] for split in plan.inputs}
    for receipt in written:
        split = receipt.result["split"]
        sidecars[split] += receipt.result["sidecars"]
        counted[split].append(Tally.from_json(receipt.result["tally"]))
        for piece in receipt.result["pieces"]:
            entry = {key: value for key, value in piece.items() if key != "shard"}
            entries[split][piece["shard"]] = whole.get(piece["shard"], entry)

    tallies = {split: Tally.sum(parts) for split, parts in counted.items()}
    manifest = make_manifest(
        plan.describe(tallies),
        build.settings,
        build.tokenizer_identity,
        plan.schemas,
        tallies,
        {split: list(by_name.values()) for split, by_name in entries.items()},
        sidecars,
    )
    build.folder.publish(DROPPED, dropped_lines(tallies))
    build.folder.publish(MANIFEST, files.json_bytes(manifest))
    return manifest
