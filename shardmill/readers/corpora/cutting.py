"""Chooses where to cut a document that is longer than a window.

The cuts depend on a hash of its lines, not on its position in a file. Two copies of a document
therefore give the same pieces, even in different formats.
"""

import re

import numpy as np

from shardmill.jit import Bools, Bytes, Ints, compiled
from shardmill.readers.corpora import corpus_files
from shardmill.rng import below
from shardmill.tokenization.batches import Texts, as_array

_PIECES_IN_A_WINDOW = 8  # So that hardly any window is without a cut.
_TO_LAST_CHARACTER = re.compile(rb".+(?=[^\x80-\xbf])", re.DOTALL)


def lines_in(data: Bytes) -> Texts:
    """Returns the lines of `data`, leaving out whatever follows the last newline."""
    return Texts.ending_in(data, b"\n")


def lines_to_cut_after(lines: Texts) -> Bools:
    """Returns a mask of the lines to cut after. A longer line is more likely to be chosen."""
    return _choose_cuts(
        lines.data, lines.starts, lines.ends, corpus_files.WINDOW_BYTES // _PIECES_IN_A_WINDOW
    )


def cuts_in(text: bytes) -> list[int]:
    """Returns the offsets of the newlines at which to cut."""
    lines = lines_in(as_array(text))
    return list(lines.ends[lines_to_cut_after(lines)].tolist())


def fallback_cut(text: bytes) -> tuple[int, bool]:
    """Returns where to cut when no line was chosen, and whether that is a line end.

    This is the last newline, or else the last space, or else the last character boundary.
    """
    if (end := text.rfind(b"\n")) >= 0:
        return end, True
    if (end := text.rfind(b" ")) > 0:
        return end, False
    found = _TO_LAST_CHARACTER.match(text)
    return found.end() if found else len(text), False


@compiled
def _choose_cuts(data: Bytes, starts: Ints, ends: Ints, usual_size: int) -> Bools:
    closing = np.empty(len(starts), np.bool_)
    for line in range(len(starts)):
        digest = size = 0
        for byte in data[starts[line] : ends[line]]:
            if byte > 0x20:
                digest, size = (digest ^ byte) * 0x100000001B3, size + 1
        closing[line] = below(digest, 0, usual_size) < size
    return closing
