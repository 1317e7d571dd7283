"""Decides how much of its table each question's example holds, or why it gets no example."""

import collections
import dataclasses
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from shardmill.errors import BadInput, conjugate, counted
from shardmill.features.documents import WORD_START
from shardmill.jit import Ints
from shardmill.tasks.tables.config import TABFACT
from shardmill.tasks.tables.features import layout
from shardmill.tasks.tables.features.answers import AMBIGUOUS, NOT_FOUND, answer_of
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.cells import (
    Cells,
    encode_tables,
    id_columns,
    tokenize,
)
from shardmill.tasks.tables.features.denotation import true_denotation
from shardmill.tasks.tables.features.inputs import (
    MAX_TYPE_ID,
    Answer,
    Cell,
    Conversation,
    Question,
    Table,
)
from shardmill.tasks.tables.features.numbers import as_float32, values_in
from shardmill.tasks.tables.features.questions import Arrays
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Tokens, offsets_from_lengths

TOO_LONG, TRIMMED = "too_long", "answer_trimmed"
_PREVIOUS_TRIMMED, _UNLABELLED = "previous_answer_trimmed", "unlabelled"
EXPECTED_DROPS = (TOO_LONG, TRIMMED, _PREVIOUS_TRIMMED, NOT_FOUND, AMBIGUOUS)


@dataclasses.dataclass(frozen=True)
class ConversionOptions:
    task: str
    length: int
    drop_rows: bool
    training: bool
    styles: CellStyles


@dataclasses.dataclass
class ConvertedQuestion:
    """The result for one question. With a `placement` it has an example, even despite a `fault`."""

    conversation: Conversation
    question: Question
    answer: Answer | None = None
    previous: Sequence[Cell] = ()
    placement: Sequence[int] | None = None
    follows: bool = False
    fault: BadInput | None = None

    @property
    def table(self) -> Table | None:
        table = self.conversation.table
        return table if isinstance(table, Table) else None

    @property
    def rows_left_out(self) -> int:
        table, placement = self.table, self.placement
        return len(table.rows) - placement[layout.ROWS] if table and placement else 0


@dataclasses.dataclass(frozen=True)
class ConvertedBatch:
    outcomes: list[ConvertedQuestion]
    arrays: Arrays
    counts: collections.Counter[str]
    styles: CellStyles

    def entries(self) -> Iterator[dict[str, Any]]:
        """Yields each question's sidecar entry, with its table's rows only if the table changed."""
        before: object = self
        for outcome in self.outcomes:
            question, answer, table = outcome.question, outcome.answer, outcome.table
            true = None
            if answer and answer.valid and table:
                numbers = self.styles.misread_numbers(table, answer.cells)
                true = {"cells": sorted(answer.cells), "aggregation": answer.aggregation}
                true |= {
                    "denotation": true_denotation(answer, table, numbers),
                    "label": answer.label,
                }
            entry = {
                "id": question.id,
                "line": question.line,
                "question": question.text,
                "opens": question is outcome.conversation.questions[0],
                "has_record": bool(outcome.placement),
                "rows_left_out": outcome.rows_left_out,
                "fault": outcome.fault and f"{outcome.fault.reason}: {outcome.fault.detail}",
                "answer": true,
            }
            if table is not before:
                entry["rows"], before = table and list(table.rows[:MAX_TYPE_ID]), table
                if table and (numbers := self.styles.misread_numbers(table, table.cells_in_view())):
                    entry["numbers"] = [[*cell, value] for cell, value in numbers.items()]
            yield entry

    def sidecar(self) -> bytes:
        return "".join(json.dumps(entry) + "\n" for entry in self.entries()).encode()


def distinct_tables(conversations: Sequence[Conversation]) -> dict[Table, int]:
    tables = dict.fromkeys(one.table for one in conversations if isinstance(one.table, Table))
    return {table: number for number, table in enumerate(tables)}


def convert(
    conversations: Sequence[Conversation], rules: ConversionOptions, tokenizer: Tokenizer
) -> ConvertedBatch:
    tables = distinct_tables(conversations)
    cells = encode_tables(list(tables), tokenizer, rules.length, rules.styles)
    outcomes = [
        ConvertedQuestion(one, question) for one in conversations for question in one.questions
    ]
    texts = tokenize([outcome.question.text for outcome in outcomes], tokenizer)
    numbers = [tables[table] if (table := one.table) else layout.NO_TABLE for one in outcomes]
    sizes = np.diff(texts.bounds)
    rows, caps = layout.fit(cells, np.array(numbers, np.int64), rules.length - sizes - 2).T
    widths = [len(table.header) if (table := one.table) else 0 for one in outcomes]
    placements = np.stack([numbers, texts.bounds[:-1], sizes, rows, widths, caps], axis=1).tolist()
    for before, outcome, placement in zip([None, *outcomes], outcomes, placements, strict=False):
        if before and before.conversation is outcome.conversation:
            outcome.previous = before.answer.cells if before.answer else ()
            outcome.follows = bool(before.placement)
        _resolve_answer(outcome, rules)
        if (table := outcome.table) and not outcome.question.fault:
            _place(outcome, table, cells, placement, rules)
    kept = [outcome for outcome in outcomes if outcome.placement]
    arrays = cells._asdict() | id_columns(list(tables)) | _arrays_of(kept, cells, texts)
    return ConvertedBatch(outcomes, arrays, token_counts(cells, texts, tokenizer), rules.styles)


def token_counts(cells: Cells, texts: Tokens, tokenizer: Tokenizer) -> collections.Counter[str]:
    ids = np.concatenate([cells.ids, texts.ids]) & ~WORD_START
    return collections.Counter(
        input_tokens=len(ids),
        unknown_tokens=int(np.count_nonzero(ids == tokenizer.unk_id)),
        words=texts.words,
        stripped_words=texts.stripped_words,
    )


def _resolve_answer(outcome: ConvertedQuestion, rules: ConversionOptions) -> None:
    question, table = outcome.question, outcome.conversation.table
    try:
        if question.fault:
            raise question.fault
        if isinstance(table, BadInput):
            raise BadInput(*table.args)
        outcome.answer = answer_of(question, table, rules.task, rules.training, rules.styles)
    except BadInput as fault:
        outcome.fault = fault
        if question.answer or question.sql is not None:
            outcome.answer = replace(question.answer or Answer(), cells=(), valid=False)
    if rules.training and not (outcome.answer or outcome.fault):
        wanted = "class_index" if rules.task == TABFACT else "answer_text or answer_coordinates"
        outcome.fault = BadInput(_UNLABELLED, f"it has no answer; in SQA's form, that is {wanted}")


def _place(
    outcome: ConvertedQuestion,
    table: Table,
    cells: Cells,
    placement: Sequence[int],
    rules: ConversionOptions,
) -> None:
    """Sets the outcome's `placement` if it fits. Only in training must the answer's rows fit."""
    if outcome.fault and rules.training:
        return
    number, _, size, rows, width, _ = placement
    wanted = 0 if rules.drop_rows else len(table.rows)
    if rows < wanted or width > MAX_TYPE_ID:
        header = layout.tokens_needed(cells, number, 0, cells.widths[number], 1)
        outcome.fault = _too_long(table, header, size, rows, rules)
        return
    own = outcome.answer.cells if outcome.answer else ()
    previous = outcome.previous if rules.training else ()
    for reason, chosen in ((TRIMMED, own), (_PREVIOUS_TRIMMED, previous)):
        if chosen and (last := max(chosen)[0]) >= rows and not outcome.fault:
            room_for = f"{counted(rows, 'row')} {conjugate(rows, 'fit')} in {rules.length} tokens"
            outcome.fault = BadInput(
                reason, f"it needs row {last} of {table.id}, and only {room_for}"
            )
    if not (outcome.fault and rules.training):
        outcome.placement = placement


def _too_long(
    table: Table, header: int, size: int, rows: int, rules: ConversionOptions
) -> BadInput:
    if len(table.header) > MAX_TYPE_ID:
        name = table.id or "the table"
        cause = f"{name} has {len(table.header):,} columns, and the limit is {MAX_TYPE_ID}"
    elif rows < 0:
        cause = (
            f"it takes {size + 2:,} tokens and the header of {table.id} at least {header:,}, and "
            f"the limit is {rules.length}"
        )
    else:
        cause = (
            f"{table.id} has {counted(len(table.rows), 'row')}, and only {rows} "
            f"{conjugate(rows, 'fit')} in {rules.length} tokens"
        )
    return BadInput(TOO_LONG, cause)


def _arrays_of(kept: Sequence[ConvertedQuestion], cells: Cells, texts: Tokens) -> dict[str, Any]:
    answers = [one.answer if one.answer and one.answer.valid else Answer() for one in kept]
    placements = np.array([one.placement for one in kept], np.int64).reshape(-1, 6)
    values = values_in([one.question.text for one in kept])
    numbers = (math.nan if one.number is None else as_float32(one.number) for one in answers)
    arrays = {
        "placements": placements,
        "texts": texts.ids,
        "truncated": layout.tokens_left_out(cells, placements),
        "value_fields": values.fields,
        "value_amounts": values.amounts,
        "value_bounds": np.searchsorted(values.texts, np.arange(len(kept) + 1)),
        "answer": np.fromiter(numbers, np.float32),
        "aggregation_function_id": np.array([one.aggregation for one in answers], np.int64),
        "classification_class_index": np.array([one.label or 0 for one in answers], np.int64),
        "follows": np.array([one.follows for one in kept], np.bool_),
        "question_id": np.array(
            [one.question.id.encode(errors="ignore") for one in kept], np.bytes_
        ),
    }
    chosen = {"label_ids": [a.cells for a in answers], "prev_label_ids": [o.previous for o in kept]}
    for name, lists in chosen.items():
        arrays[name], arrays[f"{name}_bounds"] = _shown_cells(lists, placements, cells)
    return arrays


def _shown_cells(
    chosen: Sequence[Sequence[Cell]], placements: Ints, cells: Cells
) -> tuple[Ints, Ints]:
    """Returns the numbers of the `chosen` cells that each example shows, and their bounds."""
    sizes, flatten = list(map(len, chosen)), itertools.chain.from_iterable
    rows, columns = np.fromiter(flatten(flatten(chosen)), np.int64).reshape(-1, 2).T
    tables, *_, heights, widths, _ = np.repeat(placements, sizes, axis=0).T
    numbers, is_shown = cells.firsts[tables] + (rows + 1) * widths + columns, rows < heights
    return numbers[is_shown], offsets_from_lengths(is_shown)[offsets_from_lengths(sizes)]
