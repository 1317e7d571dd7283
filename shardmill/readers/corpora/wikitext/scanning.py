"""Looks ahead from the start of a tag, link or template, to tell what it is and where it ends.

Every search stops at the next construct of its own kind, so no byte is read more than a fixed
number of times.
"""

import string

import numpy as np

from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.readers.corpora.wikitext import names
from shardmill.readers.corpora.wikitext.names import kind_of, name_hash

# What an opening bracket starts. Those up to `LANGUAGE_LINK` cannot go on past their line.
BRACKET, EXTERNAL_LINK, LABEL, TARGET, LANGUAGE_LINK, HIDDEN_LINK, TEMPLATE, INLINE_TEMPLATE = (
    range(8)
)

_ENDS = (
    b"<",
    b"<>",
    b"|[]{}<\n:",
    b"|[]{}<\n",
    b"|[]{}<:-",
    b' \t\r\n|[]{}<"',
    bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode())),
    bytes(set(range(256)) - set(string.ascii_lowercase.encode())),
    bytes(set(range(256)) - set(string.ascii_lowercase.encode() + b"-")),
)
_STOPS = np.array([[byte == 0 or byte in ends for byte in range(256)] for ends in _ENDS])
# Each selects a row of `_STOPS`. As NumPy integers they do not make Numba compile a copy for each.
_TEXT, _TAG, _PREFIX, _TARGET, _TEMPLATE_NAME, _URL, _WORD, _LOWER_CASE, _LANGUAGE = np.arange(9)
_TAGS, _TEMPLATES, _NAMESPACES, _EXTENSIONS = np.array(
    [names.TAGS, names.TEMPLATES, names.NAMESPACES, names.EXTENSIONS]
)
_SPACE, _SLASH, _COLON, _DOT, _DASH, _GREATER = b" /:.->"
_SIMPLE = np.frombuffer(b"simple", np.uint8)


@compiled_without_refcounts
def _end_of(text: Bytes, at: int, run: np.int64) -> int:
    while not _STOPS[np.uint64(run), text[np.uint64(at)]]:
        at += 1
    return at


@compiled_without_refcounts
def read_tag(text: Bytes, at: int, table: Ints) -> tuple[int, int, int, int]:
    """Returns the kind of the tag at `at`, where it ends, and where its content and element end.

    Only a hidden or literal element that is properly closed has content.
    """
    closing = text[at + 1] == _SLASH
    start = at + 1 + closing
    stop = _end_of(text, start, _WORD)
    name = name_hash(text, start, stop, _TAGS)
    kind, end = kind_of(table, name), _end_of(text, stop, _TAG) + 1
    name_ends = text[stop] <= _SPACE or text[stop] == _SLASH or text[stop] == _GREATER
    if text[end - 1] != _GREATER or not name_ends:
        return names.UNKNOWN, stop, stop, stop
    if names.HIDDEN <= kind <= names.LITERAL and not closing and text[end - 2] != _SLASH:
        other = _end_of(text, end, _TEXT)
        while text[other]:
            closing = text[other + 1] == _SLASH
            start = other + 1 + closing
            stop = _end_of(text, start, _WORD)
            if name_hash(text, start, stop, _TAGS) == name:
                if not closing:
                    break
                while text[stop] == _SPACE:
                    stop += 1
                if text[stop] == _GREATER:
                    return kind, end, other, stop + 1
            other = _end_of(text, stop, _TEXT)
    return kind, end, end, end


@compiled_without_refcounts
def comment_end(text: Bytes, at: int) -> int:
    """Returns the position after the next `-->`, or 0 if there is none."""
    while text[at]:
        if text[at] == _DASH and text[at + 1] == _DASH and text[at + 2] == _GREATER:
            return at + 3
        at += 1
    return 0


@compiled_without_refcounts
def template_kind(text: Bytes, at: int, table: Ints) -> int:
    """Tells whether the template whose name starts at `at` has text that is kept."""
    name = name_hash(text, at, _end_of(text, at, _TEMPLATE_NAME), _TEMPLATES)
    return INLINE_TEMPLATE if kind_of(table, name) else TEMPLATE


@compiled_without_refcounts
def link_kind(text: Bytes, at: int, table: Ints) -> int:
    """Tells what the link whose target starts at `at` leads to."""
    colon = _end_of(text, at, _PREFIX)
    if colon == at or text[colon] != _COLON:
        return TARGET
    if kind_of(table, name_hash(text, at, colon, _NAMESPACES)):
        return HIDDEN_LINK
    # A dump does not list the aliases of the File namespace, so go by the file's extension too.
    dot = end = _end_of(text, colon, _TARGET)
    while dot > colon and text[dot] != _DOT:
        dot -= 1
    if dot > colon and kind_of(table, name_hash(text, dot + 1, end, _EXTENSIONS)):
        return HIDDEN_LINK
    letters = _end_of(text, at, _LOWER_CASE) - at
    simple = letters == len(_SIMPLE)
    for step in range(len(_SIMPLE)):
        simple = simple and text[at + step] == _SIMPLE[step]
    if (simple or 2 <= letters <= 3) and _end_of(text, at, _LANGUAGE) == colon:
        return LANGUAGE_LINK
    return TARGET


@compiled_without_refcounts
def label_start(text: Bytes, at: int) -> int:
    """Returns the position after the URL at `at` and its spaces, or `at` if no URL is there."""
    slashes = _end_of(text, at, _WORD)
    slashes += text[slashes] == _COLON
    if text[slashes] != _SLASH or text[slashes + 1] != _SLASH:
        return at
    at = _end_of(text, slashes, _URL)
    while text[at] == _SPACE:
        at += 1
    return at
