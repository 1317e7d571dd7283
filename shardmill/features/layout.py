"""BERT's layout, which every task shares: `[CLS] A [SEP]`, then `B [SEP]` if there is a B."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.features.schema import Feature, Schema
from shardmill.jit import Bools, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.base import Tokenizer

_MASK = re.compile("input_mask(_[a-z])?")
A_START, A_SIZE, B_START, B_SIZE = range(4)
"""The columns of a `segments` array, whose rows locate A and B in an array of ids."""


def base_schema(length: int) -> Schema:
    return (
        Feature("input_ids", "int64", (length,), "`[CLS] A [SEP] B [SEP]`, padded with 0."),
        Feature("input_mask", "int64", (length,), "1 on tokens, 0 on padding."),
        Feature("segment_ids", "int64", (length,), "1 on `B [SEP]`, else 0."),
    )


def sequence_suffixes(names: Iterable[str]) -> list[str]:
    """Returns the feature name suffix, such as "" or "_a", of each sequence in a record."""
    return [name.removeprefix("input_mask") for name in names if _MASK.fullmatch(name)]


def count_tokens(columns: Mapping[str, NDArray[Any]]) -> Ints:
    masks = (columns[f"input_mask{suffix}"] for suffix in sequence_suffixes(columns))
    return np.asarray(sum(mask.sum(axis=1) for mask in masks))


@compiled
def fit_pair(a_size: int, b_size: int, max_tokens: int) -> tuple[int, int]:
    """Returns the sizes of A and B after truncating the longer (B in a tie) until both fit."""
    kept_b = min(b_size, max(max_tokens // 2, max_tokens - a_size))
    return min(a_size, max_tokens - kept_b), kept_b


def lay_out(
    ids: Ids, segments: Ints, length: int, tokenizer: Tokenizer, sizes: Ints | None = None
) -> tuple[dict[str, NDArray[Any]], Ints]:
    """Returns the columns of `base_schema`, and each row's length. The segments must fit.

    Each row holds one example or, when packing, the number that `sizes` gives.
    """
    sizes = np.ones(len(segments), np.int64) if sizes is None else sizes
    input_ids, input_mask, segment_ids, lengths = _lay_out(
        ids, segments, sizes, length, tokenizer.cls_id, tokenizer.sep_id
    )
    return {"input_ids": input_ids, "input_mask": input_mask, "segment_ids": segment_ids}, lengths


def lengths_of(segments: Ints) -> tuple[Ints, Ints]:
    """Returns the length of each `[CLS] A [SEP]`, and of each `B [SEP]`."""
    return segments[:, A_SIZE] + 2, segments[:, B_SIZE] + (segments[:, B_SIZE] > 0)


@compiled
def _lay_out(
    ids: Ids, segments: Ints, sizes: Ints, length: int, cls_id: int, sep_id: int
) -> tuple[Ids, Bools, Bools, Ints]:
    count, first = len(sizes), 0
    input_ids = np.zeros((count, length), np.int32)
    input_mask = np.zeros((count, length), np.bool_)
    segment_ids = np.zeros((count, length), np.bool_)
    lengths = np.empty(count, np.int64)
    for number in range(count):
        row, end = input_ids[number], 0
        for segment in segments[first : first + sizes[number]]:
            row[end] = cls_id
            b_at = end = _append(row, end + 1, ids[segment[A_START] :], segment[A_SIZE], sep_id)
            if segment[B_SIZE]:
                end = _append(row, b_at, ids[segment[B_START] :], segment[B_SIZE], sep_id)
            segment_ids[number, b_at:end] = True
        input_mask[number, :end] = True
        lengths[number], first = end, first + sizes[number]
    return input_ids, input_mask, segment_ids, lengths


@compiled_without_refcounts
def _append(row: Ids, at: int, ids: Ids, size: int, sep_id: int) -> int:
    """Copies a segment and a separator into `row`, and returns the next position."""
    target = row[at:]
    for i in range(size):
        target[i] = ids[i]
    target[size] = sep_id
    return at + size + 1
