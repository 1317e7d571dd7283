"""Draws a bounded sample from all over a source, without scanning all of its files."""

import bisect
import collections
import dataclasses
import functools
import io
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, cast

from shardmill import files
from shardmill.config.reading import ReadingConfig
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.copying import blocks_to_copy, is_rewritten, needs_copy, with_copy
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent
from shardmill.readers.corpora.detecting import detect_format, reconcile_formats, refine_format
from shardmill.readers.corpora.seekable import Piece, write_copy

# A decompressor reads ahead, so a shorter prefix would not show the compression ratio.
_MIN_UNPACKED = 2 << 20
_MAX_EXPANSION, _SMALL_READ_BYTES = 32, 16 << 10


@dataclasses.dataclass(frozen=True)
class SourceSample:
    """Some `extents` of a source. The whole source is `factor` times as large."""

    extents: list[Extent]
    factor: float

    @property
    def size(self) -> int:
        return sum(extent.size for extent in self.extents)


def by_source(inputs: Sequence[InputFile]) -> dict[str, list[InputFile]]:
    sources: dict[str, list[InputFile]] = {}
    owners: dict[str, str] = {}
    for file in inputs:
        if owners.setdefault(file.path, file.split) != file.split:
            raise ShardmillError(
                f"{file.path} is in two sources, {owners[file.path]} and {file.split}. Narrow one "
                "of their patterns."
            )
        sources.setdefault(file.split, []).append(file)
    return sources


def sample_source(
    inputs: Sequence[InputFile], config: ReadingConfig, windows: int, scratch: str
) -> SourceSample:
    """Samples about `windows` windows of stored bytes, or all of a source that is smaller.

    From a file that needs a copy, it takes only the start, which it copies into the folder
    `scratch`.
    """
    picks = pick_bytes(inputs, windows)
    peeked = [peek(file, config, wanted, scratch, exactly=True) for file, wanted in picks.items()]
    return sample_peeked(inputs, config, peeked, list(picks.values()))


def sample_peeked(
    inputs: Sequence[InputFile],
    config: ReadingConfig,
    peeked: Sequence[tuple[CorpusFile, int]],
    amounts: Sequence[int],
) -> SourceSample:
    """Samples `amounts` of stored bytes from those files of a source that `peek` has looked at."""
    extents, covered = [], 0.0
    origins = reconcile_formats([origin for origin, _ in peeked], config)
    for origin, (_, stored), wanted in zip(origins, peeked, amounts, strict=True):
        taken = list(origin.sample(min(1, wanted / stored)))
        covered += stored * (sum(one.size for one in taken) / origin.size if origin.size else 1)
        extents += taken
    return SourceSample(extents, max(1, sum(file.size for file in inputs) / max(1, covered)))


def peek(
    file: InputFile, config: ReadingConfig, wanted: int, scratch: str, exactly: bool = False
) -> tuple[CorpusFile, int]:
    """Returns a file with its format detected, and how many of its stored bytes that covers.

    If the file needs a copy, only its start is copied and covered. Unless that is to be counted
    `exactly`, it includes what gzip has read ahead, on which the samples for vocabularies depend.
    """
    origin, stored = detect_format(file, config), file.size
    if needs_copy(origin):
        limit = file.size if origin.format == corpus_files.PARQUET else max(wanted, _MIN_UNPACKED)
        most_blocks = _MAX_EXPANSION * max(limit, _MIN_UNPACKED) // text_files.BLOCK_BYTES
        descriptor, path = tempfile.mkstemp(dir=scratch)
        with files.open_input(file) as stream, os.fdopen(descriptor, "wb") as copy:
            is_rationed = (
                exactly and text_files.compression_of(file) == "gzip" and not is_rewritten(origin)
            )
            source = cast(BinaryIO, _SmallReads(stream)) if is_rationed else stream
            blocks = blocks_to_copy(origin, source, config)
            position = functools.partial(_position_in, stream, file)
            taken = _until(itertools.islice(blocks, most_blocks), position, limit, file.size)
            table, length = write_copy(taken, copy.write, 0)
            # The last block is short. An archive's directory follows it, and is never reached.
            stored = file.size if length % text_files.BLOCK_BYTES else position()
        origin = with_copy(origin, [Piece(path, table, length)])
    return refine_format(origin, config), stored


class _SmallReads(io.RawIOBase):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readinto(self, target: Any) -> int:
        data = self._stream.read(min(len(target), _SMALL_READ_BYTES))
        target[: len(data)] = data
        return len(data)


def _position_in(stream: BinaryIO, file: InputFile) -> int:
    return file.size if stream.closed else stream.tell()


def _until(
    blocks: Iterator[bytes], position: Callable[[], int], limit: int, size: int
) -> Iterator[bytes]:
    """Yields blocks until the `position` is past `limit`, or all of them if it is at the end."""
    for block in blocks:
        yield block
        if limit <= position() < size:
            return


def pick_bytes(inputs: Sequence[InputFile], windows: int) -> dict[InputFile, int]:
    """Returns how many bytes to sample from which files. Each byte has about the same chance."""
    ends, size = list(itertools.accumulate(file.size for file in inputs)), corpus_files.WINDOW_BYTES
    if ends[-1] <= 2 * windows * size:
        return {file: file.size for file in inputs if file.size}
    picks: collections.Counter[InputFile] = collections.Counter()
    for stretch in range(windows):
        at, taken = ends[-1] * (2 * stretch + 1) // (2 * windows), 0
        while at < ends[-1] and taken < size // 2:  # Small files come with their neighbours.
            number = bisect.bisect(ends, at)
            picks[inputs[number]] += (amount := min(size, inputs[number].size))
            at, taken = ends[number], taken + amount
    return dict(picks)
