"""Tokenizes one chunk of labelled rows into the row store."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardmill.builds.ledger import Attempt, Stage
from shardmill.config.prepare import PrepareConfig
from shardmill.errors import quoted
from shardmill.features.labels import MAX_LABEL_CHARS, LabelRules, is_placeholder, score_of
from shardmill.features.text_pairs import TextPairs
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.chunks import ChunkLocation, tally_of
from shardmill.readers.tabular.columns import INDEX, LABEL, LANGUAGE, A, B
from shardmill.readers.tabular.rows import Rows
from shardmill.tasks.classification.row_store import RowLabels, store_rows
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.string_table import distinct

TOKENIZE_ROWS = Stage("tokenize", "Tokenizing", "rows")
_INDEX = re.compile(r"\s*([0-9]{1,18})(?:[.,]0*)?\s*")


@dataclasses.dataclass(frozen=True)
class RowTask:
    """Describes a dataset of labelled rows. `languages` gives the one that each split keeps."""

    processor_type: str
    splits: tuple[str, ...]
    rules: LabelRules
    languages: Mapping[str, str] = dataclasses.field(default_factory=dict)
    texts: int = 1
    warnings: tuple[str, ...] = ()


def tokenize_chunk(
    task: RowTask, build: Build[PrepareConfig], attempt: Attempt, chunk: ChunkLocation[Rows]
) -> dict[str, Any]:
    """Tokenizes and stores a chunk's rows. Labels are checked later, once all chunks are read."""
    file, tokenizer = chunk.source.file, build.tokenizer
    rows = chunk.read(build.folder)
    attempt.amount = len(rows) + len(rows.dropped)
    if LANGUAGE in rows.columns:
        rows = _in_language(rows, task.languages[file.split])
    if INDEX in rows.columns:
        rows = _with_indexes(rows)
    rows, marks = _with_readable_labels(rows, task.rules)

    length = build.config.max_seq_length
    pairs, words = TextPairs.tokenize(rows.columns[A], rows.columns.get(B), tokenizer, length)
    if file.split == "train":  # In other splits, even an empty row needs a prediction.
        rows = rows.without(pairs.totals == 0, "empty_text", lambda _: "it has no tokens")
        pairs = pairs.select(pairs.totals > 0)
    store_rows(attempt, pairs, _labels(rows, task.rules), rows.lines, rows.numbers)

    tally = tally_of(file, rows.dropped, rows.repaired)
    tally.count(inputs_read=attempt.amount, **words)
    return {
        "split": file.split,
        "file": file.name,
        "indexed": INDEX in rows.columns,
        "decimal_marks": marks,
        "tally": tally.to_json(),
    }


def _in_language(rows: Rows, language: str) -> Rows:
    cells, codes = distinct(rows.columns[LANGUAGE])
    other = np.array([cell.strip().lower() != language for cell in cells], np.bool_)
    return rows.without(other[codes], "other_language", lambda row: cells[codes[row]][:20])


def _with_indexes(rows: Rows) -> Rows:
    """Returns the rows numbered by their index column, dropping those with an invalid index."""
    cells = rows.columns[INDEX].strings()
    found = map(_INDEX.fullmatch, cells)
    numbers = np.array([int(index[1]) if index else -1 for index in found], np.int64)
    return dataclasses.replace(rows, numbers=numbers).without(
        numbers < 0, "bad_index", lambda row: f"{quoted(cells[row])} is not a whole number"
    )


def _with_readable_labels(rows: Rows, rules: LabelRules) -> tuple[Rows, dict[str, tuple[int, str]]]:
    """Drops rows with invalid labels, and also returns where each decimal mark is first seen."""
    if LABEL not in rows.columns:
        blank = {LABEL: Texts.of([""] * len(rows))}
        return dataclasses.replace(rows, columns=rows.columns | blank), {}
    cells, codes = distinct(rows.columns[LABEL])
    bad = np.array([len(cell) > MAX_LABEL_CHARS for cell in cells], np.bool_)
    fault, marks = f"is over {MAX_LABEL_CHARS} characters", {}
    if rules.regression:
        fault = "is not a finite number"
        for code in np.flatnonzero(~bad):
            score, mark = score_of(cells[code], rules.decimal_mark)
            bad[code] = math.isnan(score) and not is_placeholder(cells[code].strip())
            if mark and mark not in marks:
                marks[mark] = int(rows.lines[np.argmax(codes == code)]), cells[code].strip()
    rows = rows.without(bad[codes], "bad_label", lambda row: f"{quoted(cells[codes[row]])} {fault}")
    return rows, marks


def _labels(rows: Rows, rules: LabelRules) -> RowLabels:
    cells, codes = distinct(rows.columns[LABEL])
    values: list[Any] = [rules.name_of(cell) for cell in cells]
    if rules.regression:
        scores = (score_of(cell, rules.decimal_mark)[0] for cell in cells)
        values = ["" if math.isnan(score) else score for score in scores]
    return RowLabels(values, codes.astype(np.int64))
