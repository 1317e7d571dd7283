"""Holds a part of the training files out as the dev or test split.

Each input has a key, such as its text, and a stratum, such as its label. Inputs with equal keys
stay together. The keys of a stratum are ordered by a seeded hash: dev takes the first, and test
takes the last.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from numpy.typing import NDArray

from shardmill.builds.array_store import StoredArrays, store_arrays
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.config.prepare import HoldOutConfig
from shardmill.config.settings import Config
from shardmill.errors import ShardmillError
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.chunk_costs import ChunkCosts
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.readers.chunks import ChunkedFile

HASH = Stage("hold_out", "Choosing the splits", "rows")
MAX_STRATIFIED = 10_000_000
"""With more inputs, the hash alone decides, which gives each stratum its share on average."""

Hashes = NDArray[np.uint64]
Chunks = Sequence[ChunkLocation[Any]]
SplitKeys = Callable[[Any], tuple[Sequence[str], Sequence[str] | None]]
"""Returns the key of each input in a parsed chunk, and its stratum if the task has labels."""


class HoldOut(beam.PTransform):
    """Turns one list of chunks into one in which each training chunk recurs for each split."""

    def __init__(self, build: Build[HoldOutConfig], keys_of: SplitKeys) -> None:
        super().__init__()
        self._build, self._keys_of = build, keys_of

    def expand(self, chunks: Any) -> Any:
        build = self._build
        return (
            chunks
            | "ListTrainingChunks" >> MapSingleton(_of_train)
            | RunUnits(build.ledger, HASH, functools.partial(_hash, build, self._keys_of))
            | "Divide" >> MapSingleton(functools.partial(_divide, build), chunks)
        )


def hold_out_here(
    build: Build[HoldOutConfig], keys_of: SplitKeys, chunks: Chunks, costs: ChunkCosts
) -> Chunks:
    """Does the same in this process, for an estimate."""
    training = _of_train(chunks)
    work = (functools.partial(_hash, build, keys_of, chunk=one) for one in training)
    units = [functools.partial(build.ledger.once, HASH, n, one) for n, one in enumerate(work)]
    hashed = costs.run_units(units, sum(chunk.size for chunk in training))
    receipts = Receipts((receipt.unit, receipt.packed()) for receipt in hashed)
    return costs.run_alone(lambda: _divide(build, receipts, chunks))


def with_groups(sources: Iterable[ChunkedFile[Any]], config: Config) -> list[ChunkedFile[Any]]:
    """Has the training files also read the `--group_column`."""
    column = config.grouped_by if isinstance(config, HoldOutConfig) else None
    return [
        one.keeping([column]) if column and one.file.split == "train" else one for one in sources
    ]


def _of_train(chunks: Chunks) -> Chunks:
    return [chunk for chunk in chunks if chunk.source.file.split == "train"]


def _hash(
    build: Build[HoldOutConfig], keys_of: SplitKeys, attempt: Attempt, chunk: ChunkLocation[Any]
) -> dict[str, Any]:
    config, parsed = build.config, chunk.read(build.folder)
    texts, strata = keys_of(parsed)
    if column := config.grouped_by:
        groups = ("" if own[column] is None else str(own[column]).strip() for own in parsed.kept)
        texts = [group or text for group, text in zip(groups, texts, strict=True)]
    keys = _hashes((" ".join(text.casefold().split()) for text in texts), config.random_seed)
    arrays = {"keys": keys, "strata": _hashes(strata, 0) if strata else np.zeros_like(keys)}
    store_arrays(attempt, arrays, HASH.name)
    attempt.amount = len(keys)
    return {}


def _hashes(texts: Iterable[str], seed: int) -> Hashes:
    return keyed_hashes((text.encode(errors="replace") for text in texts), seed)


def keyed_hashes(texts: Iterable[bytes], seed: int) -> Hashes:
    digests = (hashlib.sha256(b"%d %b" % (seed, text)).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _divide(build: Build[HoldOutConfig], receipts: Receipts, chunks: Chunks) -> Chunks:
    fractions, training = build.config.held_out(), _of_train(chunks)
    stored = [StoredArrays(build.folder, unit, HASH.name) for unit in range(len(training))]
    position_of: Callable[[Hashes], NDArray[Any]] = lambda keys: keys / 2.0**64  # noqa: E731
    if 0 < (count := sum(receipt.amount for receipt in receipts)) <= MAX_STRATIFIED:
        columns = zip(*(one.columns("keys", "strata") for one in stored), strict=True)
        position_of = _Positions.of(*map(np.concatenate, columns))
    divided: dict[str, list[ChunkLocation[Any]]] = {split: [] for split in ("train", *fractions)}
    filled = set()
    for chunk, own in zip(training, stored, strict=True):
        positions = position_of(*own.columns("keys"))
        for split, wanted in build.config.masks_of_splits(positions).items():
            if wanted.any() or split == "train":
                divided[split].append(chunk.for_split(split, wanted))
            filled |= {split} if wanted.any() else set()
    for split in sorted(divided.keys() - filled) if count else ():
        way = "Lower the fractions" if split == "train" else f"Raise --{split}_fraction"
        raise ShardmillError(
            f"None of the {count:,} inputs fell to the {split} split, since copies of a text and "
            f"the rows of a group stay together. {way}, or give more input."
        )
    others = (chunk for chunk in chunks if chunk.source.file.split != "train")
    return [*(chunk for own in divided.values() for chunk in own), *others]


@dataclasses.dataclass(frozen=True)
class _Positions:
    """Gives each of the sorted `keys` the share of its stratum's inputs that come before it."""

    keys: Hashes
    positions: NDArray[Any]

    @classmethod
    def of(cls, keys: Hashes, strata: Hashes) -> "_Positions":
        """A key whose inputs lie in several strata counts for the rarest of them."""
        _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
        rarest_first = np.argsort(sizes[codes], kind="stable")
        keys, firsts, copies = np.unique(keys[rarest_first], return_index=True, return_counts=True)
        own = codes[rarest_first][firsts]
        order, totals = np.argsort(own, kind="stable"), np.bincount(own, copies)
        # Strata round their shares in different ways, so that small ones even out.
        middles, rounding = np.empty(len(keys)), (own[order] + 0.5) / len(sizes)
        middles[order] = np.cumsum(copies[order]) - copies[order] * rounding
        return cls(keys, (middles - (np.cumsum(totals) - totals)[own]) / totals[own])

    def __call__(self, keys: Hashes) -> NDArray[Any]:
        return self.positions[np.searchsorted(self.keys, keys)]
