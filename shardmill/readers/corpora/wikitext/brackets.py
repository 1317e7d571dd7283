"""The first pass over wikitext, which resolves comments, tags, templates and links.

Text is copied as it comes, and a stack remembers where each open bracket began in the output. To
remove a construct, its closing bracket moves the end of the output back. Nothing is read twice,
and a bracket that is never closed cannot take the rest of the page with it.
"""

import numpy as np

from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.readers.corpora.wikitext import names
from shardmill.readers.corpora.wikitext.markers import (
    ARGUMENT,
    BOUNDARY,
    CLOSED,
    ESCAPE,
    GAP,
    OPENED,
    PADDING,
    ZERO,
)
from shardmill.readers.corpora.wikitext.scanning import (
    BRACKET,
    EXTERNAL_LINK,
    HIDDEN_LINK,
    INLINE_TEMPLATE,
    LABEL,
    LANGUAGE_LINK,
    TARGET,
    TEMPLATE,
    comment_end,
    label_start,
    link_kind,
    read_tag,
    template_kind,
)
from shardmill.tokenization.batches import as_array

_NEWLINE, _TAB, _SPACE, _PIPE, _COLON, _EQUALS, _BANG, _DASH, _SLASH, _STAR = b"\n\t |:=!-/*"
_LESS, _OPEN_BRACE, _CLOSE_BRACE, _OPEN_SQUARE, _CLOSE_SQUARE, _CARET = b"<{}[]^"
_PLAIN = np.array([byte >= _SPACE and byte not in b"<{}[]|" for byte in range(256)])
_ESCAPE = np.frombuffer(b" " * _SPACE + ESCAPE[_SPACE:], np.uint8)
_DIGIT = np.isin(np.arange(256), list(b"0123456789"))
_EXPONENT = _DIGIT | np.isin(np.arange(256), list(b"+-&\xe2"))  # The last two start a minus sign.
_NOTHING_OPEN = 8


def without_brackets(wikitext: bytes, table: Ints) -> bytes:
    """Returns wikitext that has only line markup, emphasis, entities and our markers left."""
    text = as_array(wikitext.replace(b"\0", b"") + PADDING)
    out = np.empty(len(text), np.uint8)
    kinds, starts = np.empty(len(text), np.uint8), np.empty(len(text), np.int64)
    return out[: _resolve(text, table, out, kinds, starts)].tobytes()


@compiled_without_refcounts
def _resolve(text: Bytes, table: Ints, out: Bytes, kinds: Bytes, starts: Ints) -> int:
    """Returns the size of the output, which is never longer than the input."""
    at = size = depth = templates = ZERO
    kinds[0] = _NOTHING_OPEN
    comments_close = True
    while True:
        byte = text[np.uint64(at)]
        while _PLAIN[byte]:
            out[np.uint64(size)] = byte
            at += 1
            size += 1
            byte = text[np.uint64(at)]
        if byte == 0:
            return size
        at += 1
        following, top, opens = text[at], kinds[depth], _NOTHING_OPEN

        if byte == _PIPE:
            if top == INLINE_TEMPLATE:
                byte = ARGUMENT
            elif TARGET <= top <= LANGUAGE_LINK:
                kinds[depth], size, byte = LABEL, starts[depth], BOUNDARY
        elif byte == _NEWLINE:
            last_to_end = HIDDEN_LINK if following == _EQUALS else LANGUAGE_LINK
            while kinds[depth] <= last_to_end:
                depth -= 1
        elif byte == _OPEN_BRACE:
            if following == _OPEN_BRACE:
                at += 1
                templates += 1
                opens, byte = template_kind(text, at, table), OPENED
        elif byte == _CLOSE_BRACE:
            if following == _CLOSE_BRACE:
                at += 1
                byte = GAP
                if templates:
                    while kinds[depth] < TEMPLATE:
                        depth -= 1
                    if kinds[depth] == INLINE_TEMPLATE:
                        byte = CLOSED
                    else:
                        start = starts[depth]
                        is_parameter = size > start + 1 and out[start + 1] == _OPEN_BRACE
                        at += is_parameter and text[at] == _CLOSE_BRACE
                        size = start
                    depth -= 1
                    templates -= 1
        elif byte == _OPEN_SQUARE:
            label = label_start(text, at + (following == _OPEN_SQUARE))
            if following == _OPEN_SQUARE and label == at + 1:
                opens = link_kind(text, label, table)
                at = label + (text[label] == _COLON)
                byte = OPENED if opens == HIDDEN_LINK else BOUNDARY
            elif following != _OPEN_SQUARE and label > at:
                at, opens, byte = label, EXTERNAL_LINK, BOUNDARY
            else:
                opens = BRACKET
        elif byte == _CLOSE_SQUARE:
            double = following == _CLOSE_SQUARE
            if double and text[at + 1] != _CLOSE_SQUARE and top <= EXTERNAL_LINK:
                # These two close a link, so the single bracket inside it was never closed.
                depth -= LABEL <= kinds[depth - 1] <= HIDDEN_LINK
                top = kinds[depth]
            if top <= EXTERNAL_LINK:
                if top == EXTERNAL_LINK:
                    byte = GAP if size == starts[depth] + 1 else BOUNDARY
                depth -= 1
            elif double:
                at += 1
                byte = BOUNDARY
                if LANGUAGE_LINK <= top <= HIDDEN_LINK:
                    size, byte = starts[depth], GAP
                depth -= top <= HIDDEN_LINK
        elif byte == _LESS:
            if following == _BANG and text[at + 1] == _DASH and text[at + 2] == _DASH:
                end = comment_end(text, at + 3) if comments_close else 0
                if end:
                    at = end
                    continue
                comments_close, byte = False, OPENED
            else:
                at, size = _write_tag(text, at - 1, table, out, size)
                continue
        elif byte == _TAB:
            byte = _SPACE
        else:
            continue

        if opens != _NOTHING_OPEN:
            depth += 1
            kinds[depth], starts[depth] = opens, size
        out[size] = byte
        size += 1


@compiled_without_refcounts
def _write_tag(text: Bytes, at: int, table: Ints, out: Bytes, size: int) -> tuple[int, int]:
    """Writes what the tag at `at` stands for. Returns the new positions in the input and output."""
    kind, start, stop, end = read_tag(text, at, table)
    closing = text[at + 1] == _SLASH
    if kind == names.UNKNOWN:
        out[size] = _LESS
        return at + 1, size + 1
    if kind >= names.BLOCK:
        out[size] = out[size + 1] = _NEWLINE
        size += 1
    elif kind == names.BREAK:
        out[size] = _SPACE
    elif (
        kind == names.SUPERSCRIPT and not closing and _DIGIT[text[at - 1]] and _EXPONENT[text[end]]
    ):
        out[size] = _CARET  # Without it, ten to the seventh power would read as 107.
    else:
        out[size] = GAP if kind == names.HIDDEN else BOUNDARY
    size += 1
    if kind == names.LITERAL:
        for place in range(start, stop):
            out[size] = _ESCAPE[text[place]]
            size += 1
    elif kind == names.ITEM and not closing:
        out[size] = _STAR
        size += 1
    elif kind == names.TABLE:
        out[size] = _PIPE if closing else _OPEN_BRACE
        out[size + 1] = _CLOSE_BRACE if closing else _PIPE
        out[size + 2] = _NEWLINE
        size += 3
    return end, size
