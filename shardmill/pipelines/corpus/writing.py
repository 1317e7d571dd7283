"""Writes a clean corpus's shards, as Parquet or JSON Lines, and then its manifest."""

import contextlib
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import apache_beam as beam
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from zlib_ng import gzip_ng

from shardmill.builds.ledger import Attempt, Receipts, Sink
from shardmill.builds.manifest import dropped_lines, input_counts
from shardmill.config.corpus import CorpusConfig
from shardmill.dataset.folder import DROPPED
from shardmill.dataset.manifest import CORPUS, Manifest, split_sizes
from shardmill.pipelines.build import Build
from shardmill.pipelines.corpus.plan import CorpusPlan, CorpusShard
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.pipelines.write.commit import commit
from shardmill.pipelines.write.shards import WRITE

Columns = Mapping[str, list[str | None]]

_SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "text", "url", "language")])
_ROW_GROUP_BYTES = 16 << 20


class WriteCorpus(beam.PTransform):
    """Turns a collection of one `CorpusPlan` into shards, and outputs one of the manifest."""

    def __init__(self, build: Build[CorpusConfig], clean_up: bool) -> None:
        super().__init__()
        self._build, self._clean_up = build, clean_up

    def expand(self, plan: Any) -> Any:
        build = self._build
        return (
            plan
            | "ListShards" >> MapSingleton(lambda own: own.shards)
            | RunUnits(build.ledger, WRITE, functools.partial(build.run_checked, write_shard))
            | "WriteManifest"
            >> MapSingleton(functools.partial(_commit, build, self._clean_up), plan)
        )


def write_shard(config: CorpusConfig, attempt: Attempt, shard: CorpusShard) -> dict[str, Any]:
    def batches() -> Iterable[Columns]:
        for columns in (found for own in shard.ranges for found in own.read(attempt.folder)):
            attempt.amount += len(columns["id"])
            yield columns

    write = _write_json_lines if config.is_jsonl else _write_parquet
    with attempt.publishing(shard.name) as output:
        write(batches(), Sink(output), config.compression == "gzip")
    return {"file": shard.name, "examples": attempt.amount, **attempt.outputs[shard.name]}


def _write_json_lines(batches: Iterable[Columns], sink: Any, gzipped: bool) -> None:
    encode = msgspec.json.Encoder().encode_lines
    packing = gzip_ng.GzipNGFile("", "wb", 4, sink, 0) if gzipped else contextlib.nullcontext(sink)
    with packing as stream:
        for columns in batches:
            rows = zip(*columns.values(), strict=True)
            stream.write(encode([dict(zip(columns, row, strict=True)) for row in rows]))


def _write_parquet(batches: Iterable[Columns], sink: Any, gzipped: bool) -> None:
    """Statistics of the text would only repeat its first and last values in the footer."""
    options = {"use_dictionary": ["language"], "write_statistics": ["language"]}
    with pq.ParquetWriter(
        sink, _SCHEMA, compression="gzip" if gzipped else "zstd", **options
    ) as writer:
        group, size = [], 0
        for columns in batches:
            group.append(pa.record_batch(dict(columns), _SCHEMA))
            if (size := size + group[-1].nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _commit(
    build: Build[CorpusConfig], clean_up: bool, written: Receipts, plan: CorpusPlan
) -> Manifest:
    return commit(build, clean_up, functools.partial(_describe, build, written, plan))


def _describe(build: Build[CorpusConfig], written: Receipts, plan: CorpusPlan) -> Manifest:
    """Returns the manifest, and writes the list of dropped inputs."""
    splits = {}
    for split, tally in plan.tallies.items():
        shards = [one.result for one in written if plan.shards[one.unit].split == split]
        if (examples := sum(shard["examples"] for shard in shards)) != tally.counts["inputs_used"]:
            raise AssertionError(f"The shards do not add up to the documents kept: {tally}")
        splits[split] = {"examples": examples, **input_counts(split, tally), "shards": shards}
        splits[split]["stats"] = {"text_bytes": tally.counts["text_bytes"]}
    build.ledger.publish(DROPPED, dropped_lines(plan.tallies))
    return {
        "format_version": 2,
        "task": CORPUS,
        "output_format": build.config.output_format,
        "compression": build.config.compression,
        "sources": list(build.config.sources()),
        **split_sizes(splits),
        "config": build.settings,
        **plan.header,
        "splits": splits,
    }
