"""Writes conversations as TAPAS's `Interaction` records, in TFRecord frames or as text."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format

from shardmill.jit import Bytes, Ints
from shardmill.readers import frames
from shardmill.tasks.tables.features.converting import ConvertedQuestion
from shardmill.tasks.tables.features.inputs import Table
from shardmill.tasks.tables.features.numbers import as_float32
from shardmill.tasks.tables.readers.protos import interaction_type
from shardmill.tokenization.batches import as_array, offsets_from_lengths

PART_ARRAYS = ("interaction_parts", "interaction_bounds", "interaction_records")


def interaction_parts(outcomes: Sequence[ConvertedQuestion], as_text: bool) -> dict[str, Any]:
    """Serializes each conversation whose table could be read, with its completed answers.

    In both formats a message is the concatenation of its fields, so a table is stored only once.
    """

    def encoded(**fields: Any) -> bytes:
        message = interaction_type()(**fields)
        if as_text:
            return str(text_format.MessageToString(message, as_one_line=True)).encode()
        return bytes(message.SerializeToString(deterministic=True))

    parts: list[bytes] = []

    def stored(**fields: Any) -> int:
        parts.append(encoded(**fields))
        return len(parts) - 1

    @functools.lru_cache(1)
    def stored_table(table: Table) -> int:
        rows = ({"cells": _cells(row)} for row in table.rows)
        return stored(
            table={"table_id": _valid(table.id), "columns": _cells(table.header), "rows": rows}
        )

    records = []
    for _, group in itertools.groupby(outcomes, lambda outcome: id(outcome.conversation)):
        own = list(group)
        if table := own[0].table:
            name, questions = _valid(own[0].conversation.id), map(_question_fields, own)
            records.append([stored(id=name), stored_table(table), stored(questions=questions)])
    arrays = (
        as_array(b"".join(parts)),
        offsets_from_lengths(list(map(len, parts))),
        np.array(records, np.int64),
    )
    return dict(zip(PART_ARRAYS, arrays, strict=True))


def joined_interactions(data: Bytes, bounds: Ints, records: Ints, as_text: bool) -> Iterator[bytes]:
    """Yields each record, given the arrays of `interaction_parts`."""
    for numbers in records.tolist():
        parts = [data[bounds[number] : bounds[number + 1]].data for number in numbers]
        yield b" ".join(parts) + b"\n" if as_text else frames.framed(b"".join(parts))


def _cells(texts: Sequence[str]) -> list[dict[str, str]]:
    return [{"text": _valid(text)} for text in texts]


def _question_fields(outcome: ConvertedQuestion) -> dict[str, Any]:
    question, answer = outcome.question, outcome.answer
    fields: dict[str, Any] = {"id": _valid(question.id), "original_text": _valid(question.text)}
    if answer:
        fields["answer"] = {
            "answer_coordinates": [{"row_index": r, "column_index": c} for r, c in answer.cells],
            "answer_texts": list(map(_valid, answer.texts)),
            "float_value": answer.number and as_float32(answer.number),
            "aggregation_function": answer.aggregation,
            "class_index": answer.label if answer.label in (0, 1) else None,
            "is_valid": answer.valid,
        }
    return fields


def _valid(text: str) -> str:
    return text if text.isascii() else text.encode(errors="ignore").decode()
