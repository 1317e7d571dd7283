"""Estimates `prepare_corpus` by running it on a sample of each source."""

import dataclasses
import functools
import math
import time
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
from shardmill.pipelines.plan.estimate import summary_of
from shardmill.pipelines.read.costs import reading_costs, sample_sources
from shardmill.pipelines.read.slices import CorpusSlice


def estimate_corpus(
    sources: Mapping[str, Sequence[InputFile]],
    output: str,
    build: Build[CorpusConfig],
    workers: int,
) -> dict[str, Any]:
    """`build` writes to a temporary folder, and `output` is the real one."""
    config = dataclasses.replace(build.config, cache_dir=None, dev_fraction=0, test_fraction=0)
    shares = {"train": 1 - sum(build.config.held_out().values()), **build.config.held_out()}
    build, samples = (
        dataclasses.replace(build, config=config),
        sample_sources(sources, config, build.folder.root),
    )
    totals = dict.fromkeys(("inputs_read", "inputs_used", "text_bytes", "stored", "bytes"), 0.0)
    cleaning = writing = 0.0
    for number, (name, sample) in enumerate(samples.items()):
        clean = functools.partial(clean_slice, build)
        clean(Attempt(build.folder, number), CorpusSlice(name, sample.extents, 0, 0))  # Loads code.
        attempt, started = Attempt(build.folder, number), time.process_time()
        counts = clean(attempt, CorpusSlice(name, sample.extents, 0, 0))["tallies"]["train"][
            "counts"
        ]
        cleaned, kept = time.process_time(), range(counts.get("inputs_used", 0))
        shard = CorpusShard("train", "sample", [StoredRange("train", number, kept, {})])
        counts["bytes"] = write_shard(config, Attempt(build.folder, number), shard)["bytes"]
        counts["stored"] = sum(one["bytes"] for one in attempt.outputs.values())
        cleaning += sample.factor * (cleaned - started)
        writing += sample.factor * (time.process_time() - cleaned)
        totals = {key: total + sample.factor * counts.get(key, 0) for key, total in totals.items()}

    inputs = [file for own in sources.values() for file in own]
    *before, read = reading_costs(inputs, samples, 1, files.is_remote(output))
    read = dataclasses.replace(read, bytes_written=totals["stored"], cpu_seconds=cleaning)
    shards = config.num_shards or count_shards(int(totals["text_bytes"]))
    reads = read.units + shards + math.ceil(totals["stored"] / files.MAX_READ_BYTES)
    write = StageCost(shards, reads, 1, totals["stored"], totals["bytes"], writing)
    counted = {key: totals[key] for key in ("inputs_read", "inputs_used", "bytes")}
    counted["examples"] = totals["inputs_used"]
    whole = sum(sample.factor * sample.size for sample in samples.values())
    share = sum(sample.size for sample in samples.values()) / max(1, whole)
    splits = {n: {k: round(own * v) for k, v in counted.items()} for n, own in shares.items()}
    return summary_of(splits, [*before, read, write], inputs, output, workers, share)
