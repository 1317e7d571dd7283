"""Gopher's rules about repeated paragraphs and lines (Rae et al., 2021, table A1).

Two pieces of text count as equal if their 64-bit hashes are.
"""

import numpy as np

from shardmill.curation.quality.lines import CHARS, KEY, Lines, mix
from shardmill.curation.quality.rules import Measures, Rule
from shardmill.jit import Ints, compiled_without_refcounts

RULES = (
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

ITEM_KEY, ITEM_CHARS = range(2)
"""The columns of an item, which is a line, a paragraph or an n-gram, that its caller fills."""
FIRST, COPIES = range(2, 4)
"""The columns that `find_repeats` fills. Two more are free for the caller."""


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
        slots[np.uint64(slot)], items[item, FIRST], items[item, COPIES] = first, first, 0
        items[np.uint64(first), COPIES] += 1
        repeats, chars = repeats + (first < item), chars + (first < item) * items[item, ITEM_CHARS]
    return repeats, chars


def measure(lines: Lines, documents: Ints) -> Measures:
    """Returns the measures of `RULES`."""
    measures = np.empty((len(documents), len(RULES)))
    tables = item_tables(np.diff(lines.firsts).max())
    _measure(lines.rows, lines.firsts, documents, *tables, measures)
    return measures


@compiled_without_refcounts
def _measure(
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
            repeats, repeated_chars = find_repeats(items, int(np.int64(count)), slots)
            measures[place, column] = repeats / count
            measures[place, column + 1] = repeated_chars / total
