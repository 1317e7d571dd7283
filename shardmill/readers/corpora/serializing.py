"""Stores a batch of documents as one line of JSON, from which it is restored exactly."""

import msgspec
import numpy as np

from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora.documents import Documents
from shardmill.tokenization.batches import Texts, as_array


class _Stored(msgspec.Struct, array_like=True):
    """The arrays are given as their bytes."""

    text: str
    starts: bytes
    ends: bytes
    first_sentences: bytes
    lines: bytes
    pieces: bytes
    next_line: int
    dropped: list[LineIssue]
    repaired: list[LineIssue]
    metadata: dict[str, list[str]]
    edits: dict[str, int]


_decode = msgspec.json.Decoder(_Stored).decode


def serialized(documents: Documents) -> bytes:
    """Leaves out the text of the documents that were dropped."""
    spans, lines, firsts = documents.spans(), documents.sentences, documents.first_sentences
    kept = spans.compacted()
    shifts = np.repeat(kept.starts - spans.starts, np.diff(firsts))
    numbers = (lines.starts + shifts, lines.ends + shifts, firsts, documents.lines)
    starts, ends, first_sentences, first_lines = (one.astype("<i8").tobytes() for one in numbers)
    stored = _Stored(
        *(str(kept.data.data, "utf-8"), starts, ends, first_sentences, first_lines),
        *(documents.pieces.tobytes(), int(documents.next_line)),
        *(list(documents.dropped), list(documents.repaired)),
        metadata={name: list(column) for name, column in documents.metadata.items()},
        edits=dict(documents.edits),
    )
    return msgspec.json.encode(stored) + b"\n"


def restored(line: bytes) -> Documents:
    stored = _decode(line)
    numbers = (stored.starts, stored.ends, stored.first_sentences, stored.lines)
    starts, ends, firsts, lines = (as_array(one).view("<i8") for one in numbers)
    return Documents(
        Texts(as_array(stored.text.encode()), starts, ends),
        firsts,
        lines,
        as_array(stored.pieces).view(np.bool_),
        stored.next_line,
        stored.dropped,
        stored.repaired,
        stored.metadata,
        stored.edits,
    )
