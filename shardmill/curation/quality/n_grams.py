"""Gopher's rules about repeated n-grams (Rae et al., 2021, table A1)."""

import numpy as np

from shardmill.config.quality import Thresholds
from shardmill.curation.quality.lines import mix
from shardmill.curation.quality.repetition import (
    COPIES,
    FIRST,
    ITEM_CHARS,
    ITEM_KEY,
    find_repeats,
    item_tables,
)
from shardmill.curation.quality.rules import Measures, Rule
from shardmill.curation.quality.words import CHARS, KEY, Words
from shardmill.jit import Bools, Ints, compiled_without_refcounts

_LONGEST_TOP_GRAM, _LONGEST_GRAM = 4, 10

RULES = (
    *(
        Rule(
            f"gopher_top_{n}_gram",
            f"gopher_top_{n}_gram_frac",
            f"{{:.1%}} of its characters are in its commonest {n}-gram",
        )
        for n in range(2, _LONGEST_TOP_GRAM + 1)
    ),
    *(
        Rule(
            f"gopher_repeated_{n}_grams",
            f"gopher_dup_{n}_gram_frac",
            f"{{:.1%}} of its characters are in repeated {n}-grams",
        )
        for n in range(_LONGEST_TOP_GRAM + 1, _LONGEST_GRAM + 1)
    ),
)

_PLACE, _SEEN = range(4, 6)
_FACTOR = 0x5851F42D4C957F2D
_FEWEST_SLOTS = 512


def limits_of(thresholds: Thresholds) -> Measures:
    """Returns the threshold of each rule, or infinity if the rule is off."""
    values = (getattr(thresholds, rule.threshold) for rule in RULES)
    return np.array([np.inf if value is None else value for value in values], np.float64)


def measure(words: Words, chars: Ints, limits: Measures, measures: Measures) -> None:
    """Fills the first columns with the measures of `RULES`, for texts of `chars` characters.

    It skips a text if a quick upper bound is within the `limits`, and stops at a rule that fails.
    """
    most = int(np.diff(words.firsts).max(initial=0))
    slots, suspect = (
        np.empty(4 * max(most, _FEWEST_SLOTS), np.int64),
        np.empty(len(chars), np.bool_),
    )
    lowest = limits[: _LONGEST_TOP_GRAM - 1].min(), limits[_LONGEST_TOP_GRAM - 1 :].min()
    _find_suspects(*words, chars, *lowest, slots, suspect)
    _measure(*words, np.flatnonzero(suspect), chars, limits, *item_tables(most), measures)


@compiled_without_refcounts
def _find_suspects(
    words: Ints,
    firsts: Ints,
    chars: Ints,
    top_limit: float,
    repeat_limit: float,
    slots: Ints,
    suspect: Bools,
) -> None:
    """Bounds all the measures in one pass, with tables in which a collision only raises a bound.

    One half of `slots` adds up the lengths of the 2-, 3- and 4-grams by their hashes. The other is
    a Bloom filter of 5-grams: a longer n-gram can only repeat where each of its 5-grams does.
    """
    for text in range(len(chars)):
        size, shift = 1, 64
        while size < max(firsts[text + 1] - firsts[text], _FEWEST_SLOTS):
            size, shift = 2 * size, shift - 1
        for slot in range(np.uint64(2 * size)):
            slots[slot] = 0
        # `key3` and `chars3` belong to the 3-gram that ends at the current word, and so on.
        key1 = key2 = key3 = key4 = chars1 = chars2 = chars3 = chars4 = 0
        top = covered = uncovered = 0
        for row in range(np.uint64(firsts[text]), np.uint64(firsts[text + 1])):
            key, length = words[row, KEY] * _FACTOR, words[row, CHARS]
            key ^= key >> 32
            key5, chars5 = (key4 + key) * _FACTOR, chars4 + length
            key4, chars4 = (key3 + key) * _FACTOR, chars3 + length
            key3, chars3 = (key2 + key) * _FACTOR, chars2 + length
            key2, chars2 = (key1 + key) * _FACTOR, chars1 + length
            key1, chars1 = key * _FACTOR, length
            slot2, slot3 = np.uint64(key2) >> np.uint64(shift), np.uint64(key3) >> np.uint64(shift)
            slot4 = np.uint64(key4) >> np.uint64(shift)
            slots[slot2] += chars2 + 1
            slots[slot3] += chars3 + 2
            slots[slot4] += chars4 + 3
            slot5 = np.uint64(size + (key5 >> shift & size - 1))
            bits = 1 << (key5 >> 20 & 63) | 1 << (key5 >> 26 & 63) | 1 << (key5 >> 32 & 63)
            uncovered += length
            repeated = slots[slot5] & bits == bits
            covered += repeated * min(uncovered, chars5)
            uncovered *= not repeated
            slots[slot5] |= bits
        for slot in range(np.uint64(size)):
            top = max(top, slots[slot])
        suspect[text] = top / chars[text] > top_limit or covered / chars[text] > repeat_limit


@compiled_without_refcounts
def _measure(
    words: Ints,
    firsts: Ints,
    texts: Ints,
    chars: Ints,
    limits: Measures,
    items: Ints,
    slots: Ints,
    measures: Measures,
) -> None:
    """An n-gram can only repeat if its first n - 1 words do, so each round has fewer items."""
    for text in texts:
        first, end = firsts[text], firsts[text + 1]
        size, opening_chars = end - first, words[first, CHARS] if first < end else 0
        for item in range(size):
            items[item, ITEM_KEY] = words[first + item, KEY] * _FACTOR
            items[item, ITEM_CHARS], items[item, _PLACE] = words[first + item, CHARS], first + item
        for n in range(2, min(_LONGEST_GRAM, size) + 1):
            size -= size > 0 and items[size - 1, _PLACE] + n > end
            for item in range(size):
                added = np.uint64(items[item, _PLACE] + n - 1)
                items[item, ITEM_KEY] = mix(items[item, ITEM_KEY], words[added, KEY])
                items[item, ITEM_CHARS] += words[added, CHARS]
            find_repeats(items, size, slots)
            if n <= _LONGEST_TOP_GRAM:
                # If nothing repeats, the first n-gram is the commonest.
                opening_chars += words[first + n - 1, CHARS]
                copies, length = 1, opening_chars
                for item in range(size):
                    if items[item, COPIES] > copies:
                        copies, length = items[item, COPIES], items[item, ITEM_CHARS]
                measures[text, n - 2] = copies * (length + n - 1) / chars[text]
            else:
                measures[text, n - 2] = _repeated_chars(items, size, n) / chars[text]
            if measures[text, n - 2] > limits[n - 2]:
                break
            size = _keep_repeated(items, size)


@compiled_without_refcounts
def _repeated_chars(items: Ints, size: int, n: int) -> int:
    """Adds up the n-grams that were seen before. Those that start inside a repeat are skipped."""
    chars = resume = 0
    for item in range(size):
        items[item, _SEEN] = False
        if items[item, _PLACE] >= resume:
            first = np.uint64(items[item, FIRST])
            if items[first, _SEEN]:
                chars, resume = chars + items[item, ITEM_CHARS], items[item, _PLACE] + n
            items[first, _SEEN] = True
    return chars


@compiled_without_refcounts
def _keep_repeated(items: Ints, size: int) -> int:
    """Moves the items that have several copies to the front, and returns their number."""
    kept = 0
    for item in range(size):
        to = np.uint64(kept)
        kept += items[item, COPIES] != 1  # Later copies have a count of zero.
        items[to, ITEM_KEY], items[to, ITEM_CHARS] = items[item, ITEM_KEY], items[item, ITEM_CHARS]
        items[to, _PLACE] = items[item, _PLACE]
    return kept
