"""Tokenizes one chunk of labelled rows into the row store."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardmill.builds.ledger import Attempt, Stage
from shardmill.config.prepare import PrepareConfig
from shardmill.errors import quoted
from shardmill.features.text_pairs import TextPairs
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import tally_of
from shardmill.readers.tabular.cells import emptied
from shardmill.readers.tabular.columns import INDEX, LANGUAGE, A, B
from shardmill.readers.tabular.rows import Rows
from shardmill.tasks.classification.row_store import store_rows
from shardmill.tasks.classification.targets import Targets
from shardmill.tokenization.string_table import distinct

TOKENIZE_ROWS = Stage("tokenize", "Tokenizing", "rows")
_INDEX = re.compile(r"\s*([0-9]{1,18})(?:[.,]0*)?\s*")


@dataclasses.dataclass(frozen=True)
class RowTask:
    """Describes a dataset of labelled rows. `languages` gives the one that each split keeps."""

    processor_type: str
    splits: tuple[str, ...]
    targets: Targets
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
    if B in rows.columns and task.processor_type == "CUSTOM":
        rows.columns[B] = emptied(rows.columns[B])
    rows, labels, marks = task.targets.read(rows)

    length = build.config.max_seq_length
    pairs, words = TextPairs.tokenize(rows.columns[A], rows.columns.get(B), tokenizer, length)
    if file.split == "train":  # In other splits, even an empty row needs a prediction.
        rows = rows.without(pairs.totals == 0, "empty_text", lambda _: "it has no tokens")
        labels, pairs = labels.select(pairs.totals > 0), pairs.select(pairs.totals > 0)
    store_rows(attempt, pairs, labels, rows.lines, rows.numbers)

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


def split_keys(task: RowTask, rows: Rows) -> tuple[list[str], list[str] | None]:
    texts = zip(*(rows.values(role) for role in (A, B) if role in rows.columns), strict=True)
    return list(map(" | ".join, texts)), task.targets.strata(rows)
