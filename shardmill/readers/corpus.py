"""Corpora with a sentence on each line and blank lines between documents."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from shardmill import decoding, files
from shardmill.compiling import Ints
from shardmill.draws import key_for, permuted
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import windows
from shardmill.readers.windows import Extent, Passage
from shardmill.tokenization.batches import Texts, as_array

_SAMPLED_WINDOWS, _HEAD_BYTES = 2048, 4096
_MARKUP = {
    "JSON": re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'),
    "WikiExtractor's output": re.compile(r'\s*<doc id="'),
}
_WINDOW = f"{windows.WINDOW_BYTES >> 10} KiB"
REPAIRS = {
    "invalid_utf8": "Bytes that are not valid text were removed. Lines repaired",
    "windows_1252": "Text that is not UTF-8 was read as Windows-1252; convert any other encoding "
    "first. Lines",
    "document_cut": f"Documents over {_WINDOW} were cut into pieces, which count as documents. "
    "A blank line marks where a document ends. Cuts",
    "line_cut": f"Lines over {_WINDOW} were cut. A line should hold one sentence. Cuts",
}


@dataclasses.dataclass(frozen=True)
class Documents:
    """Document `d` has the sentences from `first_sentences[d]` up to `first_sentences[d + 1]`.

    Line numbers count from 0 at the start of the extent. `repairs` gives the lines at which
    each kind was needed, and `next_line` is where the following passage starts.
    """

    sentences: Texts
    first_sentences: Ints
    lines: Ints
    repairs: dict[str, list[int]]
    next_line: int


def read_documents(extent: Extent) -> Iterator[Documents]:
    form = windows.form_of(extent.file)
    if extent.first == 0:
        require_prose(extent.file)
    line = 0
    for passage in windows.read_passages(extent, form):
        documents = _parse(passage, line)
        line = documents.next_line
        yield documents


def require_prose(file: InputFile) -> None:
    """Refuses what is not text, and formats whose markup would be taken for text."""
    head = decoding.decode(files.read_bytes(file.path, _HEAD_BYTES), file.path)
    for name, opening in _MARKUP.items():
        if opening.match(head):
            raise ShardmillError(
                f"{file.path}, line 1: this is {name}, whose markup would be read as text. Extract "
                "the text, with a sentence on each line and a blank line between documents."
            )


def _parse(passage: Passage, first_line: int) -> Documents:
    data = passage.data + b"\n"
    array = as_array(data)
    ends = np.flatnonzero(array == ord("\n"))
    blank_starts = [found.start() for found in windows.BEFORE_BLANK_LINE.finditer(b"\n" + data)]
    filled = np.ones(len(ends), np.bool_)
    filled[np.searchsorted(ends, blank_starts)] = False

    repairs = {}
    if passage.cuts_document:
        repairs["document_cut"] = [first_line]
    if passage.cuts_line:
        repairs["line_cut"] = [first_line]
    # Blank lines are known by now, so a line that is all damage does not end its document.
    data, mended = decoding.mend(data)
    for reason, number in mended:
        repairs.setdefault(reason, []).append(first_line + number)
    if mended:
        array = as_array(data)
        ends = np.flatnonzero(array == ord("\n"))

    starts = np.concatenate([[0], ends[:-1] + 1])
    numbers = np.flatnonzero(filled)
    openers = np.flatnonzero(np.diff(numbers, prepend=-2) > 1)
    return Documents(
        Texts(array, starts[filled], ends[filled]),
        np.append(openers, len(numbers)),
        first_line + numbers[openers],
        repairs,
        first_line + len(ends) - 1,
    )


def sample_lines(inputs: Sequence[InputFile], sample_bytes: int, seed: int) -> Iterator[str]:
    """Yields about `sample_bytes` of lines from all over the corpus, reading a bounded part."""
    slices = windows.plan_slices(inputs, windows.WINDOW_BYTES)
    wanted = min(len(slices), max(_SAMPLED_WINDOWS, math.ceil(sample_bytes / windows.WINDOW_BYTES)))
    picks = np.sort(permuted(key_for(seed, "windows"), len(slices), 0, wanted))
    extents = [extent for pick in picks for extent in slices[pick]]
    share = sample_bytes / max(1, sum(extent.size for extent in extents))
    owed = 0.0
    for number, extent in enumerate(extents):
        for documents in read_documents(extent):
            texts = documents.sentences
            sizes = texts.ends - texts.starts
            order = permuted(key_for(seed, f"lines {number}"), len(texts), 0, len(texts))
            owed += share * sizes.sum()
            taken = np.sort(order[np.cumsum(sizes[order]) - sizes[order] < owed])
            owed -= sizes[taken].sum()
            yield from texts.select(taken).strings()
