"""The end of every pipeline: from a task's plan to shards and the manifest."""

import abc
import bisect
import dataclasses
import functools
import math
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam

from shardmill import files
from shardmill.compiling import Ints
from shardmill.config.prepare import PrepareConfig
from shardmill.dataset import shards
from shardmill.dataset.cards import write_cards
from shardmill.dataset.claiming import damaged_files
from shardmill.dataset.folder import DROPPED, MANIFEST, REPAIR, index_name
from shardmill.dataset.ledger import Attempt, Receipts, Stage
from shardmill.dataset.manifest import Description, Manifest, dropped_lines, make_manifest
from shardmill.dataset.shards import Part
from shardmill.dataset.tally import TOLERATED_BAD_INPUTS, Tally
from shardmill.errors import MachineError, ShardmillError
from shardmill.features.schema import Examples, Schema
from shardmill.pipelines.build import Build
from shardmill.pipelines.units import Decide, RunUnits

WRITE = Stage("write", "Writing shards", "examples")
JOIN = Stage("join", "Joining shards", "bytes")

# A part's size in token slots, padding included; a slot takes 4 to 7 bytes of record.
_MIN_PART_SLOTS, _MAX_PART_SLOTS = 2**21, 2**24
_PARTS_FOR_BALANCE = 64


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


def require_usable(
    build: Build[PrepareConfig], inputs: Mapping[str, Tally], expected: Collection[str]
) -> None:
    """Refuses an empty split, or one with too many drops for other reasons than the `expected`."""
    for split, tally in inputs.items():
        used, limit = tally.counts["inputs_used"], build.config.max_bad_fraction
        bad = sum(n for reason, n in tally.dropped.counts.items() if reason not in expected)
        if used and bad <= max(TOLERATED_BAD_INPUTS, limit * (used + bad)):
            continue
        if not tally.dropped.notes:
            raise ShardmillError(f"The {split} split has no inputs. Check that its files have any.")
        note = min(tally.dropped.notes, key=lambda note: note.reason in expected)
        first = f"The first is {note.place} ({note.reason}): {note.detail}"
        listed = build.folder.path(DROPPED)
        build.ledger.publish(DROPPED, dropped_lines(inputs))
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

    def sidecars(self, part: Part) -> dict[str, Iterable[bytes]]:
        """Returns, by their kind, the files that a part has beside its records."""
        return {}

    def account(self, tallies: Mapping[str, Tally]) -> None:  # noqa: B027
        """Enters into each split's final counts the drops that only writing has shown."""

    @abc.abstractmethod
    def describe(self, tallies: Mapping[str, Tally]) -> Description:
        """Returns the task's share of the manifest, given each split's final counts."""


class WriteDataset(beam.PTransform):
    """Turns a collection of one `Plan` into shards, and gives a collection of one manifest.

    If `tidy`, it removes the working files too.
    """

    def __init__(self, build: Build[PrepareConfig], tidy: bool) -> None:
        super().__init__()
        self._build, self._tidy = build, tidy

    def expand(self, plan: Any) -> Any:
        build = self._build
        written = (
            plan
            | "ListParts" >> Decide(functools.partial(_list_parts, build))
            | RunUnits(build.ledger, WRITE, functools.partial(write_part, build), plan)
        )
        joined = (
            written
            | "ListJoins" >> Decide(functools.partial(_list_joins, build))
            | RunUnits(build.ledger, JOIN, shards.join_pieces)
        )
        finish = functools.partial(_finish, build, self._tidy)
        return joined | "WriteManifest" >> Decide(finish, written, plan)


@dataclasses.dataclass(frozen=True)
class _AllParts:
    """A list of parts that is made only as it is read. Counts are by split."""

    parts: Mapping[str, int]
    shards: Mapping[str, int | None]

    def __len__(self) -> int:
        return sum(self.parts.values())

    def __iter__(self) -> Iterator[Part]:
        for split, parts in self.parts.items():
            for number in range(parts):
                yield Part(split, number, parts, self.shards.get(split) or parts)


def _to_repair(build: Build[PrepareConfig]) -> set[str] | None:
    """Returns the files to write, if the rest of the dataset is finished."""
    repair = files.read_json(build.folder.path(REPAIR))
    return set(repair["files"]) if repair else None


def _list_parts(build: Build[PrepareConfig], plan: Plan) -> _AllParts | dict[int, Part]:
    """A part has the same number in a repair as in the whole build, and so has a join."""
    parts = _AllParts(plan.parts, {"train": build.config.num_shards})
    if damaged := _to_repair(build):
        return {n: part for n, part in enumerate(parts) if damaged.intersection(part.final_files())}
    return parts


def write_part(
    build: Build[PrepareConfig], attempt: Attempt, part: Part, plan: Plan
) -> dict[str, Any]:
    examples, schema = plan.examples(part), plan.schemas[part.split]
    result = shards.write_part(attempt, part, examples, schema, build.config.compression)
    result["sidecars"] = [
        shards.write_sidecar(attempt, part, kind, data)
        for kind, data in plan.sidecars(part).items()
    ]
    return result


def _list_joins(build: Build[PrepareConfig], written: Receipts) -> dict[int, list[Any]]:
    """Numbers each shard that needs joining by its first part, which begins no other such."""
    joins: dict[str, tuple[int, list[Any]]] = {}
    damaged = _to_repair(build)
    for receipt in written:
        for piece in receipt.result["pieces"]:
            wanted = not damaged or damaged & {piece["shard"], index_name(piece["shard"])}
            if wanted and piece["file"] != piece["shard"]:
                joins.setdefault(piece["shard"], (receipt.unit, []))[1].append(piece)
    return dict(joins.values())


def _finish(
    build: Build[PrepareConfig], tidy: bool, joined: Receipts, written: Receipts, plan: Plan
) -> Manifest:
    """An earlier attempt may have written the manifest, and died while tidying."""
    manifest: Manifest = files.read_json(build.folder.path(MANIFEST))
    if not (manifest and build.ledger.holds_folder()):
        repair = files.read_json(build.folder.path(REPAIR))
        manifest = repair["manifest"] if repair else _describe(build, joined, written, plan)
        if damaged := damaged_files(build.folder, manifest):
            if repair:
                build.ledger.publish(REPAIR, files.json_bytes(repair | {"files": damaged}))
            raise MachineError(
                f"{build.folder.path(damaged[0])} was removed or changed during the job. Run the "
                "same command again."
            )
        build.ledger.require_open()
        write_cards(build.folder, manifest, replace=not repair)
        build.ledger.publish(MANIFEST, files.json_bytes(manifest))
    if tidy:
        build.ledger.close()
    return manifest


def _describe(
    build: Build[PrepareConfig], joined: Receipts, written: Receipts, plan: Plan
) -> Manifest:
    """Adds up the receipts. Also writes the list of drops."""
    whole = {receipt.result["file"]: receipt.result for receipt in joined}
    tallies = {split: Tally.sum([tally]) for split, tally in plan.inputs.items()}
    entries: dict[str, dict[str, dict[str, Any]]] = {split: {} for split in plan.inputs}
    sidecars: dict[str, list[dict[str, Any]]] = {split: [] for split in plan.inputs}
    for receipt in written:
        split = receipt.result["split"]
        sidecars[split] += receipt.result["sidecars"]
        tallies[split].add_json(receipt.result["tally"], {})
        for piece in receipt.result["pieces"]:
            entry = {sys.intern(key): value for key, value in piece.items() if key != "shard"}
            entries[split][piece["shard"]] = whole.get(piece["shard"], entry)

    plan.account(tallies)
    build.ledger.publish(DROPPED, dropped_lines(tallies))
    return make_manifest(
        plan.describe(tallies),
        build.settings,
        build.tokenizer_identity,
        plan.schemas,
        tallies,
        {split: list(by_name.values()) for split, by_name in entries.items()},
        sidecars,
    )
