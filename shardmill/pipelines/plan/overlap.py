"""Counts the dev and test examples whose text is also in the training split."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.builds.array_store import StoredArrays
from shardmill.errors import conjugate
from shardmill.jit import Ints
from shardmill.pipelines.plan.stored_chunks import SplitChunks

_DIGESTS_IN_MEMORY = 1 << 21
EXAMPLE_DIGESTS = "example_digests"


def overlap_stats(chunks: Mapping[str, SplitChunks]) -> dict[str, dict[str, Any]]:
    """Returns each split's `also_in_train`, from the `EXAMPLE_DIGESTS` that its chunks stored."""

    def digests(split: str) -> Callable[[], Iterable[Ints]]:
        return lambda: (one.columns(EXAMPLE_DIGESTS)[0] for one in chunks[split].stored)

    others = chunks.keys() - {"train"} if "train" in chunks else set()
    return {
        split: {"also_in_train": count_shared(digests(split), digests("train"))}
        if split in others
        else {}
        for split in chunks
    }


def digests_of(texts: Iterable[str]) -> Ints:
    digests = (hashlib.sha256(text.encode(errors="replace")).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<i8")


def shared_inputs_warnings(
    stored: Mapping[str, Sequence[StoredArrays]], name: str = EXAMPLE_DIGESTS
) -> Iterator[str]:
    """For a task whose inputs are not its examples. `name` may have a place for the `{split}`."""

    def digests(split: str) -> Callable[[], Iterable[Ints]]:
        return lambda: (one.columns(name.format(split=split))[0] for one in stored[split])

    for split in (split for split in stored if split != "train" and "train" in stored):
        if stored[split] and (shared := count_shared(digests(split), digests("train"))):
            yield (
                f"{shared:,} of the {split} inputs {conjugate(shared, 'are')} also in train, which "
                f"flatters scores on {split}."
            )


def count_shared(ours: Callable[[], Iterable[Ints]], theirs: Callable[[], Iterable[Ints]]) -> int:
    """Counts the digests in `ours` that are also in `theirs`, in rounds that each fit in memory."""
    rounds = 1 + sum(map(len, ours())) // _DIGESTS_IN_MEMORY
    shared = 0
    for turn in range(rounds):
        held = np.sort(np.concatenate([run[run % rounds == turn] for run in ours()]))
        seen = np.zeros(len(held), np.bool_)
        for run in theirs() if len(held) else ():
            places = np.searchsorted(held, run) % len(held)
            seen[places[held[places] == run]] = True
        shared += int(seen[np.searchsorted(held, held)].sum())
    return shared
