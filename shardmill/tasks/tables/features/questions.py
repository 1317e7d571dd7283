"""Examples that ask a question of a table, or make a statement about it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.features.documents import WORD_START
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Bools, Bytes, Ids, Ints, compiled
from shardmill.tasks.tables.features import layout
from shardmill.tasks.tables.features.cells import Cells
from shardmill.tasks.tables.features.numbers import date_with
from shardmill.tasks.tables.features.value_spans import NUMBER
from shardmill.tokenization.base import Tokenizer

Arrays = Mapping[str, NDArray[Any]]

ID_CHARS = 64
_PADDING_ID = b"EMPTY-0_0"
_EQUAL, _BELOW, _ABOVE = 1, 2, 4


def question_schema(length: int, training: bool) -> Schema:
    follows = Feature("follows", "int64", (), "1 if the record before is the question before.")
    return (
        *layout.table_schema(length),
        Feature("label_ids", "int64", (length,), "1 on the answer's cells."),
        Feature("answer", "float32", (1,), "The answer as a number, or NaN."),
        Feature("aggregation_function_id", "int64", (1,), "0 none, 1 sum, 2 average, 3 count."),
        Feature("classification_class_index", "int64", (1,), "1 for a true statement."),
        Feature("question_id", "string", (1,), "`ID-ANNOTATOR_POSITION`."),
        Feature("question_id_ints", "int64", (ID_CHARS,), "Its code points plus 1, if it fits."),
        *(() if training else (follows,)),
    )


def padding_examples(
    features: Mapping[str, Any], tokenizer: Tokenizer, count: int
) -> dict[str, NDArray[Any]]:
    """Returns the dummy examples that pad TAPAS's last batch, given a manifest's features."""
    columns = {
        name: np.zeros(
            (count, *form["shape"]), "S16" if form["dtype"] == "string" else form["dtype"]
        )
        for name, form in features.items()
    }
    columns["input_ids"][:] = tokenizer.pad_id
    columns["input_ids"][:, :2] = tokenizer.cls_id, tokenizer.sep_id
    columns["input_mask"][:, :2] = columns["numeric_values_scale"][:] = 1
    columns["numeric_values"][:] = columns["answer"][:] = np.nan
    columns["question_id"][:] = _PADDING_ID
    columns["question_id_ints"][:, : len(_PADDING_ID)] = [code + 1 for code in _PADDING_ID]
    return columns


def cells_in(arrays: Arrays) -> Cells:
    return Cells(*(arrays[name] for name in Cells._fields))


class QuestionExamples:
    """The examples in the arrays that `converting.convert` gives."""

    def __init__(self, arrays: Arrays, length: int, tokenizer: Tokenizer) -> None:
        self._arrays, self._cells = arrays, cells_in(arrays)
        self._length, self._tokenizer = length, tokenizer

    def __len__(self) -> int:
        return len(self._arrays["placements"])

    def batch(self, start: int, stop: int) -> Batch:
        arrays, cells, own = self._arrays, self._cells, slice(start, stop)
        placements = arrays["placements"][own]
        columns, lengths, owners = layout.lay_out(
            cells, arrays["texts"], placements, self._length, self._tokenizer
        )
        columns["input_ids"] &= ~WORD_START
        for name in ("label_ids", "prev_label_ids"):
            bounds = arrays[f"{name}_bounds"][start:]
            columns[name] = _marked(owners, arrays[name], bounds, len(cells.fields))
        values = (arrays["value_fields"], arrays["value_amounts"], arrays["value_bounds"][start:])
        columns["numeric_relations"] = _relations(cells, owners, *values)
        for name in ("answer", "aggregation_function_id", "classification_class_index", "follows"):
            columns[name] = arrays[name][own]
        for name in ("table_id", "table_id_hash"):
            columns[name] = arrays[name][placements[:, layout.TABLE]]
        columns["question_id"] = ids = arrays["question_id"][own]
        fitting = [
            text if len(text) <= ID_CHARS else "" for text in map(bytes.decode, ids.tolist())
        ]
        codes = np.array(fitting, f"U{ID_CHARS}").view(np.int32)
        columns["question_id_ints"] = (codes + (codes > 0)).reshape(-1, ID_CHARS)
        return Batch(columns, lengths, truncation_counts(arrays["truncated"][own]))


@compiled
def _marked(owners: Ids, chosen: Ints, bounds: Ints, cell_count: int) -> Bools:
    """Marks the tokens of each example's `chosen` cells."""
    marks, among = np.zeros(owners.shape, np.bool_), np.zeros(cell_count, np.bool_)
    for example in range(len(owners)):
        own = chosen[bounds[example] : bounds[example + 1]]
        among[own] = True
        for place, cell in enumerate(owners[example]):
            marks[example, place] = cell != layout.NO_CELL and among[cell]
        among[own] = False
    return marks


@compiled
def _relations(
    cells: Cells, owners: Ids, fields: Bytes, amounts: NDArray[np.float64], bounds: Ints
) -> Ids:
    """Returns the `numeric_relations` between each question's values and each token's cell.

    Dates are compared on the fields that the question's date and all of the column's dates have.
    """
    relations = np.zeros(owners.shape, np.int32)
    for example in range(len(owners)):
        for value in range(bounds[example], bounds[example + 1]):
            for place, cell in enumerate(owners[example]):
                if cell == layout.NO_CELL:
                    continue
                shared = fields[value] & cells.fields[cell]
                if shared:
                    asked, held = amounts[value], cells.amounts[cell]
                    if shared != NUMBER:
                        asked, held = date_with(asked, shared), date_with(held, shared)
                    found = _EQUAL if asked == held else _BELOW if asked < held else _ABOVE
                    relations[example, place] |= found
    return relations
