"""What it costs to find a corpus's duplicates, given that only a few are found."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardmill import files
from shardmill.builds import sorted_runs
from shardmill.builds.ledger import Attempt
from shardmill.builds.sorted_runs import SortedRuns
from shardmill.curation.dedup import find_duplicates
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.costs import StageCost
from shardmill.pipelines.plan.duration import cpu_seconds_of
from shardmill.pipelines.read import dedup
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.pipelines.read.timing import SPARE_UNIT
from shardmill.readers.corpora.sampling import SourceSample


def matching_costs(
    build: Build[Any], samples: Mapping[str, SourceSample], items: str, fingerprint: StageCost
) -> tuple[list[StageCost], float]:
    """Returns the stages of one pass, and the requests with which a slice fetches its duplicates.

    `fingerprint` is the first of those stages, without what it writes.
    """
    sampled = [(_entries_in(build, name, one, items), one.factor) for name, one in samples.items()]
    size = sum(factor * entries.nbytes for entries, factor in sampled)

    def seconds() -> float:
        find_duplicates(sampled[0][0][:1])  # This loads code.
        return sum(factor * cpu_seconds_of(find_duplicates, entries) for entries, factor in sampled)

    ranges = len(sorted_runs.ranges_for(size))
    fingerprint = _writing_runs(fingerprint, size)
    sort, each = _regrouping(fingerprint, ranges)
    match = _writing_runs(StageCost(ranges, ranges * each, bytes_read=size, cpu_seconds=seconds), 0)
    sort_back, each = _regrouping(match, fingerprint.units)
    return [fingerprint, *sort, match, *sort_back], each


def _entries_in(build: Build[Any], source: str, sample: SourceSample, items: str) -> Any:
    attempt, dtype = Attempt(build.folder, SPARE_UNIT), dedup.entry_type_for(build.config, items)
    result = dedup.fingerprinting(build, items)(attempt, CorpusSlice(source, sample.extents, 0, 0))
    runs = SortedRuns(build.folder, dtype, result["runs"])
    entries = np.concatenate([np.empty(0, dtype), *runs.read(0, 2**64 - 1)])
    files.remove(map(build.folder.path, attempt.outputs))
    return entries


def _writing_runs(stage: StageCost, size: float) -> StageCost:
    runs = max(1, math.ceil(size / max(1, stage.units) / sorted_runs.RUN_BYTES))
    written = size + stage.units * runs * sorted_runs.TABLE_BYTES
    return dataclasses.replace(stage, files=runs, bytes_written=written, replaces_input=False)


def _regrouping(writing: StageCost, readers: float) -> tuple[list[StageCost], float]:
    """Returns the stage that regroups some runs, if any, and each later reader's requests."""
    runs, size = int(writing.units * writing.files), writing.bytes_written
    if not (units := sorted_runs.regroupings_of(runs)):
        return [], runs * _requests_a_run(writing)
    reads = _requests_a_run(writing) * sum(len(group) for group, _ in units)
    stage = _writing_runs(StageCost(len(units), reads, bytes_read=size), size)
    met = stage.units * stage.files / min(readers, 1 << units[0][1].bits)
    return [stage], met * _requests_a_run(stage)


def _requests_a_run(writing: StageCost) -> int:
    """A large run takes one for its table, and one for its records."""
    size = writing.bytes_written / max(1, writing.units * writing.files) - sorted_runs.TABLE_BYTES
    return 2 if size > sorted_runs.SMALL_RUN_BYTES else 1
