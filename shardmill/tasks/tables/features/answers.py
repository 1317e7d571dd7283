"""Fills in the cells and number of a question's answer, from its SQL query or its answer text."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from shardmill.errors import BadInput, counted, quoted, quoted_list
from shardmill.jit import Ints
from shardmill.tasks.tables.config import TABFACT, WIKISQL, WTQ
from shardmill.tasks.tables.features.answer_text import normalize_all_wtq, pieces_of
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.inputs import Answer, Cell, Question, Table
from shardmill.tasks.tables.features.sql import run_query

NOT_FOUND, AMBIGUOUS = "answer_not_found", "ambiguous_answer"
_UNKNOWN_CELL = (-1, -1)  # TAPAS's placeholder for an unknown cell.


def answer_of(
    question: Question, table: Table, task: str, training: bool, styles: CellStyles
) -> Answer | None:
    """Returns the completed answer, or None if unlabelled. Raises `BadInput` if it is unusable."""
    answer, weak = question.answer, task in (WTQ, WIKISQL)
    if question.sql is not None:
        answer = run_query(question.sql, table)
        if not (weak and training):
            return answer
        # Weak supervision knows only the result.
        nothing = answer.texts and _is_empty_result(answer.number)
        answer = Answer(texts=answer.texts, number=math.nan if nothing else None)
    if answer is None or (task == TABFACT and answer.valid and answer.label is None):
        return None
    if not answer.valid:
        raise BadInput(NOT_FOUND, "its answer is marked as not valid")
    if task == TABFACT:
        if answer.label not in (0, 1):
            raise BadInput("invalid_answer", f"its class is {answer.label}, not 0 or 1")
        return Answer(label=answer.label)
    answer = replace(answer, cells=sorted(set(answer.cells) - {_UNKNOWN_CELL}))
    for row, column in answer.cells:
        if not (0 <= row < len(table.rows) and 0 <= column < len(table.header)):
            raise BadInput(
                "invalid_answer",
                f"its cell {row, column} is outside {table.id}, which has "
                f"{counted(len(table.rows), 'row')} and {counted(len(table.header), 'column')}; "
                "both count from 0, and the header is no row",
            )
    return _completed(answer, table, weak, strict=task == WTQ and training, styles=styles)


def _completed(
    answer: Answer, table: Table, weak: bool, strict: bool, styles: CellStyles
) -> Answer:
    cells, number = answer.cells, answer.number
    if not cells and answer.texts and (number is None or not weak):
        cells = _cells_for(answer.texts, table, strict)
    if weak and number is None and len(answer.texts) == 1:
        spelled = styles.number_of_answer(answer.texts[0], table, cells)
        number = spelled if spelled is not None and math.isfinite(spelled) else None
    computed = number is not None and (weak or answer.aggregation)
    if not (cells or computed or _is_empty_result(number)):
        if not answer.texts:
            raise BadInput(NOT_FOUND, "it has neither coordinates nor a text to find its cells by")
        shown = quoted_list(answer.texts, 3)
        raise BadInput(
            NOT_FOUND, f"no cell of {table.id} holds {shown}" + ", nor is it a number" * weak
        )
    return replace(answer, cells=cells, number=number)


def _is_empty_result(number: float | None) -> bool:
    """Returns whether this is the value of a query that matches no row."""
    return number is not None and math.isnan(number)


def _cells_for(texts: Sequence[str], table: Table, strict: bool) -> list[Cell]:
    """Returns a distinct cell for each text, under the first normalization that finds them all.

    If `strict`, each text must match only one cell.
    """
    # The first three change only spaces and case, so a quick search can rule them out.
    may_be_equal = all(_spaceless([text]) in _spaceless_cells(table) for text in texts)
    ambiguity, mild = None, (list, _lower_cased, _in_pieces) if may_be_equal else ()
    for normalize in (*mild, normalize_all_wtq):
        hashes, found, ambiguity = _cell_hashes(table, normalize), [], None
        for text, normalized in zip(texts, normalize(texts), strict=True):
            (places,) = (hashes == hash(normalized)).nonzero()
            if not len(places):
                break
            if strict and len(places) > 1:
                ambiguity = f"{len(places)} cells of {table.id} hold {quoted(text)}"
                break
            found.append(int(places[0]))
        else:
            if len(set(found)) == len(found):
                return [divmod(place, len(table.header)) for place in found]
            ambiguity = "it has the same text twice"
    if strict and ambiguity:
        raise BadInput(AMBIGUOUS, ambiguity)
    return []


def _spaceless(texts: Sequence[str]) -> str:
    """Returns the texts in lower case and without spaces, each between two zeros."""
    return "".join("\0".join(["", *texts, ""]).lower().split())


@functools.lru_cache(1)
def _spaceless_cells(table: Table) -> str:
    return "".join(map(_spaceless, table.blocks_of_cells()))


def _lower_cased(texts: Sequence[str]) -> Iterable[str]:
    return map(str.lower, texts)


def _in_pieces(texts: Sequence[str]) -> Iterable[tuple[str, ...]]:
    return map(pieces_of, texts)


@functools.lru_cache(4)
def _cell_hashes(table: Table, normalize: Callable[[Sequence[str]], Iterable[Hashable]]) -> Ints:
    """Returns the 64-bit hash of each normalized cell, which is far smaller than its text."""
    cells = itertools.chain.from_iterable(map(normalize, table.blocks_of_cells()))
    return np.fromiter(map(hash, cells), np.int64)
