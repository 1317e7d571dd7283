"""Writes the parts that a task has planned, and joins them into shards."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam

from shardmill import files
from shardmill.builds import shard_writer
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.shard_writer import Part, files_of_shard
from shardmill.config.prepare import PrepareConfig
from shardmill.dataset.folder import REPAIR
from shardmill.pipelines.build import Build, free_tokenizer_memory
from shardmill.pipelines.plan.parts import WritePlan
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.pipelines.write.commit import commit_dataset

WRITE = Stage("write", "Writing shards", "examples")
JOIN = Stage("join", "Joining shards", "bytes")


class WriteDataset(beam.PTransform):
    """Turns a collection of one `WritePlan` into shards, and outputs a collection of one manifest.

    With `clean_up`, it also removes the working files.
    """

    def __init__(self, build: Build[PrepareConfig], clean_up: bool) -> None:
        super().__init__()
        self._build, self._clean_up = build, clean_up

    def expand(self, plan: Any) -> Any:
        build = self._build
        written = (
            plan
            | "ListParts" >> MapSingleton(functools.partial(_list_parts, build))
            | RunUnits(build.ledger, WRITE, functools.partial(write_part, build), plan)
        )
        join = functools.partial(shard_writer.join_pieces, build.config.compression)
        joined = (
            written
            | "ListJoins" >> MapSingleton(functools.partial(_list_joins, build))
            | RunUnits(build.ledger, JOIN, join)
        )
        finish = functools.partial(commit_dataset, build, self._clean_up)
        return joined | "WriteManifest" >> MapSingleton(finish, written, plan)


@dataclasses.dataclass(frozen=True)
class _AllParts:
    """A lazy list of all parts. `parts` and `shards` give each split's counts."""

    parts: Mapping[str, int]
    shards: Mapping[str, int | None]

    def __len__(self) -> int:
        return sum(self.parts.values())

    def __iter__(self) -> Iterator[Part]:
        for split, parts in self.parts.items():
            for number in range(parts):
                yield Part(split, number, parts, self.shards.get(split) or parts)


def _to_repair(build: Build[PrepareConfig]) -> set[str] | None:
    """Returns the damaged files if this run repairs a finished dataset, or else None."""
    repair = files.read_json(build.folder.path(REPAIR))
    return set(repair["files"]) if repair else None


def _list_parts(build: Build[PrepareConfig], plan: WritePlan) -> _AllParts | dict[int, Part]:
    """Returns the parts to write. In a repair, they keep their numbers from the full build."""
    parts = _AllParts(plan.parts, {"train": build.config.num_shards})
    if damaged := _to_repair(build):
        return {n: part for n, part in enumerate(parts) if damaged.intersection(part.final_files())}
    return parts


def write_part(
    build: Build[PrepareConfig], attempt: Attempt, part: Part, plan: WritePlan
) -> dict[str, Any]:
    free_tokenizer_memory(build.ledger.fingerprint)
    examples, schema = plan.examples(part), plan.schemas[part.split]
    result = shard_writer.write_part(attempt, part, examples, schema, build.config.compression)
    result["sidecars"] = [
        shard_writer.write_sidecar(attempt, part, kind, data)
        for kind, data in plan.sidecars(part).items()
    ]
    return result


def _list_joins(build: Build[PrepareConfig], written: Receipts) -> dict[int, list[Any]]:
    """Returns the pieces of each shard that needs joining.

    The key is the number of the shard's first part, which is unique among such shards.
    """
    joins: dict[str, tuple[int, list[Any]]] = {}
    damaged = _to_repair(build)
    for receipt in written:
        for piece in receipt.result["pieces"]:
            wanted = not damaged or damaged.intersection(files_of_shard(piece["shard"]))
            if wanted and piece["file"] != piece["shard"]:
                joins.setdefault(piece["shard"], (receipt.unit, []))[1].append(piece)
    return dict(joins.values())
