"""Batches of texts and of token ids, stored as flat arrays for compiled loops."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.simd import LANES, between, trailing_zeros

_NEWLINE, _STRINGS_AT_ONCE = 10, 4096


def offsets_from_lengths(lengths: ArrayLike) -> Ints:
    """Returns the start offset of each item in their concatenation, followed by the total."""
    sums = np.cumsum(lengths, dtype=np.int64)
    return np.concatenate([np.zeros(1, np.int64), sums])


def slices_by_size(sizes: Ints, target_size: int) -> Iterator[slice]:
    """Yields consecutive slices whose `sizes` add up to about `target_size` each.

    If there are no items, it yields one empty slice.
    """
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - 1) // target_size)) + 1
    return itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(sizes)]))


def as_array(data: bytes) -> Bytes:
    """Returns a writable copy of `data`.

    Numba compiles a loop again for read-only arrays, which would double the compile time.
    """
    return np.frombuffer(bytearray(data), np.uint8)


@dataclasses.dataclass(frozen=True)
class Texts:
    """A batch of texts. Text `i` is `data[starts[i]:ends[i]]`, in valid UTF-8."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        """Builds a batch from strings. It drops lone surrogates, which JSON input can contain."""
        texts = list(texts)
        terminated = "\0".join([*texts, ""]).encode(errors="ignore")
        zeros = np.flatnonzero(np.frombuffer(terminated, np.uint8) == 0)
        if len(zeros) == len(texts):
            data, bounds = (
                terminated.replace(b"\0", b""),
                np.append(0, zeros - np.arange(len(zeros))),
            )
        else:
            encoded = [text.encode(errors="ignore") for text in texts]
            data, bounds = b"".join(encoded), offsets_from_lengths(list(map(len, encoded)))
        return cls(as_array(data), bounds[:-1], bounds[1:])

    @classmethod
    def ending_in(cls, data: Bytes, separator: bytes) -> Self:
        """Splits `data` at a one-byte separator, and drops whatever follows the last one."""
        return cls(data, *_split(data, ord(separator)))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, number: int) -> str:
        return str(self.data.data[self.starts[number] : self.ends[number]], "utf-8")

    def __iter__(self) -> Iterator[str]:
        starts = range(0, len(self), _STRINGS_AT_ONCE)
        batches = (self.select(slice(at, at + _STRINGS_AT_ONCE)).strings() for at in starts)
        return itertools.chain.from_iterable(batches)

    def select(self, which: slice | Ids | Ints | Bools) -> "Texts":
        starts = np.ascontiguousarray(self.starts[which], np.int64)
        return Texts(self.data, starts, np.ascontiguousarray(self.ends[which], np.int64))

    def replaced(self, which: Ints, others: "Texts") -> "Texts":
        """Returns a copy with the `others` in place of some texts."""
        starts, ends, size = self.starts.copy(), self.ends.copy(), len(self.data)
        starts[which], ends[which] = others.starts + size, others.ends + size
        return Texts(np.concatenate([self.data, others.data]), starts, ends)

    def strings(self) -> list[str]:
        data = self.data.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [str(data[start:end], "utf-8") for start, end in spans]

    def as_bytes(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def lines(self) -> str:
        """Returns the texts as one string, with a newline after each."""
        return str(_as_lines(self.data, self.starts, self.ends).data, "utf-8")

    def compacted(self) -> "Texts":
        """Returns a copy that holds little besides these texts."""
        bounds = offsets_from_lengths(self.ends - self.starts + 1)
        return Texts(_as_lines(self.data, self.starts, self.ends), bounds[:-1], bounds[1:] - 1)


@compiled
def _split(data: Bytes, separator: int) -> tuple[Ints, Ints]:
    ends, count, whole = np.empty(len(data) + 1, np.int64), 0, len(data) // LANES * LANES
    for at in range(0, whole, LANES):
        mask = between(data, at, separator, separator)
        while mask:
            ends[np.uint64(count)], count, mask = (
                at + trailing_zeros(mask),
                count + 1,
                mask & mask - 1,
            )
    for at in range(whole, len(data)):
        ends[count], count = at, count + (data[at] == separator)
    starts = np.zeros(count, np.int64)
    for text in range(1, count):
        starts[text] = ends[text - 1] + 1
    return starts, ends[:count].copy()


@compiled
def _as_lines(data: Bytes, starts: Ints, ends: Ints) -> Bytes:
    lines, size = np.full((ends - starts).sum() + len(starts), _NEWLINE, np.uint8), 0
    for text in range(len(starts)):
        for step in range(ends[text] - starts[text]):
            lines[np.uint64(size + step)] = data[np.uint64(starts[text] + step)]
        size += ends[text] - starts[text] + 1
    return lines


@dataclasses.dataclass(frozen=True)
class Tokens:
    """The token ids of a batch of texts. Text `i` has `ids[bounds[i]:bounds[i + 1]]`.

    `words` counts the words in all the texts, and `stripped_words` those that lost an accent.
    """

    ids: Ids
    bounds: Ints
    words: int = 0
    stripped_words: int = 0


def flattened(lines: list[list[int]]) -> Tokens:
    bounds = offsets_from_lengths(np.fromiter(map(len, lines), np.int64, len(lines)))
    return Tokens(np.fromiter(itertools.chain.from_iterable(lines), np.int32, bounds[-1]), bounds)


def replaced(tokens: Tokens, which: Ints, others: Tokens) -> Tokens:
    """Puts the ids of the `others` in place of those of some texts, whose numbers must ascend."""
    if not len(which):
        return tokens
    ids, bounds = _splice(tokens.ids, tokens.bounds, which, others.ids, others.bounds)
    return dataclasses.replace(tokens, ids=ids, bounds=bounds)


@compiled
def _splice(ids: Ids, bounds: Ints, which: Ints, others: Ids, edges: Ints) -> tuple[Ids, Ints]:
    spliced, moved = np.empty(len(ids) + len(others), np.int32), np.empty_like(bounds)
    size = first = 0
    for number in range(len(which) + 1):
        stop = which[number] if number < len(which) else len(bounds) - 1
        for text in range(first, stop + 1):
            moved[np.uint64(text)] = bounds[np.uint64(text)] - bounds[first] + size
        size = append_ids(spliced, size, ids, bounds[first], bounds[stop])
        if number < len(which):
            size = append_ids(spliced, size, others, edges[number], edges[number + 1])
        first = stop + 1
    return spliced[:size], moved


@compiled_without_refcounts
def append_ids(out: Ids, size: int, ids: Ids, start: int, stop: int) -> int:
    """Copies `ids[start:stop]` to `out[size:]`, and returns where that ends."""
    for step in range(stop - start):
        out[np.uint64(size) + np.uint64(step)] = ids[np.uint64(start) + np.uint64(step)]
    return size + stop - start


@compiled
def flags_of(ids: Ids, flags: Bools) -> Bools:
    """Returns `flags[ids]`. NumPy would first convert the ids to 64 bits."""
    found = np.empty(len(ids), np.bool_)
    for place in range(len(ids)):
        found[place] = flags[np.uint64(ids[place])]
    return found
