"""The sample of a corpus from which a build is estimated, and what it costs to read the whole."""

import logging
import math
from collections.abc import Mapping, Sequence

from shardmill import files
from shardmill.config.reading import ReadingConfig
from shardmill.files import InputFile
from shardmill.pipelines.plan.costs import StageCost
from shardmill.pipelines.read import dedup
from shardmill.pipelines.read.copies import worth_sharing
from shardmill.pipelines.read.slices import joined_bytes_for, scanned_bytes_for, slice_bytes_for
from shardmill.readers.corpora import corpus_files, members
from shardmill.readers.corpora.sampling import SourceSample, sample_source

_SAMPLED_WINDOWS, _MIN_WINDOWS_PER_SOURCE = 32, 4
_COPY_BYTES_A_BYTE, _SCAN_READS = 0.55, 4

_log = logging.getLogger(__name__)


def sample_sources(
    sources: Mapping[str, Sequence[InputFile]], config: ReadingConfig, scratch: str
) -> dict[str, SourceSample]:
    if dedup.stages_for(config):
        _log.warning("The estimate does not remove duplicates, so the real build may be smaller.")
    windows = max(_MIN_WINDOWS_PER_SOURCE, math.ceil(_SAMPLED_WINDOWS / len(sources)))
    return {name: sample_source(own, config, windows, scratch) for name, own in sources.items()}


def reading_costs(
    inputs: Sequence[InputFile], samples: Mapping[str, SourceSample], outputs: int, is_remote: bool
) -> list[StageCost]:
    """Returns the stages up to the one that writes `outputs` files for each slice."""
    size = max(1, sum(sample.factor * sample.size for sample in samples.values()))
    is_copied = any(extent.origin.copy for own in samples.values() for extent in own.extents)
    stored, most = sum(file.size for file in inputs), slice_bytes_for(int(size))
    texts = [file.size * size / max(1, stored) for file in inputs]
    extents = sum(math.ceil(text / most) for text in texts)
    slices = max(extents * (size >= most * len(inputs) / 2), size / most)
    joined = max(1, joined_bytes_for(int(size), is_remote) * slices // size)
    span = size / extents + 2 * corpus_files.WINDOW_BYTES
    reads = extents * math.ceil(span / files.MAX_READ_BYTES)
    large = sum(text > 9 * corpus_files.WINDOW_BYTES for text in texts)
    scanned = min(len(inputs), math.ceil(stored / scanned_bytes_for(stored)))
    scan = StageCost(scanned, len(inputs) + large * _SCAN_READS * (1 + is_copied))
    shared = sum(inputs[number].size for number in worth_sharing(inputs))
    shares = max(scanned, shared / members.SHARE_BYTES)
    unpack = StageCost(
        shares, max(2 * shares, stored / files.MAX_READ_BYTES), 1, stored, size * _COPY_BYTES_A_BYTE
    )
    read = StageCost(math.ceil(slices / joined), reads, outputs, size)
    return [*[unpack] * is_copied, scan, read]
