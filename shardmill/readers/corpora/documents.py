"""A batch of documents, each a sequence of lines, stored as flat arrays."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from shardmill.jit import Bools, Ints
from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.cutting import cuts_in, fallback_cut, lines_in
from shardmill.readers.corpora.windows import BLANK
from shardmill.tokenization.batches import Texts, as_array, offsets_from_lengths

_MAY_OPEN_SPACE = np.isin(np.arange(256), [*range(0x21), 0xC2, 0xE1, 0xE2, 0xE3])


@dataclasses.dataclass(frozen=True)
class Documents:
    """Document `d` has the sentences from `first_sentences[d]` up to `first_sentences[d + 1]`.

    `lines` has each document's first line, counting from 0 at the start of the extent, and
    `next_line` is the first line of the next passage. `pieces` marks the documents that were cut
    from a longer one. Those in `dropped` have already been removed.
    """

    sentences: Texts
    first_sentences: Ints
    lines: Ints
    pieces: Bools
    next_line: int
    dropped: Sequence[LineIssue] = ()
    repaired: Sequence[LineIssue] = ()

    @classmethod
    def of(cls, found: Sequence[tuple[bytes, int, bool]], next_line: int) -> "Documents":
        """Builds a batch from (valid UTF-8 text, first line, is a piece) tuples."""
        texts, lines, pieces = zip(*found, strict=True) if found else ((), (), ())
        data = b"\n".join([*texts, b""])
        sentences = (whole := lines_in(as_array(data))).select(non_blank(whole))
        starts = offsets_from_lengths([len(text) + 1 for text in texts])
        firsts = np.searchsorted(sentences.starts, starts)
        return cls(
            sentences, firsts, np.array(lines, np.int64), np.array(pieces, np.bool_), next_line
        )

    def __len__(self) -> int:
        return len(self.lines)

    def with_issues(
        self, dropped: Sequence[LineIssue], repaired: Sequence[LineIssue]
    ) -> "Documents":
        return dataclasses.replace(
            self, dropped=[*self.dropped, *dropped], repaired=[*self.repaired, *repaired]
        )

    def without(self, drops: Sequence[tuple[int, str, str]]) -> "Documents":
        """Returns the batch without some documents, each given as (index, reason, detail)."""
        if not drops:
            return self
        kept, sizes = np.ones(len(self), np.bool_), np.diff(self.first_sentences)
        kept[[place for place, _, _ in drops]] = False
        issues = [LineIssue(why, int(self.lines[at]), detail) for at, why, detail in sorted(drops)]
        return dataclasses.replace(
            self.with_issues(issues, ()),
            sentences=self.sentences.select(np.repeat(kept, sizes)),
            first_sentences=offsets_from_lengths(sizes[kept]),
            lines=self.lines[kept],
            pieces=self.pieces[kept],
        )


def non_blank(lines: Texts) -> Bools:
    """Returns a mask of the lines that are not blank. They need not be valid UTF-8."""
    filled = lines.ends > lines.starts
    for line in np.flatnonzero(filled & _MAY_OPEN_SPACE[lines.data[lines.starts]]).tolist():
        filled[line] = not BLANK.fullmatch(lines.data.data, lines.starts[line], lines.ends[line])
    return filled


class DocumentBuilder:
    """Collects whole texts as documents, and cuts the long ones into pieces."""

    def __init__(self) -> None:
        self.dropped: list[LineIssue] = []
        self.repaired: list[LineIssue] = []
        self.size = 0
        self._found: list[tuple[bytes, int, bool]] = []

    def add(self, text: bytes, line: int, long: bool = False) -> None:
        """Adds a document. `long` means that the text is only a part of its document."""
        long, self.size = long or len(text) > corpus_files.WINDOW_BYTES, self.size + len(text) + 1
        pieces = [piece for piece in self._cut(text, line) if piece.strip()] if long else [text]
        self.repaired += [LineIssue("document_cut", line)] * max(0, len(pieces) - 1)
        self._found += [(piece, line, long) for piece in pieces]

    def _cut(self, text: bytes, line: int) -> Iterator[bytes]:
        start, most = 0, corpus_files.WINDOW_BYTES
        for end in (*cuts_in(text), len(text)):
            while end - start > most:
                size, at_line = fallback_cut(text[start + 1 : start + most])
                self.repaired += [LineIssue("line_cut", line)] * (not at_line)
                yield text[start : (start := start + 1 + size)]
            yield text[start : (start := end)]

    def documents(self, next_line: int) -> Iterator[Documents]:
        """Yields the documents in batches of at most about two windows, however long a text was."""
        group: list[tuple[bytes, int, bool]] = []
        size = 0
        for found in self._found:
            if size > 2 * corpus_files.WINDOW_BYTES:
                yield Documents.of(group, next_line)
                group, size = [], 0
            group.append(found)
            size += len(found[0])
        yield Documents.of(group, next_line).with_issues(self.dropped, self.repaired)


def whole(documents: Documents) -> Documents:
    """Makes each document one text, from its first line to its last, with LF between them."""
    lines, firsts = documents.sentences, documents.first_sentences
    filled = np.diff(firsts) > 0
    starts, ends = lines.starts[firsts[:-1][filled]], lines.ends[firsts[1:][filled] - 1]
    data = lines.data
    if len(returns := np.flatnonzero((data[:-1] == ord("\r")) & (data[1:] == ord("\n")))):
        starts, ends = (edges - np.searchsorted(returns, edges) for edges in (starts, ends))
        data = np.delete(data, returns)
    texts = Texts(data, starts, ends)
    return dataclasses.replace(
        documents, sentences=texts, first_sentences=offsets_from_lengths(filled)
    )
