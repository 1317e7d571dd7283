"""Many texts, and their tokens, in a few flat arrays."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shardmill.compiling import Bytes, Flags, Ids, Ints


def bounds_of(lengths: ArrayLike) -> Ints:
    """Returns where items of these lengths start when laid end to end, and where the last ends."""
    sums = np.cumsum(lengths, dtype=np.int64)
    return np.concatenate([np.zeros(1, np.int64), sums])


def as_array(data: bytes) -> Bytes:
    """Returns a writable copy: compiling loops for read-only arrays too would double the wait."""
    return np.frombuffer(bytearray(data), np.uint8)


@dataclasses.dataclass(frozen=True)
class Texts:
    """Text `i` is `data[starts[i]:ends[i]]`, in valid UTF-8."""

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        texts = list(texts)
        try:
            encoded = list(map(str.encode, texts))
        except UnicodeEncodeError:  # Half a character, as JSON can hold.
            encoded = [text.encode(errors="ignore") for text in texts]
        bounds = bounds_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        return cls(as_array(b"".join(encoded)), bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, which: slice | Ints | Flags) -> "Texts":
        starts, ends = (np.ascontiguousarray(edges[which]) for edges in (self.starts, self.ends))
        return Texts(self.data, starts, ends)

    def strings(self) -> list[str]:
        data = self.data.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [str(data[start:end], "utf-8") for start, end in spans]


@dataclasses.dataclass(frozen=True)
class Tokens:
    """Text `i` has the ids `ids[bounds[i]:bounds[i + 1]]`.

    Of all the texts' `words`, `stripped_words` lost a combining mark on the way.
    """

    ids: Ids
    bounds: Ints
    words: int = 0
    stripped_words: int = 0

    def lists(self) -> list[list[int]]:
        return [self.ids[a:b].tolist() for a, b in itertools.pairwise(self.bounds)]
