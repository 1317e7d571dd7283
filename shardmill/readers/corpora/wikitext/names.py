"""A table of the names that matter in wikitext, in a form that compiled code can search."""

import functools

import numpy as np

from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.readers.corpora.wikitext.templates import INLINE_NAMES
from shardmill.tokenization.batches import as_array

TAGS, TEMPLATES, NAMESPACES, EXTENSIONS = range(1, 5)
UNKNOWN, KNOWN, HIDDEN, LITERAL, INLINE, SUPERSCRIPT, BREAK, BLOCK, ITEM, TABLE = range(10)

_TAGS = {
    HIDDEN: "ref references math chem ce gallery timeline imagemap score graph hiero mapframe "
    "maplink templatedata templatestyles inputbox categorytree charinsert indicator includeonly "
    "syntaxhighlight source pre script style section dynamicpagelist phonos",
    LITERAL: "nowiki",
    INLINE: "a abbr b bdi bdo big cite code data del dfn em font i img ins kbd link mark meta "
    "noinclude onlyinclude q rb rp rt rtc ruby s samp small span strike strong sub time "
    "translate tt tvar u var wbr",
    SUPERSCRIPT: "sup",
    BREAK: "br caption tbody td tfoot th thead tr",
    BLOCK: "blockquote center div dl h1 h2 h3 h4 h5 h6 hr ol p poem ul",
    ITEM: "dd dt li",
    TABLE: "table",
}
_EXTENSIONS = "djvu flac gif jpeg jpg mid mp3 oga ogg ogv pdf png svg tif tiff wav webm webp"
_CANONICAL_NAMESPACES = ("File", "Image", "Category")
_KIND_BITS = 4
_HASH_MASK = (1 << 54) - 1
_SPACE, _UNDERSCORE, _UPPER_A, _UPPER_Z = b" _AZ"


@functools.lru_cache(maxsize=64)
def name_table(hidden_namespaces: tuple[str, ...]) -> Ints:
    """Returns the sorted hashes of all names. The low bits of each say what kind of name it is."""
    named = [(TAGS, name, kind) for kind, names in _TAGS.items() for name in names.split()]
    named += [(TEMPLATES, name, KNOWN) for name in INLINE_NAMES]
    named += [(EXTENSIONS, name, KNOWN) for name in _EXTENSIONS.split()]
    for name in (*_CANONICAL_NAMESPACES, *hidden_namespaces):
        # The hash ignores the case of ASCII letters only.
        named += [(NAMESPACES, form, KNOWN) for form in (name, name.lower(), name.upper())]
    entries = set()
    for group, name, kind in named:
        text = as_array(name.encode())
        entries.add(name_hash(text, 0, len(text), group) << _KIND_BITS | kind)
    return np.array(sorted(entries), np.int64)


@compiled_without_refcounts
def name_hash(text: Bytes, start: int, stop: int, group: int) -> int:
    """Hashes a name, ignoring white space, underscores and the case of ASCII letters."""
    value = group
    for at in range(start, stop):
        byte = text[at]
        if byte > _SPACE and byte != _UNDERSCORE:
            value = (value * 263 + byte + 32 * (_UPPER_A <= byte <= _UPPER_Z)) & _HASH_MASK
    return value


@compiled_without_refcounts
def kind_of(table: Ints, value: int) -> int:
    """Returns the kind of the name that has this hash, or `UNKNOWN`."""
    low, size = 0, len(table)
    while size > 1:
        half = size >> 1
        low += half * (table[low + half] >> _KIND_BITS <= value)
        size -= half
    return table[low] & (1 << _KIND_BITS) - 1 if table[low] >> _KIND_BITS == value else UNKNOWN
