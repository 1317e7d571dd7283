"""Pretraining examples: a random span of a table's text, then a random top-left part of it."""

import hashlib
from collections.abc import Sequence

import numpy as np

from shardmill.errors import BadInput
from shardmill.features.documents import WORD_START, starts_word
from shardmill.features.masking import MaskingParams, masked_columns, masking_schema
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Ids, Ints, compiled
from shardmill.rng import below, derive, key_for, permuted
from shardmill.tasks.tables.config import TablesConfig
from shardmill.tasks.tables.features import layout
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.cells import Cells, encode_tables, id_columns, tokenize
from shardmill.tasks.tables.features.converting import TOO_LONG, distinct_tables, token_counts
from shardmill.tasks.tables.features.inputs import Conversation
from shardmill.tasks.tables.features.layout import tokens_needed
from shardmill.tasks.tables.features.questions import Arrays, cells_in
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import offsets_from_lengths

EXPECTED_DROPS = (TOO_LONG, "text_too_short", "empty_table")


def table_pretraining_schema(length: int, predictions: int) -> Schema:
    return (
        *layout.table_schema(length),
        *masking_schema(predictions),
        Feature("next_sentence_labels", "int64", (1,), "Always 0."),
        Feature("is_random_table", "int64", (1,), "Always 0."),
    )


def convert_for_pretraining(
    conversations: Sequence[Conversation],
    config: TablesConfig,
    tokenizer: Tokenizer,
    styles: CellStyles,
) -> tuple[Arrays, list[BadInput | None], dict[str, int]]:
    """Returns the arrays, why each conversation was dropped (or None), and the token counts."""
    tables = distinct_tables(conversations)
    cells = encode_tables(list(tables), tokenizer, config.max_seq_length, styles)
    texts = tokenize([asked.text for one in conversations for asked in one.questions], tokenizer)
    firsts = offsets_from_lengths([len(one.questions) for one in conversations]).tolist()
    faults: list[BadInput | None] = []
    kept = []
    for conversation, first, stop in zip(conversations, firsts, firsts[1:], strict=False):
        table, least = conversation.table, config.min_question_length
        fault = next((asked.fault for asked in conversation.questions if asked.fault), None)
        own = texts.ids[texts.bounds[first] : texts.bounds[stop]]
        if isinstance(table, BadInput) or fault:
            fault = fault or BadInput(*table.args)  # type: ignore[union-attr]
        elif not table.rows:
            fault = BadInput("empty_table", f"{table.id} has no rows")
        elif len(own) < least:
            fault = BadInput("text_too_short", f"its text has {len(own)} tokens, not {least}")
        elif (
            needed := tokens_needed(cells, tables[table], 1, 1, 1) + least + 2
        ) > config.max_seq_length:
            fault = BadInput(TOO_LONG, f"it needs {needed} tokens, not {config.max_seq_length}")
        else:
            digest = hashlib.sha256(table.id.encode(errors="ignore") + own.tobytes()).digest()
            kept.append((tables[table], first, stop, int.from_bytes(digest[:7])))
        faults.append(fault)
    arrays = {
        **cells._asdict(),
        **id_columns(list(tables)),
        "texts": texts.ids,
        "text_bounds": texts.bounds,
        "interactions": np.array(kept, np.int64).reshape(-1, 4),
    }
    return arrays, faults, token_counts(cells, texts, tokenizer)


class TablePretrainingExamples:
    """The shuffled examples of `passes` passes over each interaction in the arrays."""

    def __init__(
        self, arrays: Arrays, passes: int, config: TablesConfig, tokenizer: Tokenizer
    ) -> None:
        self._arrays, self._cells = arrays, cells_in(arrays)
        self._passes, self._config, self._tokenizer = passes, config, tokenizer
        self._key = key_for(config.random_seed, "table examples")

    def __len__(self) -> int:
        return self._passes * len(self._arrays["interactions"])

    def batch(self, start: int, stop: int) -> Batch:
        arrays, config, length = self._arrays, self._config, self._config.max_seq_length
        order = permuted(self._key, len(self), start, min(stop, len(self)))
        numbers, passes = np.divmod(order, self._passes)
        texts, placements, keys = _draw(
            self._cells,
            arrays["texts"],
            arrays["text_bounds"],
            arrays["interactions"][numbers],
            passes,
            self._key,
            (config.min_question_length, config.max_question_length, length),
        )
        columns, lengths, owners = layout.lay_out(
            self._cells, texts, placements, length, self._tokenizer
        )
        if config.always_continue_cells:
            inside = (owners[:, 1:] == owners[:, :-1]) & (owners[:, 1:] != layout.NO_CELL)
            columns["input_ids"][:, 1:][inside] &= ~WORD_START
        sizes = placements[:, layout.TEXT_SIZE] + 2
        a, b, keys = (column.reshape(-1, 1) for column in (sizes, lengths - sizes, keys))
        params = MaskingParams.of(config, self._tokenizer)
        masks, counts = masked_columns(columns["input_ids"], a, b, keys, params, closed=False)
        nothing, tables = np.zeros(owners.shape, np.bool_), placements[:, layout.TABLE]
        columns |= masks | {name: arrays[name][tables] for name in ("table_id", "table_id_hash")}
        columns |= dict.fromkeys(("prev_label_ids", "numeric_relations"), nothing)
        columns |= dict.fromkeys(("next_sentence_labels", "is_random_table"), nothing[:, 0])
        bounds, firsts = self._cells.bounds, self._cells.firsts
        lost = bounds[firsts[tables + 1]] - bounds[firsts[tables]] - (lengths - sizes)
        return Batch(columns, lengths, counts | truncation_counts(lost))


@compiled
def _draw(
    cells: Cells,
    texts: Ids,
    text_bounds: Ints,
    interactions: Ints,
    passes: Ints,
    seed_key: int,
    sizes: tuple[int, int, int],
) -> tuple[Ids, Ints, Ints]:
    """Returns the examples' texts, their placements, and the random keys for their masks."""
    count, (least, most, length) = len(passes), sizes
    drawn, placements = np.empty(count * length, np.int32), np.empty((count, 6), np.int64)
    keys = np.empty(count, np.int64)
    for example in range(count):
        table, first, stop, digest = interactions[example]
        key = derive(derive(seed_key, digest), passes[example])
        joined, size = np.empty(text_bounds[stop] - text_bounds[first], np.int32), 0
        for text in first + permuted(derive(key, 0), stop - first, 0, stop - first):
            for token in texts[text_bounds[text] : text_bounds[text + 1]]:
                joined[size] = token
                size += 1
        start, end = _draw_span(joined, least, most, derive(key, 1))
        size = min(end - start, length - 2 - tokens_needed(cells, table, 1, 1, 1))
        for place in range(size):
            drawn[example * length + place] = joined[start + place]
        rows, columns, cap = _draw_table_size(cells, table, length - 2 - size, derive(key, 2))
        for column, value in enumerate((table, example * length, size, rows, columns, cap)):
            placements[example, column] = value
        keys[example] = derive(key, 3)
    return drawn, placements, keys


@compiled
def _draw_span(text: Ids, least: int, most: int, key: int) -> tuple[int, int]:
    """Draws a random span of whole words, and returns its start and end."""
    start = below(key, 0, len(text) - least + 1)
    while not starts_word(text[start]):
        start -= 1
    end = start + least + below(key, 1, min(len(text) - start, most) - least + 1)
    while end < len(text) and not starts_word(text[end]):
        end += 1
    return start, end


@compiled
def _draw_table_size(cells: Cells, table: int, room: int, key: int) -> tuple[int, int, int]:
    """Returns the rows, columns and cap, grown in a random order until the next step overflows."""
    own = cells.places[cells.bounds[cells.firsts[table]] : cells.bounds[cells.firsts[table + 1]]]
    limits = (cells.heights[table], cells.widths[table], np.int64(own.max()) + 1)
    if len(own) <= room:
        return limits  # type: ignore[return-value]
    sizes, step = np.ones(3, np.int64), 0
    while True:
        step += 1
        which = below(key, step, 3)
        if sizes[which] < limits[which]:
            sizes[which] += 1
            if tokens_needed(cells, table, sizes[0], sizes[1], sizes[2]) > room:
                sizes[which] -= 1
                return sizes[0], sizes[1], sizes[2]
