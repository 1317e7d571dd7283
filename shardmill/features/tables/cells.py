"""Tables as flat arrays: each cell's tokens, its number or date, and its rank in its column."""

import functools
import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiling import Bytes, Ids, Ints, compiled
from shardmill.features.documents import WORD_START
from shardmill.features.tables.inputs import Table
from shardmill.features.tables.numbers import DAY, MONTH, NUMBER, YEAR, Value, values_in
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, bounds_of
from shardmill.tokenization.wordpiece import WordPiece

EMPTY, _ITS_SLOT = "[EMPTY]", "[unused0]"
MOST_IDS = 255
"""The highest row, column or rank that has an embedding."""

_ALPHANUMERIC = re.compile(r"[^\W_]")
_TYPED_SHARE = 0.7


class Cells(NamedTuple):
    """Table `t` has the cells from `firsts[t]` on: its header, then `heights[t]` rows.

    Cell `c` has the `ids` from `bounds[c]` up to `bounds[c + 1]`, with `WORD_START` bits. `places`
    says where in its cell each token's word starts. A cell with a value has the `fields` that all
    values of its column share.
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


def with_empty(tokenizer: Tokenizer) -> Tokenizer:
    """Gives a vocabulary TAPAS's token for an empty cell, in TAPAS's place if that is free."""
    if EMPTY in tokenizer.pieces:
        return tokenizer
    if isinstance(tokenizer, WordPiece) and _ITS_SLOT in tokenizer.pieces:
        return tokenizer.with_renamed(_ITS_SLOT, EMPTY)
    return tokenizer.with_markers([EMPTY])


def tokenize(texts: Sequence[str], tokenizer: Tokenizer) -> Tokens:
    """Sets the `WORD_START` bits. Text without a letter or digit, or `n/a`, becomes `EMPTY`."""
    empty = [not _ALPHANUMERIC.search(text) or text.strip().lower() == "n/a" for text in texts]
    kept = Texts.of("" if gone else text for text, gone in zip(texts, empty, strict=True))
    tokens = tokenizer.encode_batch(kept)
    ids = tokens.ids + WORD_START * tokenizer.word_starts[tokens.ids].astype(np.int32)
    sizes = np.diff(tokens.bounds)
    ids = np.insert(ids, tokens.bounds[:-1][sizes == 0], tokenizer.id_of(EMPTY) + WORD_START)
    bounds = bounds_of(np.maximum(sizes, 1))
    ids[bounds[:-1]] |= WORD_START
    return Tokens(ids, bounds, tokens.words, tokens.stripped_words)


def encode_tables(tables: Sequence[Table], tokenizer: Tokenizer, length: int) -> Cells:
    """Keeps only what an example of `length` tokens could show, but ranks whole columns."""
    shapes = [(min(len(one.rows), MOST_IDS), min(len(one.header), MOST_IDS)) for one in tables]
    shapes = [(min(height, length), width) for height, width in shapes]
    texts = [
        text
        for table, (height, width) in zip(tables, shapes, strict=True)
        for row in (table.header, *table.rows[:height])
        for text in row[:width]
    ]
    tokens = tokenize(texts, tokenizer)
    starts = np.maximum.accumulate(
        np.where(tokens.ids >= WORD_START, np.arange(len(tokens.ids)), 0)
    )
    places = starts - np.repeat(tokens.bounds[:-1], np.diff(tokens.bounds))
    kept = places < length

    heights, widths = np.array(shapes, np.int64).reshape(-1, 2).T.copy()
    firsts = bounds_of((heights + 1) * widths)
    values = np.zeros((4, len(texts)))
    for table, first, (height, width) in zip(tables, firsts.tolist(), shapes, strict=False):
        for column in range(width):
            if found := _column_values([row[column] for row in table.rows]):
                rows = [row for row in found if row < height]
                cells = [first + (row + 1) * width + column for row in rows]
                values[:, cells] = np.array([found[row] for row in rows]).reshape(-1, 4).T
    return Cells(
        firsts,
        widths,
        heights,
        bounds_of(kept)[tokens.bounds],
        tokens.ids[kept],
        places[kept].astype(np.int32),
        values[0].astype(np.uint8),
        values[1].copy(),
        values[2].astype(np.int32),
        values[3].astype(np.int32),
    )


def _column_values(texts: Sequence[str]) -> dict[int, tuple[int, float, int, int]]:
    """Returns the fields, amount, rank and inverse rank of each row that has a value.

    A column takes its commoner type, dates in a tie, if enough of its rows have that.
    """
    numbers: dict[int, Value] = {}
    dates: dict[int, Value] = {}
    needed, possible = len(texts) * _TYPED_SHARE, len(texts)
    for row, text in enumerate(texts):
        if not (values := values_in(text)) and (possible := possible - 1) < needed:
            return {}
        for value in values:
            (numbers if value.fields == NUMBER else dates).setdefault(row, value)
    chosen = max(dates, numbers, key=len)
    if not chosen or len(chosen) < needed:
        return {}
    fields = functools.reduce(int.__and__, (value.fields for value in chosen.values()))
    if not fields:
        return {}
    amounts = {row: comparable.py_func(value.amount, fields) for row, value in chosen.items()}  # type: ignore[attr-defined]
    ranks = {amount: rank for rank, amount in enumerate(sorted(set(amounts.values())), 1)}
    return {row: (fields, a, ranks[a], len(ranks) + 1 - ranks[a]) for row, a in amounts.items()}


@compiled
def comparable(amount: float, fields: int) -> float:
    """Leaves of a date only those fields."""
    if fields == NUMBER:
        return amount
    day, month = amount % 100, amount % 10_000 - amount % 100
    year = amount - month - day
    return year * (fields & YEAR > 0) + month * (fields & MONTH > 0) + day * (fields & DAY > 0)


def id_columns(tables: Sequence[Table]) -> dict[str, NDArray[Any]]:
    ids = [table.id.encode(errors="ignore") for table in tables]
    digests = (int.from_bytes(hashlib.sha256(one).digest()) for one in ids)
    hashes = np.array([digest % (2**32 - 1) for digest in digests], np.int64)
    return {"table_id": np.array(ids, np.bytes_), "table_id_hash": hashes}
