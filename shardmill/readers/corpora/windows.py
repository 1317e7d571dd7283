"""Reads a text file as passages that any worker can find without reading what came before.

A file is divided into fixed-size windows, and one passage ends in each: at the window's last
document boundary or, failing that, at its last cut (see `cutting`), line end, space or character. A
document or line that fits in a window is therefore never cut, and no passage is larger than two
windows. A line of JSON, a WARC record or a dump's page is never cut; it belongs to the window in
which it ends.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from typing import BinaryIO

from shardmill import text_encoding
from shardmill.readers.corpora import corpus_files, cutting
from shardmill.readers.corpora.corpus_files import Extent

MAX_ROW_BYTES = 32 << 20
JOINED_WINDOWS = 4
"""A passage of a crawl or a dump covers this many, since each batch has a fixed cost.

Slices are a multiple of it, so the passages are the same in a corpus of any size.
"""

# The whitespace that str.strip removes, except the newline, as UTF-8 bytes.
_SPACES = (
    rb"(?:[ \t\r\x0b\x0c\x1c-\x1f]|\xc2[\x85\xa0]|\xe1\x9a\x80|\xe2\x80[\x80-\x8a\xa8\xa9\xaf]"
    rb"|\xe2\x81\x9f|\xe3\x80\x80)*+"
)
BLANK = re.compile(_SPACES)
BEFORE_BLANK_LINE = re.compile(rb"\n(?=" + _SPACES + rb"\n)")
BEFORE_WIKI_DOCUMENT = re.compile(rb'\n(?=(?:\xef\xbb\xbf)?<doc id=")')
BEFORE_WIKITEXT_TITLE = re.compile(rb"\n(?= ?= [^=\n][^\n]{0,1000} = ?\r?\n ?\r?\n)")
_BETWEEN_DOCUMENTS = re.compile(rb"\n" + _SPACES + rb"\n\s*+\S")
_SEARCHED_WINDOWS = 8
_HEADER_WINDOWS = 2  # These are kept at the start of a record, however long it is.
_DOCUMENT_ENDS = {
    corpus_files.SENTENCES: BEFORE_BLANK_LINE,
    corpus_files.PARAGRAPHS: BEFORE_BLANK_LINE,
    corpus_files.LINES: re.compile(rb"\n"),
    corpus_files.WIKI: BEFORE_WIKI_DOCUMENT,
    corpus_files.WIKITEXT: BEFORE_WIKITEXT_TITLE,
}
WARC_MARKER = b"\r\n\r\nWARC/1."
_MARKERS = {
    corpus_files.WARC: WARC_MARKER,
    corpus_files.WET: WARC_MARKER,
    corpus_files.MEDIAWIKI: b"<page>",
}


@dataclasses.dataclass(frozen=True)
class Passage:
    """Unvalidated UTF-8 text, and whether it starts or ends inside a document or a line."""

    data: bytes
    cuts_document: bool = False
    cuts_line: bool = False
    ends_inside_document: bool = False


def passages_of(extent: Extent) -> Iterator[Passage]:
    format = extent.origin.format
    if format in _DOCUMENT_ENDS:
        return _read_text(extent)
    if format in _MARKERS:
        return _read_records(extent, _MARKERS[format], JOINED_WINDOWS)
    return _read_records(extent, b"\n", 1)


def _read_text(extent: Extent) -> Iterator[Passage]:
    origin = extent.origin
    document_end = _DOCUMENT_ENDS[origin.format]
    to_last = re.compile(rb".*" + document_end.pattern, re.DOTALL)
    with _open(extent) as stream:
        rest, natural, at_line = b"", True, True
        for number in range(max(extent.first - 1, 0), extent.stop):
            window = _read_window(stream, number, origin.form)
            opened_naturally, opened_at_line = natural, at_line
            if number == origin.windows - 1:
                end, natural = len(window), True
            else:
                end, natural, at_line = _best_end(window, to_last)
            if number >= extent.first:
                data = rest + window[:end]
                cuts = not opened_naturally and not document_end.match(data + b"\n")
                yield Passage(data, cuts, cuts and not opened_at_line, not natural)
            rest = window[end:]


def _open(extent: Extent) -> contextlib.AbstractContextManager[BinaryIO]:
    """Starts to read a window early, so that one request to a store covers all that is needed."""
    stream = extent.stream or extent.origin.open(extent.size + 2 * corpus_files.WINDOW_BYTES)
    stream.seek(max(extent.first - 1, 0) * corpus_files.WINDOW_BYTES)
    stream.read(1)
    return contextlib.nullcontext(stream) if extent.stream else stream


def _best_end(window: bytes, to_last: re.Pattern[bytes]) -> tuple[int, bool, bool]:
    """Returns where to end a passage, and whether a document, or at least a line, ends there."""
    if found := to_last.match(window):
        return found.end() - 1, True, True
    whole = window.find(b"\n") + 1  # Its first line may have begun before it.
    if cuts := cutting.cuts_in(window[whole:]):
        return whole + cuts[-1], False, True
    end, at_line = cutting.fallback_cut(window)
    return end, False, at_line


def has_blank_lines(origin: corpus_files.CorpusFile) -> bool:
    """Returns whether a blank line separates text, in the first windows or a sample of others."""
    spread = (extent.first for extent in origin.sample(_SEARCHED_WINDOWS / origin.windows))
    numbers = sorted({*range(min(origin.windows, _SEARCHED_WINDOWS)), *spread})
    with origin.open() as stream:
        read = (_read_window(stream, number, origin.form).lstrip() for number in numbers)
        return any(map(_BETWEEN_DOCUMENTS.search, read))


def _read_records(extent: Extent, marker: bytes, joined: int) -> Iterator[Passage]:
    """Yields passages that end just before a `marker`, with which a line or a record starts.

    Of a record over `MAX_ROW_BYTES`, it keeps enough to tell, and its newlines.
    """
    origin = extent.origin
    with _open(extent) as stream:
        rest: list[bytes] = []
        ended: list[bytes] = []
        held, opened = 0, False
        for number in range(extent.first, extent.stop):
            window = _read_window(stream, number, origin.form)
            end = len(window) if number == origin.windows - 1 else window.rfind(marker)
            if end >= 0:
                if not opened:
                    rest[:0], opened = _start_of_record(stream, extent, marker, held), True
                ended += [*rest, window[:end]]
                rest, held = [window[end:]], len(window) - end
            else:
                rest.append(_kept_of(window, held))
                held += len(window)
            if ended and ((number + 1) % joined == 0 or number + 1 == extent.stop):
                yield Passage(b"".join(ended))
                ended = []


def _start_of_record(stream: BinaryIO, extent: Extent, marker: bytes, held: int) -> list[bytes]:
    """Returns the text from the last marker before an extent, found by reading backwards."""
    found: list[bytes] = []
    for number in reversed(range(extent.first)):
        window = _read_window(stream, number, extent.origin.form)
        found.append(window[max(0, start := window.rfind(marker)) :])
        if start >= 0:
            break
        if len(found) > _HEADER_WINDOWS:
            found[-1 - _HEADER_WINDOWS] = _kept_of(later := found[-1 - _HEADER_WINDOWS], held)
            held += len(later)
    return found[::-1]


def _kept_of(window: bytes, held: int) -> bytes:
    return window if held <= MAX_ROW_BYTES + 1 else b"\n" * window.count(b"\n")


def _read_window(stream: BinaryIO, number: int, form: text_encoding.TextFormat) -> bytes:
    start = max(number * corpus_files.WINDOW_BYTES, form.mark_size)
    end = (number + 1) * corpus_files.WINDOW_BYTES
    if form.codec.startswith("utf-16"):
        start, end = (_past_surrogate(stream, edge, form.codec) for edge in (start, end))
    stream.seek(start)
    window = stream.read(end - start)
    if form.codec != text_encoding.UTF_8:
        window = text_encoding.to_utf_8(window, form.codec)
    return window.replace(b"\r", b"\n") if form.lone_returns else window


def _past_surrogate(stream: BinaryIO, edge: int, codec: str) -> int:
    """Returns `edge`, moved forward if it would split a UTF-16 surrogate pair."""
    stream.seek(edge)
    unit = int.from_bytes(stream.read(2), "little" if codec.endswith("le") else "big")
    return edge + 2 if 0xDC00 <= unit <= 0xDFFF else edge
