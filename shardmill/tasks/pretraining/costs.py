"""The stages of a whole pretraining build, for its estimate."""

import math
from collections.abc import Iterator, Mapping, Sequence

from shardmill import files
from shardmill.builds import shuffle
from shardmill.files import InputFile
from shardmill.pipelines.plan.costs import StageCost
from shardmill.pipelines.read.corpus import joined_bytes_for, slice_bytes_for
from shardmill.readers.corpora import corpus_files, members
from shardmill.tasks.pretraining.token_store import COMPRESSED_ID_BYTES, ID_BYTES

_COPY_BYTES_A_BYTE, _SCAN_READS = 0.4, 4
_SHUFFLE_SECONDS_A_TOKEN = 1e-8
_UNIT_FILL = 0.85  # Whole files and segments seldom fill a unit.


def reading_costs(
    inputs: Sequence[InputFile], size: float, is_copied: bool, splits: int, is_remote: bool
) -> list[StageCost]:
    """Returns the stages up to tokenizing. `size` is that of the text, once unpacked."""
    stored, most = sum(file.size for file in inputs), slice_bytes_for(int(size))
    texts = [file.size * size / max(1, stored) for file in inputs]
    extents = sum(math.ceil(text / most) for text in texts)
    slices = max(extents * (size >= most * len(inputs) / 2), size / most)
    joined = max(1, joined_bytes_for(int(size)) * is_remote * slices // size)
    span = size / extents + 2 * corpus_files.WINDOW_BYTES
    reads = extents * math.ceil(span / files.MAX_READ_BYTES)
    large = sum(text > 9 * corpus_files.WINDOW_BYTES for text in texts)
    scanned = min(len(inputs), math.ceil(stored / slice_bytes_for(stored)))
    scan = StageCost(scanned, len(inputs) + large * _SCAN_READS * (1 + is_copied))
    shares = max(scanned, stored / members.SHARE_BYTES)
    unpack = StageCost(shares, 2 * shares, 1, stored, size * _COPY_BYTES_A_BYTE)
    tokenize = StageCost(math.ceil(slices / joined), reads, 2 * splits, size)
    return [*[unpack] * is_copied, scan, tokenize]


def shuffling_costs(
    store_files: float, tokens: Mapping[str, tuple[float, float]], parts: Mapping[str, int]
) -> Iterator[StageCost]:
    """`tokens` has each split's tokens in the store, and in all its passes together.

    The last cost has only the reads with which the parts fetch their blocks.
    """
    last_reads = last_bytes = 0.0
    for split, (once, passed) in tokens.items():
        raw, moved = ID_BYTES * once, COMPRESSED_ID_BYTES * passed
        reads = store_files * (2 + math.ceil(raw / store_files / files.MAX_READ_BYTES))
        units = min(store_files, math.ceil(moved / shuffle.UNIT_BYTES / _UNIT_FILL))
        read, outer = raw, parts[split]
        for width in shuffle.widths_for(outer, shuffle.levels_for(outer)):
            yield StageCost(units, reads, 1, read, moved, _SHUFFLE_SECONDS_A_TOKEN * once)
            ranges = math.ceil(parts[split] / width)
            reads, read, outer = units * math.ceil(outer / width), moved, width
            units = ranges * math.ceil(moved / ranges / shuffle.UNIT_BYTES + 0.1)
        last_reads, last_bytes = last_reads + reads, last_bytes + moved
    yield StageCost(0, last_reads, bytes_read=last_bytes)
