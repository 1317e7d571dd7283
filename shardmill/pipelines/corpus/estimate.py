"""Estimates `prepare_corpus` by running it on a sample of each source."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.builds.ledger import Attempt
from shardmill.config.corpus import CorpusConfig
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.corpus.cleaning import StoredRange, clean_slice
from shardmill.pipelines.corpus.plan import CorpusShard, count_shards
from shardmill.pipelines.corpus.writing import write_shard
from shardmill.pipelines.plan.costs import StageCost
from shardmill.pipelines.plan.duration import cpu_seconds_of
from shardmill.pipelines.plan.estimate import summary_of
from shardmill.pipelines.read.costs import reading_costs, sample_sources
from shardmill.pipelines.read.slices import CorpusSlice


def estimate_corpus(
    sources: Mapping[str, Sequence[InputFile]],
    output: str,
    build: Build[CorpusConfig],
    workers: int | None,
) -> dict[str, Any]:
    """`build` writes to a temporary folder, and `output` is the real one."""
    is_cached = bool(build.config.cache_dir)
    config = dataclasses.replace(build.config, cache_dir=None, dev_fraction=0, test_fraction=0)
    shares = {"train": 1 - sum(build.config.held_out().values()), **build.config.held_out()}
    build, samples = (
        dataclasses.replace(build, config=config),
        sample_sources(sources, config, build.folder.root),
    )
    totals = dict.fromkeys(("inputs_read", "inputs_used", "text_bytes", "stored", "bytes"), 0.0)
    clean, shards = functools.partial(clean_slice, build), []
    for number, (name, sample) in enumerate(samples.items()):
        attempt = Attempt(build.folder, number)
        counts = clean(attempt, CorpusSlice(name, sample.extents, 0, 0))["tallies"]["train"][
            "counts"
        ]
        kept = range(counts.get("inputs_used", 0))
        shard = CorpusShard("train", "sample", [StoredRange("train", number, kept, {})])
        counts["bytes"] = write_shard(config, Attempt(build.folder, number), shard)["bytes"]
        counts["stored"] = sum(one["bytes"] for one in attempt.outputs.values())
        shards.append((shard, sample.factor))
        totals = {key: total + sample.factor * counts.get(key, 0) for key, total in totals.items()}

    def writing() -> float:
        attempt = Attempt(build.folder, 0)
        return sum(n * cpu_seconds_of(write_shard, config, attempt, shard) for shard, n in shards)

    inputs = [file for own in sources.values() for file in own]
    *before, read = reading_costs(build, inputs, samples, clean, 1, is_cached)
    read = dataclasses.replace(read, bytes_written=totals["stored"])
    count = config.num_shards or count_shards(int(totals["text_bytes"]))
    reads = read.units + count + math.ceil(totals["stored"] / files.MAX_READ_BYTES)
    write = StageCost(count, reads, 1, totals["stored"], totals["bytes"], writing)
    counted = {key: totals[key] for key in ("inputs_read", "inputs_used", "bytes")}
    counted["examples"] = totals["inputs_used"]
    whole = sum(sample.factor * sample.size for sample in samples.values())
    share = sum(sample.size for sample in samples.values()) / max(1, whole)
    splits = {n: {k: round(own * v) for k, v in counted.items()} for n, own in shares.items()}
    return summary_of(splits, [*before, read, write], inputs, output, workers, share)
