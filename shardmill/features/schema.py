"""The schema of a task's records, and the batches in which a task passes them to the writer."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Ints
from shardmill.tokenization.batches import offsets_from_lengths


@dataclasses.dataclass(frozen=True)
class Feature:
    """One feature of a `tf.train.Example`. A scalar has the shape `()`, and a string `(1,)`.

    A feature that is not `padded` is stored with one value per token, and `shape` is its maximum.
    """

    name: str
    dtype: Literal["int64", "float32", "string"]
    shape: tuple[int, ...]
    help: str
    padded: bool = True


Schema = tuple[Feature, ...]


@dataclasses.dataclass(frozen=True)
class Batch:
    """Examples as one array per feature, with a row per example.

    `lengths` are in tokens, without padding. `counts` are added up into the split's statistics.
    """

    columns: Mapping[str, NDArray[Any]]
    lengths: Ints
    counts: Mapping[str, int]

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        first = batches[0]
        return cls(
            {
                name: np.concatenate([one.columns[name] for one in batches])
                for name in first.columns
            },
            np.concatenate([one.lengths for one in batches]),
            {name: sum(one.counts[name] for one in batches) for name in first.counts},
        )


class Examples(Protocol):
    """A part's examples, in their final order, built only as the writer asks for them."""

    def __len__(self) -> int: ...

    def batch(self, start: int, stop: int) -> Batch: ...


class JoinedExamples:
    """Concatenates the examples of several chunks. Only one chunk is open at a time."""

    def __init__(
        self, chunks: Sequence[int], counts: Sequence[int], open_chunk: Callable[[int], Examples]
    ) -> None:
        self._chunks, self._bounds = chunks, offsets_from_lengths(counts).tolist()
        self._open = functools.lru_cache(1)(open_chunk)

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def batch(self, start: int, stop: int) -> Batch:
        spans = zip(self._chunks, self._bounds, self._bounds[1:], strict=False)
        return Batch.join(
            [
                self._open(chunk).batch(max(start, low) - low, min(stop, high) - low)
                for chunk, low, high in spans
                if max(start, low) < min(stop, high)
            ]
        )
