"""Tables as flat arrays: each cell's tokens, its number or date, and its rank in its column."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.features.documents import WORD_START
from shardmill.jit import Bytes, Ids, Ints
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.inputs import MAX_TYPE_ID, Table
from shardmill.tasks.tables.features.ranking import RankedValues, rank_columns
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths, slices_by_size
from shardmill.tokenization.wordpiece import WordPiece

EMPTY, _EMPTY_SLOT = "[EMPTY]", "[unused0]"

_ALPHANUMERIC = re.compile(r"[^\W_]")
_BATCH_CELLS = 1 << 16
# ASCII's letters and digits, less those of `n/a`.
_SURELY_NOT_EMPTY = np.array([bytes([n]).isalnum() and n not in b"naNA" for n in range(256)])


class Cells(NamedTuple):
    """The tokens and values of all cells in a batch of tables.

    Table `t` has the cells from `firsts[t]` on: its header, then `heights[t]` rows. Cell `c` has
    the `ids` from `bounds[c]` up to `bounds[c + 1]`, with `WORD_START` bits. `places` gives the
    offset in its cell at which each token's word starts. For a cell with a value, `fields` is
    `NUMBER` or the date fields that all dates in its column have.
    """

    firsts: Ints
    widths: Ints
    heights: Ints
    bounds: Ints
    ids: Ids
    places: Ids
    fields: Bytes
    amounts: NDArray[np.float64]
    ranks: Ids
    inverse_ranks: Ids


def with_empty_token(tokenizer: Tokenizer) -> Tokenizer:
    """Returns the tokenizer with TAPAS's `[EMPTY]` token, in TAPAS's slot if that is unused."""
    if EMPTY in tokenizer.pieces:
        return tokenizer
    if isinstance(tokenizer, WordPiece) and _EMPTY_SLOT in tokenizer.pieces:
        return tokenizer.with_renamed(_EMPTY_SLOT, EMPTY)
    return tokenizer.with_markers([EMPTY])


def tokenize(texts: Sequence[str], tokenizer: Tokenizer) -> Tokens:
    """Tokenizes with `WORD_START` bits. `n/a`, or text with no letter or digit, becomes `EMPTY`."""
    kept = Texts.of(texts)
    telling, ends = offsets_from_lengths(_SURELY_NOT_EMPTY.take(kept.data)), kept.ends.copy()
    for number in np.flatnonzero(telling[kept.starts] == telling[ends]).tolist():
        if not _ALPHANUMERIC.search(texts[number]) or texts[number].strip().lower() == "n/a":
            ends[number] = kept.starts[number]
    tokens = tokenizer.encode_batch(
        tokenizer.in_running_text(Texts(kept.data, kept.starts, ends), np.ones(len(kept), np.bool_))
    )
    ids = tokens.ids + WORD_START * tokenizer.word_starts[tokens.ids].astype(np.int32)
    sizes = np.diff(tokens.bounds)
    ids = np.insert(ids, tokens.bounds[:-1][sizes == 0], tokenizer.id_of(EMPTY) + WORD_START)
    bounds = offsets_from_lengths(np.maximum(sizes, 1))
    ids[bounds[:-1]] |= WORD_START
    return Tokens(ids, bounds, tokens.words, tokens.stripped_words)


def encode_tables(
    tables: Sequence[Table], tokenizer: Tokenizer, length: int, styles: CellStyles | None = None
) -> Cells:
    """Encodes as much of each table as could fit in `length` tokens, but ranks whole columns."""
    shapes = [
        (min(len(one.rows), MAX_TYPE_ID), min(len(one.header), MAX_TYPE_ID)) for one in tables
    ]
    shapes = [(min(height, length), width) for height, width in shapes]
    texts: list[str] = []
    for table, (height, width) in zip(tables, shapes, strict=True):
        for row in (table.header, *table.rows[:height]):
            texts += row[:width]
    tokens = tokenize(texts, tokenizer)
    starts = np.maximum.accumulate(
        np.where(tokens.ids >= WORD_START, np.arange(len(tokens.ids)), 0)
    )
    places = starts - np.repeat(tokens.bounds[:-1], np.diff(tokens.bounds))
    kept = places < length

    heights, widths = np.array(shapes, np.int64).reshape(-1, 2).T.copy()
    firsts = offsets_from_lengths((heights + 1) * widths)
    bounds, ids = offsets_from_lengths(kept)[tokens.bounds], tokens.ids[kept]
    values = _values(tables, firsts, widths, heights, styles)
    return Cells(firsts, widths, heights, bounds, ids, places[kept].astype(np.int32), *values)


def _values(
    tables: Sequence[Table], firsts: Ints, widths: Ints, heights: Ints, styles: CellStyles | None
) -> RankedValues:
    """Returns each cell's value and ranks, which are zero for a cell without a value."""
    table_of = np.repeat(np.arange(len(tables)), widths)
    column_of = np.arange(len(table_of)) - offsets_from_lengths(widths)[table_of]
    sizes = np.array([len(table.rows) for table in tables], np.int64)[table_of]
    every = [np.zeros(firsts[-1], kind) for kind in (np.uint8, np.float64, np.int32, np.int32)]
    for run in slices_by_size(sizes, _BATCH_CELLS):
        places = zip(table_of[run].tolist(), column_of[run].tolist(), strict=True)
        texts = [tables[t].column(c) for t, c in places]
        found, rows, ranked = rank_columns(texts, styles, MAX_TYPE_ID)
        own, columns = table_of[run][found], column_of[run][found]
        shown = rows < heights[own]
        cells = (firsts[own] + (rows + 1) * widths[own] + columns)[shown]
        for target, values in zip(every, list[Any](ranked), strict=True):
            target[cells] = values[shown]
    return RankedValues(*every)


def id_columns(tables: Sequence[Table]) -> dict[str, NDArray[Any]]:
    ids = [table.id.encode(errors="ignore") for table in tables]
    digests = (int.from_bytes(hashlib.sha256(one).digest()) for one in ids)
    hashes = np.array([digest % (2**32 - 1) for digest in digests], np.int64)
    return {"table_id": np.array(ids, np.bytes_), "table_id_hash": hashes}
