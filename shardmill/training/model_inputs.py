"""Turns the loader's batches into what a model takes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.data.loader import ArrayBatch
from shardmill.features.packing import LENGTHS
from shardmill.models.encoder import EXAMPLE_LENGTHS

POSITION = "position"
"""Each example's place in the stream of examples."""
_WIDE = ("example_id", POSITION)
"""These stay on the host, since they may need 64 bits."""


def select(batch: Mapping[str, NDArray[Any]], names: Collection[str]) -> ArrayBatch:
    """Returns the named features that a batch has. Packed sequences get their `EXAMPLE_LENGTHS`."""
    chosen = {name: batch[name] for name in names if name in batch}
    if LENGTHS[0] in batch and batch[LENGTHS[0]].shape[1] > 1:
        chosen[EXAMPLE_LENGTHS] = batch[LENGTHS[0]] + batch[LENGTHS[1]]
    return chosen


def for_devices(batch: Mapping[str, NDArray[Any]]) -> ArrayBatch:
    return {
        name: np.ascontiguousarray(rows, np.float32 if rows.dtype.kind == "f" else np.int32)
        for name, rows in batch.items()
        if name not in _WIDE
    }
