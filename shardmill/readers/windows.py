"""Reads a text file as passages that any worker can find without reading what came before.

A file is a row of fixed windows, and a passage ends at the best place in each: its last blank
line or, failing that, its last line end, space or character. So a document or line that fits in
a window is never cut, and no passage is larger than two windows.
"""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from shardmill import decoding, files
from shardmill.files import InputFile

WINDOW_BYTES = 256 * 1024

# What str.strip removes, less the newline, in UTF-8.
_SPACES = (
    rb"(?:[ \t\r\x0b\x0c\x1c-\x1f]|\xc2[\x85\xa0]|\xe1\x9a\x80|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]"
    rb"|\xe2\x81\x9f|\xe3\x80\x80)*+"
)
BEFORE_BLANK_LINE = re.compile(rb"\n(?=" + _SPACES + rb"\n)")
_TO_LAST_BLANK_LINE = re.compile(rb".*(?=\n" + _SPACES + rb"\n)", re.DOTALL)
_TO_LAST_CHARACTER = re.compile(rb".*(?=[^\x80-\xbf])", re.DOTALL)


@dataclasses.dataclass(frozen=True, slots=True)
class Extent:
    """The passages of a file that end in the windows from `first` up to `stop`."""

    file: InputFile
    first: int
    stop: int

    @property
    def size(self) -> int:
        return min(self.stop * WINDOW_BYTES, self.file.size) - self.first * WINDOW_BYTES


@dataclasses.dataclass(frozen=True)
class Passage:
    """Text in UTF-8, not yet checked, and whether it opens inside a document or a line."""

    data: bytes
    cuts_document: bool
    cuts_line: bool


def window_count(file: InputFile) -> int:
    return -(-file.size // WINDOW_BYTES)


def plan_slices(inputs: Sequence[InputFile], slice_bytes: int) -> list[list[Extent]]:
    """Divides the files into slices of about `slice_bytes`. Small files share one."""
    slices: list[list[Extent]] = []
    free = 0
    for file in inputs:
        first = 0
        while first < window_count(file):
            if free <= 0:
                slices.append([])
                free = slice_bytes
            stop = min(window_count(file), first + -(-free // WINDOW_BYTES))
            slices[-1].append(Extent(file, first, stop))
            free -= slices[-1][-1].size
            first = stop
    return slices


def sample_slices(inputs: Sequence[InputFile], count: int) -> list[list[Extent]]:
    """Returns about `count` slices of a window's size, evenly spread, or all of a smaller input."""
    ends = list(itertools.accumulate(file.size for file in inputs))
    if ends[-1] <= 2 * count * WINDOW_BYTES:
        return plan_slices(inputs, WINDOW_BYTES)
    slices = []
    for stretch in range(count):
        at, extents = ends[-1] * (2 * stretch + 1) // (2 * count), list[Extent]()
        while at < ends[-1] and sum(extent.size for extent in extents) < WINDOW_BYTES // 2:
            number = bisect.bisect(ends, at)
            start = ends[number] - inputs[number].size
            window = (at - start) // WINDOW_BYTES
            extents.append(Extent(inputs[number], window, window + 1))
            at = start + window * WINDOW_BYTES + extents[-1].size
        slices.append(extents)
    return slices


def form_of(file: InputFile) -> decoding.TextForm:
    return decoding.sniff(files.read_bytes(file.path, WINDOW_BYTES), file.path)


def read_passages(extent: Extent, form: decoding.TextForm) -> Iterator[Passage]:
    with files.open_input(extent.file) as stream:
        rest, natural, at_line = b"", True, True
        for number in range(max(extent.first - 1, 0), extent.stop):
            window = _read_window(stream, number, form)
            opened_naturally, opened_at_line = natural, at_line
            if number == window_count(extent.file) - 1:
                end = len(window)
            else:
                end, natural, at_line = _best_end(window)
            if number >= extent.first:
                data = rest + window[:end]
                cuts = not opened_naturally and not BEFORE_BLANK_LINE.match(data + b"\n")
                yield Passage(data, cuts, cuts and not opened_at_line)
            rest = window[end:]


def _best_end(window: bytes) -> tuple[int, bool, bool]:
    """Returns where to end a passage, and whether a document, or at least a line, ends there."""
    if found := _TO_LAST_BLANK_LINE.match(window):
        return found.end(), True, True
    if (end := window.rfind(b"\n")) >= 0:
        return end, False, True
    if (end := window.rfind(b" ")) >= 0:
        return end, False, False
    found = _TO_LAST_CHARACTER.match(window)
    return found.end() if found else len(window), False, False


def _read_window(stream: BinaryIO, number: int, form: decoding.TextForm) -> bytes:
    start, end = max(number * WINDOW_BYTES, form.mark_size), (number + 1) * WINDOW_BYTES
    if form.codec.startswith("utf-16"):
        start, end = (_past_surrogate(stream, edge, form.codec) for edge in (start, end))
    stream.seek(start)
    window = stream.read(end - start)
    if form.codec != decoding.UTF_8:
        window = decoding.to_utf_8(window, form.codec)
    return window.replace(b"\r", b"\n") if form.lone_returns else window


def _past_surrogate(stream: BinaryIO, edge: int, codec: str) -> int:
    """Moves an edge that would fall between the two halves of a UTF-16 character."""
    stream.seek(edge)
    unit = int.from_bytes(stream.read(2), "little" if codec.endswith("le") else "big")
    return edge + 2 if 0xDC00 <= unit <= 0xDFFF else edge
