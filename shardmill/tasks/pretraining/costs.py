"""The stages that shuffle a pretraining build's blocks, for its estimate."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping

from shardmill import files
from shardmill.builds import shuffle
from shardmill.pipelines.plan.costs import StageCost
from shardmill.tasks.pretraining.token_store import COMPRESSED_ID_BYTES, ID_BYTES

_SHUFFLE_SECONDS_A_TOKEN = 1e-8
_UNIT_FILL = 0.85  # Whole files and segments seldom fill a unit.


def shuffling_costs(
    store_files: float, tokens: Mapping[str, tuple[float, float]], parts: Mapping[str, int]
) -> Iterator[StageCost]:
    """`tokens` has each split's tokens in the store, and in all its passes together.

    The last cost has only the reads with which the parts fetch their blocks.
    """
    last_reads = last_bytes = 0.0
    for split, (once, passed) in tokens.items():
        # A part that needs a block in several passes gets it once.
        raw, moved = ID_BYTES * once, COMPRESSED_ID_BYTES * min(passed, once * parts[split])
        held = COMPRESSED_ID_BYTES * once / store_files
        shares = store_files * max(1, math.ceil(held / shuffle.UNIT_BYTES))
        reads = shares * (2 + math.ceil(raw / shares / files.MAX_READ_BYTES))
        units = min(shares, math.ceil(moved / shuffle.UNIT_BYTES / _UNIT_FILL))
        read, outer = raw, parts[split]
        seconds = functools.partial(operator.mul, _SHUFFLE_SECONDS_A_TOKEN, once)
        for width in shuffle.widths_for(outer, shuffle.levels_for(outer)):
            yield StageCost(units, reads, 1, read, moved, seconds)
            ranges = math.ceil(parts[split] / width)
            reads, read, outer = units * math.ceil(outer / width), moved, width
            units = ranges * math.ceil(moved / ranges / shuffle.UNIT_BYTES + 0.1)
        last_reads, last_bytes = last_reads + reads, last_bytes + moved
    yield StageCost(0, last_reads, bytes_read=last_bytes)
