"""Gopher's rules about repeated paragraphs, lines and n-grams (Rae et al., 2021, table A1).

Two pieces of text count as equal if their 64-bit hashes are.
"""

import numpy as np

from shardmill.curation.quality import words as word
from shardmill.curation.quality.lines import CHARS, KEY, Lines, mix
from shardmill.curation.quality.rules import Measures, Rule
from shardmill.jit import Ints, compiled_without_refcounts

_LONGEST_TOP_GRAM, _LONGEST_GRAM = 4, 10

LINE_RULES = (
    Rule(
        "gopher_repeated_paragraphs",
        "gopher_dup_para_frac",
        "{:.1%} of its paragraphs are repeats",
    ),
    Rule(
        "gopher_repeated_paragraph_chars",
        "gopher_dup_para_char_frac",
        "{:.1%} of its characters are in repeated paragraphs",
    ),
    Rule("gopher_repeated_lines", "gopher_dup_line_frac", "{:.1%} of its lines are repeats"),
    Rule(
        "gopher_repeated_line_chars",
        "gopher_dup_line_char_frac",
        "{:.1%} of its characters are in repeated lines",
    ),
)
N_GRAM_RULES = (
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

ITEM_KEY, ITEM_CHARS = range(2)
"""The columns of an item, which is a line, a paragraph or an n-gram, that its caller fills."""
_FIRST, _COPIES, _PLACE, _SEEN = range(2, 6)


def item_tables(most_items: int) -> tuple[Ints, Ints]:
    """Returns room for that many items, and for a hash table of them."""
    return np.empty((most_items, 6), np.int64), np.empty(8 * most_items + 16, np.int32)


@compiled_without_refcounts
def find_repeats(items: Ints, count: int, slots: Ints) -> tuple[int, int]:
    """Returns how many of the first `count` items repeat an earlier one, and their characters.

    It also links each item to its first copy, and counts the copies there.
    """
    bits = 4
    while 1 << bits < 4 * count:
        bits += 1
    mask, repeats, chars = (1 << bits) - 1, 0, 0
    for slot in range(mask + 1):
        slots[np.uint64(slot)] = -1
    for item in range(count):
        key = items[item, ITEM_KEY]
        slot = key >> 64 - bits & mask
        first = slots[np.uint64(slot)]
        while first >= 0 and items[np.uint64(first), ITEM_KEY] != key:
            slot = slot + 1 & mask
            first = slots[np.uint64(slot)]
        first = item if first < 0 else first
        slots[np.uint64(slot)], items[item, _FIRST], items[item, _COPIES] = first, first, 0
        items[np.uint64(first), _COPIES] += 1
        repeats, chars = repeats + (first < item), chars + (first < item) * items[item, ITEM_CHARS]
    return repeats, chars


def measure_lines(lines: Lines, documents: Ints) -> Measures:
    """Returns the measures of `LINE_RULES`."""
    measures = np.empty((len(documents), len(LINE_RULES)))
    tables = item_tables(np.diff(lines.firsts).max())
    _measure_lines(lines.rows, lines.firsts, documents, *tables, measures)
    return measures


@compiled_without_refcounts
def _measure_lines(
    rows: Ints, firsts: Ints, documents: Ints, items: Ints, slots: Ints, measures: Measures
) -> None:
    for place in range(len(documents)):
        first, last = firsts[documents[place]], firsts[documents[place] + 1] - 1
        for column in range(0, measures.shape[1], 2):  # Paragraphs come first, then lines.
            by_line, count, total, joining = column > 0, 0, last - first, False
            for row in range(first, last + 1):
                key, chars = rows[row, KEY], rows[row, CHARS]
                if chars and joining:
                    items[count - 1, ITEM_KEY] = mix(items[count - 1, ITEM_KEY] * 31, key)
                    items[count - 1, ITEM_CHARS] += 1 + chars
                # A newline at either end of the text gives an empty line, as it does in datatrove.
                elif chars or (by_line and row in (first, last)):
                    items[count, ITEM_KEY], items[count, ITEM_CHARS] = key, chars
                    count += 1
                total, joining = total + chars, chars > 0 and not by_line
            repeats, repeated_chars = find_repeats(items, count, slots)
            measures[place, column] = repeats / count
            measures[place, column + 1] = repeated_chars / total


@compiled_without_refcounts
def measure_n_grams(
    words: Ints, count: int, chars: int, items: Ints, slots: Ints, measures: Measures
) -> None:
    """Fills one row with the measures of `N_GRAM_RULES`, for `count` words and `chars` characters.

    An n-gram can only repeat if its first n - 1 words do, so each round has fewer items.
    """
    for item in range(count):
        items[item, ITEM_KEY] = mix(0, words[item, word.KEY])
        items[item, ITEM_CHARS], items[item, _PLACE] = words[item, word.CHARS], item
    size, opening_chars = count, words[0, word.CHARS] if count else 0
    for n in range(2, _LONGEST_GRAM + 1):
        size -= size > 0 and items[size - 1, _PLACE] + n > count
        for item in range(size):
            added = np.uint64(items[item, _PLACE] + n - 1)
            items[item, ITEM_KEY] = mix(items[item, ITEM_KEY], words[added, word.KEY])
            items[item, ITEM_CHARS] += words[added, word.CHARS]
        find_repeats(items, size, slots)
        if n > count:
            measures[n - 2] = 0
        elif n <= _LONGEST_TOP_GRAM:
            opening_chars += words[n - 1, word.CHARS]
            copies, length = (
                1,
                opening_chars,
            )  # If nothing repeats, the first n-gram is the top one.
            for item in range(size):
                if items[item, _COPIES] > copies:
                    copies, length = items[item, _COPIES], items[item, ITEM_CHARS]
            measures[n - 2] = copies * (length + n - 1) / chars
        else:
            measures[n - 2] = _repeated_chars(items, size, n) / chars
        size = _keep_repeated(items, size)


@compiled_without_refcounts
def _repeated_chars(items: Ints, size: int, n: int) -> int:
    """Adds up the n-grams that were seen before. Those that start inside a repeat are skipped."""
    chars = resume = 0
    for item in range(size):
        items[item, _SEEN] = False
        if items[item, _PLACE] >= resume:
            first = np.uint64(items[item, _FIRST])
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
        kept += items[item, _COPIES] != 1  # Later copies have a count of zero.
        items[to, ITEM_KEY], items[to, ITEM_CHARS] = items[item, ITEM_KEY], items[item, ITEM_CHARS]
        items[to, _PLACE] = items[item, _PLACE]
    return kept
