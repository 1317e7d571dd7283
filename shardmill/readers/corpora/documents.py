"""Many documents, each a run of lines."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from shardmill.compiling import Bytes, Flags, Ints
from shardmill.readers.chunks import Remark
from shardmill.readers.corpora.windows import BEFORE_BLANK_LINE
from shardmill.tokenization.batches import Texts, as_array, bounds_of


@dataclasses.dataclass(frozen=True)
class Documents:
    """Document `d` has the sentences from `first_sentences[d]` up to `first_sentences[d + 1]`.

    `lines` says where each starts, counting from 0 at the start of the extent, and `next_line` is
    where the following passage does. The `dropped` are no longer among them.
    """

    sentences: Texts
    first_sentences: Ints
    lines: Ints
    next_line: int
    dropped: Sequence[Remark] = ()
    repaired: Sequence[Remark] = ()

    @classmethod
    def of(cls, texts: Sequence[bytes], lines: Sequence[int], next_line: int) -> "Documents":
        """Takes the text of each, in valid UTF-8. Its blank lines mean nothing."""
        data = b"\n".join([*texts, b""])
        sentences = lines_in(as_array(data)).select(filled_lines(data))
        starts = bounds_of([len(text) + 1 for text in texts])
        firsts = np.searchsorted(sentences.starts, starts)
        return cls(sentences, firsts, np.array(lines, np.int64), next_line)

    def __len__(self) -> int:
        return len(self.lines)

    def remarked(self, dropped: Sequence[Remark], repaired: Sequence[Remark]) -> "Documents":
        return dataclasses.replace(
            self, dropped=[*self.dropped, *dropped], repaired=[*self.repaired, *repaired]
        )

    def without(self, drops: Sequence[tuple[int, str, str]]) -> "Documents":
        """Drops documents, each given by its place, a reason and a detail."""
        if not drops:
            return self
        kept, sizes = np.ones(len(self), np.bool_), np.diff(self.first_sentences)
        kept[[place for place, _, _ in drops]] = False
        remarks = [Remark(why, int(self.lines[at]), detail) for at, why, detail in sorted(drops)]
        return dataclasses.replace(
            self.remarked(remarks, ()),
            sentences=self.sentences.select(np.repeat(kept, sizes)),
            first_sentences=bounds_of(sizes[kept]),
            lines=self.lines[kept],
        )


def lines_in(data: Bytes) -> Texts:
    """A newline must close the last."""
    ends = np.flatnonzero(data == ord("\n"))
    return Texts(data, np.concatenate([[0], ends + 1])[:-1], ends)


def filled_lines(data: bytes) -> Flags:
    """Says which lines hold more than spaces."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    blank_starts = [found.start() for found in BEFORE_BLANK_LINE.finditer(b"\n" + data)]
    filled = np.ones(len(ends), np.bool_)
    filled[np.searchsorted(ends, blank_starts)] = False
    return filled
