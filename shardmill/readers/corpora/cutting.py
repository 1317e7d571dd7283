"""Where a document that is longer than a window is cut.

Its own lines decide, not its place in a file. So two copies give the same pieces, and so does
another format.
"""

import re

import numpy as np

from shardmill.jit import Bools, Bytes, Ints, compiled
from shardmill.readers.corpora import places
from shardmill.rng import below
from shardmill.tokenization.batches import Texts, as_array

_PIECES_IN_A_WINDOW = 8  # So that hardly any window is without a cut.
_TO_LAST_CHARACTER = re.compile(rb".+(?=[^\x80-\xbf])", re.DOTALL)


def lines_in(data: Bytes) -> Texts:
    """Leaves out what follows the last newline."""
    return Texts.ending_in(data, b"\n")


def closing_lines(lines: Texts) -> Bools:
    """Says which lines end a piece. The longer a line, the likelier."""
    return _closing(
        lines.data, lines.starts, lines.ends, places.WINDOW_BYTES // _PIECES_IN_A_WINDOW
    )


def cuts_in(text: bytes) -> list[int]:
    """Returns the places of the newlines that end a piece."""
    lines = lines_in(as_array(text))
    return list(lines.ends[closing_lines(lines)].tolist())


def last_resort(text: bytes) -> tuple[int, bool]:
    """Returns its last line end or else space or character, and whether that is a line end."""
    if (end := text.rfind(b"\n")) >= 0:
        return end, True
    if (end := text.rfind(b" ")) > 0:
        return end, False
    found = _TO_LAST_CHARACTER.match(text)
    return found.end() if found else len(text), False


@compiled
def _closing(data: Bytes, starts: Ints, ends: Ints, usual_size: int) -> Bools:
    closing = np.empty(len(starts), np.bool_)
    for line in range(len(starts)):
        digest = size = 0
        for byte in data[starts[line] : ends[line]]:
            if byte > 0x20:
                digest, size = (digest ^ byte) * 0x100000001B3, size + 1
        closing[line] = below(digest, 0, usual_size) < size
    return closing
