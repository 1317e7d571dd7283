"""Times the stages that read a corpus, on a sample of it. Each result is for the whole corpus."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.builds.ledger import Attempt
from shardmill.config.reading import ReadingConfig
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.duration import cpu_seconds_of, share_left_in_a_long_text
from shardmill.pipelines.read import piping
from shardmill.pipelines.read.slices import CorpusSlice, block_size_for
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.copying import blocks_to_copy
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent
from shardmill.readers.corpora.detecting import detect_format, refine_format
from shardmill.readers.corpora.sampling import SourceSample
from shardmill.readers.corpora.seekable import write_copy

_STRETCHES, _TIMED_BYTES, _TIMED_SECONDS = 8, 32 << 20, 2
_UNPACKED_BLOCKS, _SCANNED_FILES = 8, 4
SPARE_UNIT = 1 << 30  # The sample's units keep their files.


def seconds_to_unpack(config: ReadingConfig, origin: CorpusFile, size: float) -> float:
    """Returns the time to copy `size` bytes of text from files like this one."""
    with files.open_input(origin.file, _TIMED_BYTES // 2) as stream:
        blocks = itertools.islice(blocks_to_copy(origin, stream, config), _UNPACKED_BLOCKS)
        started, (_, length) = time.process_time(), write_copy(blocks, len, 0)
        return (time.process_time() - started) * size / max(1, length)


def seconds_to_scan(
    config: ReadingConfig, samples: Mapping[str, SourceSample], count: int
) -> float:
    """Returns the time to detect the formats of `count` files."""

    def scan(origin: CorpusFile) -> None:
        detect_format(origin.file, config)
        refine_format(origin, config)

    origins = [extent.origin for sample in samples.values() for extent in sample.extents]
    some = origins[:: 1 + len(origins) // _SCANNED_FILES]
    return count * sum(cpu_seconds_of(scan, origin) for origin in some) / max(1, len(some))


def seconds_to_read(
    build: Build[Any], samples: Mapping[str, SourceSample], work: piping.Read
) -> float:
    """Times longer stretches than the sample has, since each unit and extent has a fixed cost."""

    def read(unit: CorpusSlice) -> None:
        work(attempt := Attempt(build.folder, SPARE_UNIT), unit)
        files.remove(map(build.folder.path, attempt.outputs))

    size = sum(sample.factor * sample.size for sample in samples.values())
    block_size, count = block_size_for(int(size)), math.ceil(_STRETCHES / len(samples))
    seconds, timed = 0.0, list[tuple[CorpusSlice, float]]()
    for name, sample in samples.items():
        whole, own = sample.factor * sample.size, list[tuple[CorpusSlice, float]]()
        if not timed:
            read(CorpusSlice(name, sample.extents[:1], 0, block_size))  # This loads code.
        length = int(min(_TIMED_BYTES / len(samples), whole / 4) / count)
        for extents in _stretches_of(sample.extents, count, length):
            unit = CorpusSlice(name, extents, 0, block_size)
            own.append((unit, cpu_seconds_of(read, unit)))
            if sum(taken for _, taken in own) > _TIMED_SECONDS / len(samples):
                break
        seconds += sum(taken for _, taken in own) * whole / max(1, sum(one.size for one, _ in own))
        timed += own
    factor = max(1, size / max(1, sum(unit.size for unit, _ in timed)))
    return seconds * share_left_in_a_long_text(read, timed, factor)


def _stretches_of(extents: Sequence[Extent], count: int, length: int) -> Iterator[list[Extent]]:
    """Yields up to `count` lists of about `length` bytes that do not overlap."""
    step, last = max(1, math.ceil(len(extents) / count)), None
    for first in range(0, len(extents), step):
        longer = (one.lengthened(length) for one in extents[first : first + step])
        stretch = next(corpus_files.group_extents(longer, length))
        head = stretch[0]
        is_same_file = last and (last.origin, last.group) == (head.origin, head.group)
        if not (last and is_same_file and head.first < last.stop):
            last = stretch[-1]
            yield stretch
