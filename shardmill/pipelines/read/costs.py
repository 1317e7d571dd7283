"""The sample of a corpus from which a build is estimated, and what it costs to read the whole."""

import functools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import files, text_encoding
from shardmill.config.reading import ReadingConfig
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.costs import StageCost
from shardmill.pipelines.read import dedup, piping
from shardmill.pipelines.read.copies import worth_sharing
from shardmill.pipelines.read.dedup_costs import matching_costs
from shardmill.pipelines.read.slices import (
    MAX_SLICE_BYTES,
    joined_bytes_for,
    scanned_bytes_for,
    slice_bytes_for,
)
from shardmill.pipelines.read.timing import seconds_to_read, seconds_to_scan, seconds_to_unpack
from shardmill.readers.corpora import corpus_files, members
from shardmill.readers.corpora.copying import is_rewritten
from shardmill.readers.corpora.detecting import detect_format
from shardmill.readers.corpora.sampling import SourceSample, sample_source

_SAMPLED_WINDOWS, _MIN_WINDOWS_PER_SOURCE = 32, 4
_COPY_BYTES_A_BYTE, _SCAN_READS, _REQUESTS_A_PIECE = 0.55, 4, 7

_log = logging.getLogger(__name__)


def sample_sources(
    sources: Mapping[str, Sequence[InputFile]], config: ReadingConfig, scratch: str
) -> dict[str, SourceSample]:
    if dedup.stages_for(config):
        _log.warning("The estimate does not remove duplicates, so the real build may be smaller.")
    windows = max(_MIN_WINDOWS_PER_SOURCE, math.ceil(_SAMPLED_WINDOWS / len(sources)))
    return {name: sample_source(own, config, windows, scratch) for name, own in sources.items()}


def reading_costs(
    build: Build[Any],
    inputs: Sequence[InputFile],
    samples: Mapping[str, SourceSample],
    read: piping.Read,
    outputs: int,
    is_cached: bool,
) -> list[StageCost]:
    """Returns the stages up to the one in which `read` writes `outputs` files for each slice."""
    size = max(1, sum(sample.factor * sample.size for sample in samples.values()))
    stored, most = sum(file.size for file in inputs), slice_bytes_for(int(size))
    texts = [file.size * size / max(1, stored) for file in inputs]
    extents = sum(math.ceil(text / most) for text in texts)
    slices = max(extents * (size >= most * len(inputs) / 2), size / most)
    joined = joined_bytes_for(int(size), files.is_remote(build.config.output_dir))
    units = math.ceil(slices / max(1, joined * slices // size))
    span = size / max(1, extents) + 2 * corpus_files.WINDOW_BYTES
    scanned = min(len(inputs), math.ceil(stored / scanned_bytes_for(stored)))
    unpack = list(_unpacking(build.config, inputs, samples, scanned, units, is_cached))
    reads: float = extents * math.ceil(span / files.MAX_READ_BYTES)
    for stage in unpack:
        # A copy is compressed, so a fetch brings about twice the text. It takes two requests, one
        # for the table. Neighbouring extents share their fetches, but none spans two pieces.
        runs = max(1, min(extents, max(units, size / MAX_SLICE_BYTES) + len(inputs) - 1))
        pieces = units if stage.is_piped else stage.units - scanned
        fetches = runs * math.ceil(size / runs / files.MAX_READ_BYTES / 2) + pieces
        copied = min(1, stage.bytes_written / _COPY_BYTES_A_BYTE / size)
        reads += copied * (2 * fetches - reads)

    def pass_of(work: piping.Read, count: int, lookups: float) -> StageCost:
        seconds = functools.partial(seconds_to_read, build, samples, work)
        return StageCost(units, reads + lookups, count, size, cpu_seconds=seconds)

    large = sum(text > 9 * corpus_files.WINDOW_BYTES for text in texts)
    seconds = functools.partial(seconds_to_scan, build.config, samples, len(inputs))
    scan_reads = len(inputs) + large * _SCAN_READS * (1 + len(unpack))
    scan = StageCost(scanned, scan_reads, cpu_seconds=seconds)
    stages, lookups = [*unpack, scan], 0.0
    for items in dedup.passes_for(build.config):
        fingerprint = pass_of(dedup.fingerprinting(build, items), 1, lookups)
        matching, each = matching_costs(build, samples, items, fingerprint)
        stages += matching
        lookups += each * max(units, size / MAX_SLICE_BYTES)
    return [*stages, pass_of(read, outputs, lookups)]


def _unpacking(
    config: ReadingConfig,
    inputs: Sequence[InputFile],
    samples: Mapping[str, SourceSample],
    least_units: int,
    slices: int,
    is_cached: bool,
) -> Iterator[StageCost]:
    """Yields the stage if some files need a copy. The first of them stands for all."""
    sizes = [(one.origin, own.factor * one.size) for own in samples.values() for one in own.extents]
    if not (copied := [(origin, size) for origin, size in sizes if origin.copy]):
        return
    file, size = copied[0][0].file, sum(size for _, size in copied)
    stored = sum(one.size for one in inputs) * size / max(1, sum(size for _, size in sizes))
    with text_encoding.collecting_encodings():  # The sample has reported it.
        origin = detect_format(file, config)
    is_divisible = not is_rewritten(origin) and members.has_second_share(file)
    shared = sum(inputs[number].size for number in worth_sharing(inputs)) * is_divisible
    units = max(least_units, shared / members.SHARE_BYTES)
    reads = max(2 * units, stored / files.MAX_READ_BYTES)
    seconds = functools.partial(seconds_to_unpack, config, origin, size)
    main = None if is_cached else piping.main_file(inputs)
    is_piped = main is not None and inputs[main] == file and not is_divisible
    written = size * _COPY_BYTES_A_BYTE
    if not is_piped:
        yield StageCost(units, reads, 1, stored, written, seconds)
        return
    # Each share is searched for a member in vain. Each piece is reported, and has a reader.
    shares = 0 if is_rewritten(origin) else len(members.share_starts(file))
    more = 3 * shares + slices * _REQUESTS_A_PIECE
    yield StageCost(1, reads + more, 1, stored, written, seconds, is_piped=True)
