"""A trie of a vocabulary's pieces, by code point, for compiled loops.

It is a hash table with one row for each node. A row's `CHILD_BITS` has a bit for each child's code
point modulo 32, which avoids most lookups of missing children.
"""

from collections.abc import Sequence

import numpy as np

from shardmill.jit import Ids, Ints, compiled_without_refcounts, prefetch
from shardmill.tokenization.batches import offsets_from_lengths
from shardmill.tokenization.replacements import code_points

_PARENT, _CODE, TOKEN, CHILD_BITS = range(4)
ROOT, NO_PIECE = 0, -1
_FREE = -1
BLOCK = 1000
"""The number of positions for one call of `find_pieces`, whose arrays then stay in the cache."""
DEPTHS, PLACES, _NODES = range(3)


def trie_of(pieces: Sequence[str], tokens: Ids) -> Ids:
    """The first pieces get the rows that are quickest to find. Of two equal ones, the last wins."""
    bounds = offsets_from_lengths(list(map(len, pieces)))
    return trie_of_codes(code_points("".join(pieces)), bounds, tokens)


def trie_of_codes(codes: Ids, bounds: Ints, tokens: Ids) -> Ids:
    rows = 4 << (len(codes) // 4).bit_length()
    while True:
        trie = np.tile(np.array([_FREE, 0, NO_PIECE, 0], np.int32), (rows, 1))
        trie[ROOT, _PARENT] = len(trie)
        if _insert(trie, codes, bounds, tokens):
            return trie
        rows *= 2


@compiled_without_refcounts
def child(trie: Ids, parent: int, code: int) -> int:
    """Returns the row of a node's child. If it has none, that is a row without piece or child."""
    row = _first_row(trie, parent, code)
    while True:
        at = np.uint64(row)
        differs = (trie[at, _PARENT] ^ parent) | (trie[at, _CODE] ^ code)
        if not differs * np.int64(trie[at, _PARENT] - _FREE):  # One branch is mispredicted less.
            return row
        row = (row + 1) & len(trie) - 1


@compiled_without_refcounts
def _first_row(trie: Ids, parent: int, code: int) -> int:
    return (parent * 0x9E3779B1 + code * 0x85EBCA77) >> 9 & len(trie) - 1


@compiled_without_refcounts
def may_continue(trie: Ids, node: int, code: int) -> int:
    """Returns 0 if the node is sure to have no such child, and else 1."""
    return int(trie[np.uint64(node), CHILD_BITS] >> (code & 31) & 1)


@compiled_without_refcounts
def find_pieces(codes: Ids, first: int, stop: int, trie: Ids, found: Ids, work: Ids) -> int:
    """Puts the token of the `n + 1` characters from `codes[first + p]` into `found[n, p]`.

    It does so for `n < 3` and for `n < work[DEPTHS, p]`. It returns how many positions may have a
    piece longer than `len(found)`, and lists them in `work[PLACES]`. The codes must end in two that
    no piece has. All positions go down the trie together, so no lookup waits for the one before.
    """
    count = stop - first
    for place in range(count):
        work[PLACES, place], work[_NODES, place] = place, ROOT
        found[1, place] = found[2, place] = NO_PIECE
    for depth in range(len(found)):
        kept = 0
        for number in range(count):
            code = codes[np.uint64(first + work[PLACES, number] + depth)]
            prefetch(trie, 4 * _first_row(trie, work[_NODES, number], code))
        for number in range(count):
            place = work[PLACES, number]
            at = np.uint64(first + place + depth)
            node = child(trie, work[_NODES, number], codes[at])
            found[depth, np.uint64(place)] = trie[np.uint64(node), TOKEN]
            work[DEPTHS, np.uint64(place)] = depth + 1
            work[PLACES, np.uint64(kept)], work[_NODES, np.uint64(kept)] = place, node
            kept += may_continue(trie, node, codes[at + np.uint64(1)])
        count = kept
    return count


@compiled_without_refcounts
def _insert(trie: Ids, codes: Ids, bounds: Ints, tokens: Ids) -> bool:
    """Returns False if the pieces would fill more than half of the rows."""
    room = len(trie) // 2
    for piece in range(len(tokens)):
        node = ROOT
        for at in range(bounds[piece], bounds[piece + 1]):
            parent, node = node, child(trie, node, codes[at])
            room -= trie[node, _PARENT] == _FREE
            if not room:
                return False
            trie[node, _PARENT], trie[node, _CODE] = parent, codes[at]
            trie[parent, CHILD_BITS] |= 1 << (codes[at] & 31)
        trie[node, TOKEN] = tokens[piece]
    return True
