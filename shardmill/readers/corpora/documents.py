"""A batch of documents, each a sequence of lines, stored as flat arrays."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shardmill.jit import Bools, Ints
from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.cutting import cuts_in, fallback_cut, lines_in
from shardmill.readers.corpora.windows import BLANK
from shardmill.tokenization.batches import Texts, offsets_from_lengths

_MAY_OPEN_SPACE = np.isin(np.arange(256), [*range(0x21), 0xC2, 0xE1, 0xE2, 0xE3])
_MAY_END_SPACE = np.isin(
    np.arange(256), [*range(0x21), *range(0x80, 0x8B), *b"\x9f\xa0\xa8\xa9\xaf"]
)
EXCERPT_CHARS = 200
_MAX_DROPS_HELD = 1000


class Document(NamedTuple):
    """Valid UTF-8 text that starts at `line`. It is a `piece` if it was cut from a longer one.

    Its `suffix` tells it apart from others with the same id or line.
    """

    text: bytes
    line: int
    piece: bool = False
    id: str = ""
    url: str = ""
    suffix: str = ""

    @property
    def size(self) -> int:
        return len(self.text) + len(self.id) + len(self.url)


@dataclasses.dataclass(frozen=True)
class Documents:
    """Document `d` has the sentences from `first_sentences[d]` up to `first_sentences[d + 1]`.

    `lines` has each document's first line, counting from 0 at the start of the extent, and
    `next_line` is the first line of the next passage. `pieces` marks the documents that were cut
    from a longer one. Those in `dropped` have already been removed. `metadata` may have each
    document's id, suffix, url and language. `edits` counts what cleaning took out of the texts.
    """

    sentences: Texts
    first_sentences: Ints
    lines: Ints
    pieces: Bools
    next_line: int
    dropped: Sequence[LineIssue] = ()
    repaired: Sequence[LineIssue] = ()
    metadata: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    edits: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, found: Sequence[Document], next_line: int) -> "Documents":
        texts, lines, pieces, *named = zip(*found, strict=True) if found else [()] * 6
        metadata = {n: own for n, own in zip(Document._fields[3:], named, strict=True) if any(own)}
        sentences, firsts = _lines_of(texts)
        places = np.array(lines, np.int64), np.array(pieces, np.bool_)
        return cls(sentences, firsts, *places, next_line, metadata=metadata)

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Sequence[str]:
        """Returns each document's id, url or language, which is empty if it is not known."""
        return self.metadata.get(name) or [""] * len(self)

    def with_column(self, name: str, values: Sequence[str]) -> "Documents":
        return dataclasses.replace(self, metadata={**self.metadata, name: values})

    def spans(self) -> Texts:
        """Returns each document from its first line to its last."""
        lines, firsts = self.sentences, self.first_sentences
        filled = np.diff(firsts) > 0
        starts, ends = np.zeros((2, len(self)), np.int64)
        starts[filled] = lines.starts[firsts[:-1][filled]]
        ends[filled] = lines.ends[firsts[1:][filled] - 1]
        return Texts(lines.data, starts, ends)

    def texts(self) -> Texts:
        """Returns the `spans` with LF between the lines."""
        spans = self.spans()
        data, starts, ends = spans.data, spans.starts, spans.ends
        returns = np.flatnonzero(data[:-1] == ord("\r"))
        if len(returns := returns[data[returns + 1] == ord("\n")]):
            starts, ends = (edges - np.searchsorted(returns, edges) for edges in (starts, ends))
            data = np.delete(data, returns)
        return Texts(data, starts, ends)

    def with_texts(self, texts: Sequence[bytes] | Texts) -> "Documents":
        sentences, firsts = _lines_of(texts)
        return dataclasses.replace(self, sentences=sentences, first_sentences=firsts)

    def with_edits(self, **counts: int) -> "Documents":
        edits = collections.Counter(self.edits) + collections.Counter(counts)
        return dataclasses.replace(self, edits=edits)

    def shifted(self, lines: int) -> "Documents":
        """Returns the batch as it is if `lines` more lines come before it."""
        if not lines:
            return self
        dropped, repaired = (
            [LineIssue._make((one[0], one[1] + lines, *one[2:])) for one in issues]
            for issues in (self.dropped, self.repaired)
        )
        places, after = self.lines + lines, self.next_line + lines
        return dataclasses.replace(
            self, lines=places, next_line=after, dropped=dropped, repaired=repaired
        )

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
        issues = self.issues(sorted(drops))
        wanted = kept.tolist()
        return dataclasses.replace(
            self,
            dropped=[*self.dropped, *issues],
            sentences=self.sentences.select(np.repeat(kept, sizes)),
            first_sentences=offsets_from_lengths(sizes[kept]),
            lines=self.lines[kept],
            pieces=self.pieces[kept],
            metadata={k: list(itertools.compress(v, wanted)) for k, v in self.metadata.items()},
        )

    def issues(self, drops: Sequence[tuple[int, str, str]]) -> list[LineIssue]:
        """Describes the documents that are dropped, each given as (index, reason, detail)."""
        if not drops:
            return []
        spans, ids, languages = self.spans(), self.column("id"), self.column("language")
        ends = np.minimum(spans.ends, spans.starts + 4 * EXCERPT_CHARS).tolist()
        data, starts, lines = spans.data.data, spans.starts.tolist(), self.lines.tolist()
        found = []
        for at, reason, detail in drops:
            text = str(data[starts[at] : ends[at]], "utf-8", "ignore")[:EXCERPT_CHARS]
            named = ids[at] or None, languages[at] or None
            found.append(LineIssue(reason, lines[at], detail, *named, text))
        return found


def _lines_of(texts: Sequence[bytes] | Texts) -> tuple[Texts, Ints]:
    """Returns the lines that are not blank, and the first of them in each text."""
    if isinstance(texts, Texts):
        data, sizes = texts.compacted().data, texts.ends - texts.starts
    else:
        data = np.frombuffer(bytearray(b"\n").join([*texts, b""]), np.uint8)
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    lines = lines_in(data)
    sentences, starts = lines.select(non_blank(lines)), offsets_from_lengths(sizes + 1)
    return sentences, np.searchsorted(sentences.starts, starts)


def non_blank(lines: Texts) -> Bools:
    """Returns a mask of the lines from `lines_in` that are not blank. They may be invalid UTF-8."""
    filled = lines.ends > lines.starts
    doubtful = np.flatnonzero(filled & _MAY_OPEN_SPACE[lines.data[lines.starts]])
    first, second = (lines.data[lines.starts[doubtful] + n] for n in (0, 1))
    doubtful = doubtful[(first != 0xE3) | (second == 0x80)]  # Kana also start with that byte.
    doubtful = doubtful[_MAY_END_SPACE[lines.data[lines.ends[doubtful] - 1]]]
    data, starts, ends = lines.data.data, lines.starts[doubtful], lines.ends[doubtful]
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    filled[doubtful] = [not BLANK.fullmatch(data, start, end) for start, end in spans]
    return filled


class DocumentBuilder:
    """Collects whole texts as documents, and cuts the long ones into pieces."""

    def __init__(self) -> None:
        self.dropped: list[LineIssue] = []
        self.repaired: list[LineIssue] = []
        self.size = 0
        self._found: list[Document] = []

    def add(
        self,
        text: bytes,
        line: int,
        long: bool = False,
        id: str = "",
        url: str = "",
        suffix: str = "",
    ) -> None:
        """Adds a document. `long` means that the text is only a part of its document."""
        long = long or len(text) > corpus_files.WINDOW_BYTES
        self.size += len(text) + len(id) + len(url) + 1
        if not long:
            self._found.append(Document(text, line, False, id, url, suffix))
            return
        pieces = [piece for piece in self._cut(text, line) if piece.strip()]
        self.repaired += [LineIssue("document_cut", line)] * max(0, len(pieces) - 1)
        for number, piece in enumerate(pieces):
            own = suffix + f"#{number + 1}" * bool(number)
            self._found.append(Document(piece, line, long, id, url, own))

    def taken_if_full(self, next_line: int = 0) -> Iterable[Documents]:
        """Returns the documents and starts anew, if they fill a window."""
        if self.size < corpus_files.WINDOW_BYTES and len(self.dropped) < _MAX_DROPS_HELD:
            return ()
        return self.taken(next_line)

    def taken(self, next_line: int) -> list[Documents]:
        """Returns the documents, and starts anew."""
        taken = list(self.documents(next_line))
        self.dropped, self.repaired, self.size, self._found = [], [], 0, []
        return taken

    def _cut(self, text: bytes, line: int) -> Iterator[bytes]:
        start, most = 0, corpus_files.WINDOW_BYTES
        for end in (*cuts_in(text), len(text)):
            while end - start > most:
                size, at_line = fallback_cut(text[start + 1 : start + most])
                self.repaired += [LineIssue("line_cut", line)] * (not at_line)
                yield text[start : (start := start + 1 + size)]
            yield text[start : (start := end)]

    def documents(self, next_line: int, windows: int = 1) -> Iterator[Documents]:
        """Yields the documents in batches of at most about twice that many `windows`."""
        group: list[Document] = []
        size, most = 0, 2 * windows * corpus_files.WINDOW_BYTES
        for found in self._found:
            if size > most:
                yield Documents.of(group, next_line)
                group, size = [], 0
            group.append(found)
            size += found.size
        yield Documents.of(group, next_line).with_issues(self.dropped, self.repaired)


def whole(documents: Documents) -> Documents:
    """Makes each document one text. An empty document has none."""
    filled = np.diff(documents.first_sentences) > 0
    texts, firsts = documents.texts().select(filled), offsets_from_lengths(filled)
    return dataclasses.replace(documents, sentences=texts, first_sentences=firsts)
