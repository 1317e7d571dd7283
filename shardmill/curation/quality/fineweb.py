"""The rules that FineWeb added to Gopher's and C4's (Penedo et al., 2024, section 3.6)."""

import numpy as np

from shardmill.config.quality import Thresholds
from shardmill.curation.quality.characters import CJK, WIDE, Kinds, character_kinds, kind_at
from shardmill.curation.quality.lines import CHARS, END, KEY, START, Lines, ends_sentence, trim
from shardmill.curation.quality.repetition import ITEM_CHARS, ITEM_KEY, find_repeats, item_tables
from shardmill.curation.quality.rules import Measures, Rule
from shardmill.curation.quality.words import split_words
from shardmill.jit import Bytes, Ints, compiled_without_refcounts

LINE_RULES = (
    Rule(
        "fineweb_few_line_endings",
        "fineweb_line_punct_thr",
        "{:.1%} of its lines end a sentence",
        minimum=True,
    ),
    Rule("fineweb_short_lines", "fineweb_short_line_thr", "{:.1%} of its lines are short"),
    Rule(
        "fineweb_repeated_line_chars",
        "fineweb_char_duplicates_ratio",
        "{:.1%} of its characters are in repeated lines",
    ),
)
WORD_RULES = (
    Rule("fineweb_many_newlines", "fineweb_new_line_ratio", "it has {:.2f} newlines per word"),
)
_LINE_ENDINGS, _SHORT_LINES, _REPEATED_CHARS = range(len(LINE_RULES))


def measure_lines(lines: Lines, documents: Ints, thresholds: Thresholds) -> Measures:
    """Returns the measures of `LINE_RULES`."""
    measures = np.empty((len(documents), len(LINE_RULES)))
    tables = item_tables(np.diff(lines.firsts).max())
    short = thresholds.fineweb_short_line_length or 0
    _measure_lines(*lines, documents, short, character_kinds(), *tables, measures)
    return measures


def measure_words(lines: Lines, documents: Ints, thresholds: Thresholds) -> Measures:
    """Returns the measure of `WORD_RULES`. It is only exact for the documents that fail."""
    limit, newlines = thresholds.fineweb_new_line_ratio, np.diff(lines.firsts)[documents] - 1
    if limit is None:
        return np.full((len(documents), 1), np.nan)
    starts, ends = lines.spans(documents)
    enough = np.minimum(newlines / max(limit, 1e-12) + 2, ends - starts).astype(np.int64)
    counts = [np.diff(words.firsts) for _, words in split_words(lines.data, starts, ends, enough)]
    measures: Measures = newlines / np.maximum(np.concatenate(counts), 1)
    return measures[:, None]


@compiled_without_refcounts
def _measure_lines(
    data: Bytes,
    rows: Ints,
    firsts: Ints,
    documents: Ints,
    short_length: int,
    kinds: Kinds,
    items: Ints,
    slots: Ints,
    measures: Measures,
) -> None:
    for place in range(len(documents)):
        count = endings = short = total = 0
        for row in range(firsts[documents[place]], firsts[documents[place] + 1]):
            start, end, chars = rows[row, START], rows[row, END], rows[row, CHARS]
            total += chars
            if trim(data, start, end, kinds)[0] == end:
                continue
            items[count, ITEM_KEY], items[count, ITEM_CHARS] = rows[row, KEY], chars
            count += 1
            endings += ends_sentence(data, start, end, kinds)
            if chars <= short_length and chars < end - start:
                chars = _width(data, start, end, kinds)
            short += chars <= short_length
        _, repeated_chars = find_repeats(items, int(np.int64(count)), slots)
        measures[place, _LINE_ENDINGS] = endings / max(count, 1)
        measures[place, _SHORT_LINES] = short / count
        measures[place, _REPEATED_CHARS] = repeated_chars / total


@compiled_without_refcounts
def _width(data: Bytes, at: int, end: int, kinds: Kinds) -> int:
    """Returns about as many characters as a line would have in an alphabet."""
    width = 0
    while at < end:
        kind, at = kind_at(data, at, kinds)
        width += 1 + (kind & WIDE > 0) + (kind & CJK > 0)
    return width
