"""Takes repeated lines or paragraphs out of documents."""

import numpy as np

from shardmill.jit import Bools, Ints
from shardmill.readers.corpora.documents import Documents
from shardmill.tokenization.batches import offsets_from_lengths

LINES, PARAGRAPHS = "lines", "paragraphs"
REASON = "duplicate_lines"


def first_lines(documents: Documents, items: str) -> Ints:
    """Returns the first line of each of the `LINES` or `PARAGRAPHS`, followed by the total."""
    count = len(documents.sentences)
    return np.arange(count + 1) if items == LINES else np.flatnonzero(_opens_paragraph(documents))


def without(documents: Documents, firsts: Ints, repeated: Ints, items: str) -> Documents:
    """Removes the `repeated` items, which start at `firsts`. An emptied document is dropped."""
    if not len(repeated):
        return documents
    is_kept = np.ones(len(firsts) - 1, np.bool_)
    is_kept[repeated] = False
    kept, bounds = np.repeat(is_kept, np.diff(firsts)), documents.first_sentences
    new_bounds = offsets_from_lengths(kept)[bounds]
    paragraphs = np.cumsum(_opens_paragraph(documents))[:-1][kept]
    gaps = np.where(np.diff(paragraphs, append=0) > 0, b"\n\n", b"\n").tolist()
    lines = [
        line + gap
        for line, gap in zip(documents.sentences.select(kept).as_bytes(), gaps, strict=True)
    ]
    emptied = (np.diff(new_bounds) == 0) & (np.diff(bounds) > 0)
    spans = zip(new_bounds[:-1][~emptied].tolist(), new_bounds[1:][~emptied].tolist(), strict=True)
    detail = f"all of its {items} occur earlier"
    left = documents.without([(n, REASON, detail) for n in np.flatnonzero(emptied).tolist()])
    texts = [
        text if stop - first == count else b"".join(lines[first:stop])
        for text, count, (first, stop) in zip(
            left.texts().as_bytes(), np.diff(left.first_sentences).tolist(), spans, strict=True
        )
    ]
    shorter = left.with_texts(texts)
    return shorter.with_edits(duplicate_lines=len(left.sentences) - len(shorter.sentences))


def _opens_paragraph(documents: Documents) -> Bools:
    """Has an entry for each line, and a true one for the end."""
    lines = documents.sentences
    opens = np.ones(len(lines) + 1, np.bool_)
    opens[1:-1] = lines.starts[1:] > lines.ends[:-1] + 1
    opens[documents.first_sentences] = True
    return opens
