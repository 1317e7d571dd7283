"""Decodes the text of an XML element in a compiled loop.

Wikitext is full of escaped characters and short lines, and expat makes a string for each of them.
This loop knows only the escapes that MediaWiki writes, and leaves anything else to expat.
"""

import numpy as np

from shardmill.jit import Bytes, compiled_without_refcounts
from shardmill.tokenization.batches import as_array

_ESCAPES = {b"&lt;": b"<", b"&gt;": b">", b"&quot;": b'"', b"&amp;": b"&", b"&#039;": b"'"}
_SPELLINGS = np.array([list(escape.ljust(8, b"\0")) for escape in _ESCAPES], np.uint8)
_CHARACTERS = np.frombuffer(b"".join(_ESCAPES.values()), np.uint8)
_AMPERSAND, _RETURN, _NEWLINE, _LEAD_BYTE = b"&\r\n\xef"
_PLAIN = np.array(
    [byte in b"\t\n" or (byte >= 32 and byte not in b"&<>\xef") for byte in range(256)]
)


def decoded_text(content: bytes) -> bytes | None:
    """Returns the text that valid UTF-8 between two tags stands for, or `None` if in any doubt."""
    text = as_array(content + b"\0")
    size = _decode_in_place(text)
    return text[:size].tobytes() if size >= 0 else None


@compiled_without_refcounts
def _decode_in_place(text: Bytes) -> int:
    at = size = 0
    while True:
        byte = text[np.uint64(at)]
        while _PLAIN[byte]:
            text[np.uint64(size)] = byte
            at += 1
            size += 1
            byte = text[np.uint64(at)]
        length = 1
        if byte == _AMPERSAND:
            for escape in range(len(_SPELLINGS)):
                length = 1
                while (
                    _SPELLINGS[escape, length] and text[at + length] == _SPELLINGS[escape, length]
                ):
                    length += 1
                if not _SPELLINGS[escape, length]:
                    byte = _CHARACTERS[escape]
                    break
            else:
                return -1
        elif byte == _RETURN:
            byte, length = _NEWLINE, 1 + (text[at + 1] == _NEWLINE)
        elif byte != _LEAD_BYTE:
            return size if at == len(text) - 1 else -1
        elif text[at + 1] == 0xBF and text[at + 2] >= 0xBE:  # XML forbids U+FFFE and U+FFFF.
            return -1
        text[size] = byte
        at += length
        size += 1
