"""Finds duplicate documents by comparing their hashes, without reading their text again."""

import numpy as np

from shardmill.curation import minhash
from shardmill.curation.minhash import Hashes
from shardmill.jit import Bools, Ints, Records, compiled
from shardmill.tokenization.batches import Texts

MIN_SIMILARITY = 0.8
DUPLICATE = np.dtype(
    [("key", "<u8"), ("document", "<i8"), ("near", "?"), ("original", "<i8"), ("line", "<u4")]
)
"""Records that `document` duplicates `original`, which starts at `line`. Callers set `key`."""

# A sketch keeps two bits of each hash, so different hashes agree a quarter of the time.
_MAX_DIFFERING = int(minhash.HASHES * (1 - MIN_SIMILARITY) * 3 / 4)
_MAX_ORIGINALS = 32
_ORIGINAL, _UNTRACKED = -1, -2


def entry_type(near: bool) -> np.dtype[np.void]:
    """Returns the dtype of a hash entry.

    Documents with the same `key` are duplicates if their `proof`s are equal or, if `near`, similar.
    """
    proof = ("proof", "<u8", (minhash.SKETCH_WORDS if near else 1,))
    return np.dtype([("key", "<u8"), ("document", "<i8"), ("line", "<u4"), ("near", "?"), proof])


def hash_entries(
    lines: Texts, first_lines: Ints, first: int, line_numbers: Ints, near: bool
) -> Records:
    """Returns the hash entries of non-empty documents, which it numbers from `first`.

    Each has one entry for exact matching and, if `near` and it is long enough, one per MinHash
    band. `line_numbers` gives the line at which each document starts in its file.
    """
    entries = np.zeros((len(line_numbers), 1 + near * minhash.BANDS), entry_type(near))
    wanted = np.repeat(np.diff(first_lines)[:, None] > 0, entries.shape[1], axis=1)
    entries["document"], entries["line"] = (
        first + np.arange(len(line_numbers))[:, None],
        line_numbers[:, None],
    )
    entries["key"][:, 0], entries["proof"][:, 0, 0] = minhash.digests(lines, first_lines).T
    if near:
        keys, sketches, long = minhash.min_hashes(lines, first_lines)
        bands = entries[:, 1:]
        bands["key"], bands["proof"], bands["near"] = keys, sketches[:, None], True
        wanted[:, 1:] &= long[:, None]
    return entries[wanted]


def find_duplicates(entries: Records) -> tuple[Records, Records]:
    """Returns the entries of the originals, and a `DUPLICATE` record for each duplicate.

    Entries with the same key must be in document order. Pass the originals in again with later
    entries.
    """
    entries = entries[np.argsort(entries["key"], kind="stable")]
    found = _find_originals(*(entries[name].copy() for name in ("key", "proof", "near")))
    copies, originals = entries[found >= 0], entries[found[found >= 0]]
    duplicates = np.zeros(len(copies), DUPLICATE)
    duplicates["document"], duplicates["near"] = copies["document"], copies["near"]
    duplicates["original"], duplicates["line"] = originals["document"], originals["line"]
    return entries[found == _ORIGINAL], duplicates


@compiled
def _find_originals(keys: Hashes, proofs: Hashes, near: Bools) -> Ints:
    """Returns the index of the original that each entry duplicates, or a negative value if none.

    An entry is compared only with the first few originals of its key, so the time stays linear.
    """
    found = np.full(len(keys), _ORIGINAL, np.int64)
    originals, count = np.empty(_MAX_ORIGINALS, np.int64), 0
    for entry in range(len(keys)):
        if entry and keys[entry] != keys[entry - 1]:
            count = 0
        for original in originals[:count]:
            if _count_differing(proofs[entry], proofs[original]) <= near[entry] * _MAX_DIFFERING:
                found[entry] = original
                break
        if found[entry] == _ORIGINAL and count < _MAX_ORIGINALS:
            originals[count] = entry
            count += 1
        elif found[entry] == _ORIGINAL:
            found[entry] = _UNTRACKED
    return found


@compiled
def _count_differing(one: Hashes, other: Hashes) -> int:
    """Counts the two-bit groups that differ between two sketches."""
    count = 0
    for word in range(len(one)):
        bits = one[word] ^ other[word]
        bits = (bits | bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
        while bits:
            bits &= bits - np.uint64(1)
            count += 1
    return count
