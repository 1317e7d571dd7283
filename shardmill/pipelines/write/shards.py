"""Writes the parts that a task has planned, and joins them into shards."""

import functools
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
            | RunUnits(build.ledger, WRITE, functools.partial(_write_numbered, build), plan)
        )
        join = functools.partial(shard_writer.join_pieces, build.config.compression)
        joined = (
            written
            | "ListJoins" >> MapSingleton(functools.partial(_list_joins, build))
            | RunUnits(build.ledger, JOIN, join)
        )
        finish = functools.partial(commit_dataset, build, self._clean_up)
        return joined | "WriteManifest" >> MapSingleton(finish, written, plan)


def _to_repair(build: Build[PrepareConfig]) -> set[str] | None:
    """Returns the damaged files if this run repairs a finished dataset, or else None."""
    repair = files.read_json(build.folder.path(REPAIR))
    return set(repair["files"]) if repair else None


def _list_parts(build: Build[PrepareConfig], plan: WritePlan) -> range | dict[int, int]:
    """Returns the numbers of the parts to write. A repair keeps those of the full build."""
    numbers = range(sum(plan.parts.values()))
    if damaged := _to_repair(build):
        return {n: n for n in numbers if damaged.intersection(_part(build, plan, n).final_files())}
    return numbers


def _part(build: Build[PrepareConfig], plan: WritePlan, number: int) -> Part:
    """`number` counts through all the splits."""
    for split, parts in plan.parts.items():
        if number < parts:
            return Part(
                split, number, parts, (split == "train" and build.config.num_shards) or parts
            )
        number -= parts
    raise IndexError(number)


def _write_numbered(
    build: Build[PrepareConfig], attempt: Attempt, number: int, plan: WritePlan
) -> dict[str, Any]:
    return write_part(build, attempt, _part(build, plan, number), plan)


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
