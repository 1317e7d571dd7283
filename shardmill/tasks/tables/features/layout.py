"""TAPAS's layout: `[CLS] text [SEP]`, the header and the rows, with no last `[SEP]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.features.documents import WORD_START
from shardmill.features.schema import Feature, Schema
from shardmill.jit import Ids, Ints, compiled
from shardmill.tasks.tables.features.cells import Cells
from shardmill.tasks.tables.features.inputs import MAX_TYPE_ID
from shardmill.tasks.tables.features.value_spans import NUMBER
from shardmill.tokenization.base import Tokenizer

TABLE, TEXT_START, TEXT_SIZE, ROWS, COLUMNS, CAP = range(6)
"""The columns of `placements`, which has a row for each example.

`ROWS` and `COLUMNS` say how much of the table it holds. Each cell keeps the words that start in its
first `CAP` tokens.
"""

TYPE_FEATURES = (
    *("column_ids", "row_ids", "prev_label_ids"),
    *("column_ranks", "inv_column_ranks", "numeric_relations"),
)
TYPE_SIZES = (MAX_TYPE_ID + 1, MAX_TYPE_ID + 1, 2, MAX_TYPE_ID + 1, MAX_TYPE_ID + 1, 10)
NO_CELL = NO_TABLE = -1


def table_schema(length: int) -> Schema:
    described = {
        "input_ids": "`[CLS] text [SEP]`, the header and the rows, then padding.",
        "input_mask": "1 on tokens, 0 on padding.",
        "segment_ids": "1 on the table.",
        "column_ids": "The column, from 1.",
        "row_ids": "The row, from 1; the header has 0.",
        "prev_label_ids": "1 on the answer to the question before.",
        "column_ranks": "The rank of the cell's number or date in its column, from 1; else 0.",
        "inv_column_ranks": "The same, from the largest.",
        "numeric_relations": "Whether a value in the question equals (1), is below (2) or is "
        "above (4) the cell's, added up.",
    }
    return (
        *(Feature(name, "int64", (length,), text) for name, text in described.items()),
        Feature("numeric_values", "float32", (length,), "The cell's number, or NaN."),
        Feature("numeric_values_scale", "float32", (length,), "The cell's tokens; else 1."),
        Feature("table_id", "string", (1,), "The table's name."),
        Feature("table_id_hash", "int64", (1,), "Its SHA-256, modulo 2³² − 1."),
    )


@compiled
def kept_tokens(cells: Cells, cell: int, cap: int) -> int:
    start = end = cells.bounds[cell]
    while end < cells.bounds[cell + 1] and cells.places[end] < cap:
        end += 1
    return int(end - start)


@compiled
def tokens_needed(cells: Cells, table: int, rows: int, columns: int, cap: int) -> int:
    total = 0
    for row in range(rows + 1):
        first = cells.firsts[table] + row * cells.widths[table]
        for cell in range(first, first + columns):
            total += kept_tokens(cells, cell, cap)
    return total


@compiled
def tokens_left_out(cells: Cells, placements: Ints) -> Ints:
    lost = np.empty(len(placements), np.int64)
    for example in range(len(placements)):
        table, _, _, rows, columns, cap = placements[example]
        whole = cells.bounds[cells.firsts[table + 1]] - cells.bounds[cells.firsts[table]]
        lost[example] = whole - tokens_needed(cells, table, rows, columns, cap)
    return lost


@compiled
def fit(cells: Cells, tables: Ints, rooms: Ints) -> Ints:
    """Returns how many rows of each table fit in its room, and the largest token cap for a cell.

    A row fits if the first word of each cell does. If not even the header fits, or the table is
    `NO_TABLE`, the number of rows is -1.
    """
    found = np.full((len(tables), 2), -1, np.int64)
    for example in range(len(tables)):
        if tables[example] != NO_TABLE:
            found[example, 0], found[example, 1] = _fit(cells, tables[example], rooms[example])
    return found


@compiled
def _fit(cells: Cells, table: int, room: int) -> tuple[int, int]:
    first, width = cells.firsts[table], cells.widths[table]
    rows, total = -1, 0
    while rows < cells.heights[table]:
        for cell in range(first + (rows + 1) * width, first + (rows + 2) * width):
            total += kept_tokens(cells, cell, 1)
        if total > room:
            break
        rows += 1
    if rows < 0:
        return rows, 0
    counts = np.zeros(room + 1, np.int64)
    for place in cells.places[cells.bounds[first] : cells.bounds[first + (rows + 1) * width]]:
        counts[min(place, room)] += 1
    return rows, int(np.searchsorted(np.cumsum(counts), room, "right"))


def lay_out(
    cells: Cells, texts: Ids, placements: Ints, length: int, tokenizer: Tokenizer
) -> tuple[dict[str, NDArray[Any]], Ints, Ids]:
    """Returns the features common to table tasks, each example's length, and each token's cell.

    The `input_ids` still have their `WORD_START` bits.
    """
    specials = (tokenizer.cls_id + WORD_START, tokenizer.sep_id + WORD_START)
    ints, floats, lengths = _lay_out(cells, texts, placements, length, *specials)
    ids, owners, columns, rows, ranks, inverse_ranks = ints
    mask = np.arange(length) < lengths[:, None]
    if tokenizer.pad_id:
        ids[~mask] = tokenizer.pad_id
    found = {
        "input_ids": ids,
        "input_mask": mask,
        "segment_ids": columns > 0,
        "column_ids": columns,
        "row_ids": rows,
        "column_ranks": ranks,
        "inv_column_ranks": inverse_ranks,
        "numeric_values": floats[0],
        "numeric_values_scale": floats[1],
    }
    return found, lengths, owners


@compiled
def _lay_out(
    cells: Cells, texts: Ids, placements: Ints, length: int, cls_id: int, sep_id: int
) -> tuple[Ids, NDArray[np.float32], Ints]:
    count = len(placements)
    ints, floats = np.zeros((6, count, length), np.int32), np.ones((2, count, length), np.float32)
    ints[1], floats[0] = NO_CELL, np.nan
    lengths = np.empty(count, np.int64)
    for example in range(count):
        table, start, size, rows, columns, cap = placements[example]
        ids = ints[0, example]
        ids[0], ids[size + 1] = cls_id, sep_id
        for place in range(size):
            ids[place + 1] = texts[start + place]
        at, width = size + 2, cells.widths[table]
        for row in range(rows + 1):
            for column in range(columns):
                cell = cells.firsts[table] + row * width + column
                rank, inverse = cells.ranks[cell], cells.inverse_ranks[cell]
                if rank + inverse - 1 > MAX_TYPE_ID:
                    shown = cells.ranks[cell - (row - 1) * width :: width][:rows]
                    rank, inverse = _rank_among(rank, shown)
                kept, amount = kept_tokens(cells, cell, cap), cells.amounts[cell]
                for token in range(cells.bounds[cell], cells.bounds[cell] + kept):
                    ids[at], ints[1, example, at] = cells.ids[token], cell
                    ints[2, example, at], ints[3, example, at] = column + 1, row
                    ints[4, example, at], ints[5, example, at] = rank, inverse
                    if cells.fields[cell] == NUMBER and np.isfinite(amount):
                        floats[0, example, at] = amount
                    floats[1, example, at] = kept if row else 1
                    at += 1
        lengths[example] = at
    return ints, floats, lengths


@compiled
def _rank_among(rank: int, shown: Ids) -> tuple[int, int]:
    """Ranks a value among the rows shown, when its column has more ranks than the embedding."""
    lower = higher = previous = 0
    for other in np.sort(shown):
        lower += previous < other < rank
        higher += previous < other and other > rank
        previous = other
    return lower + 1, higher + 1
