"""The layout that every task shares: one text or a pair, in the tokenizer's template.

For BERT that is `[CLS] A [SEP]`, then `B [SEP]` if there is a B.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.features.schema import Feature, Schema
from shardmill.jit import Bools, Ids, Ints, compiled, compiled_without_refcounts, prefetch
from shardmill.tokenization.template import Template

_PREFETCHED = 3
_MASK = re.compile("input_mask(_[a-z])?")
BASE_FEATURES = ("input_ids", "input_mask", "segment_ids")
A_START, A_SIZE, B_START, B_SIZE = range(4)
"""The columns of a `segments` array, whose rows locate A and B in an array of ids."""


def base_schema(length: int) -> Schema:
    return (
        Feature("input_ids", "int64", (length,), "`[CLS] A [SEP] B [SEP]`, then padding."),
        Feature("input_mask", "int64", (length,), "1 on tokens, 0 on padding."),
        Feature("segment_ids", "int64", (length,), "1 on `B [SEP]`, else 0."),
    )


def sequence_suffixes(names: Iterable[str]) -> list[str]:
    """Returns the feature name suffix, such as "" or "_a", of each sequence in a record."""
    return [name.removeprefix("input_mask") for name in names if _MASK.fullmatch(name)]


def count_tokens(columns: Mapping[str, NDArray[Any]]) -> Ints:
    masks = (columns[f"input_mask{suffix}"] for suffix in sequence_suffixes(columns))
    return np.asarray(sum(mask.sum(axis=tuple(range(1, mask.ndim))) for mask in masks))


def token_slots(features: Mapping[str, Mapping[str, Any]]) -> int:
    """Returns the tokens that fit a record, given a manifest's entries for its features."""
    masks = [features[f"input_mask{suffix}"] for suffix in sequence_suffixes(features)]
    return sum(math.prod(one["shape"]) for one in masks or [features["input_ids"]])


@compiled
def fit_pair(a_size: int, b_size: int, max_tokens: int) -> tuple[int, int]:
    """Returns the sizes of A and B after truncating the longer (B in a tie) until both fit."""
    kept_b = min(b_size, max(max_tokens // 2, max_tokens - a_size))
    return min(a_size, max_tokens - kept_b), kept_b


def too_short(length: int, least: int) -> ShardmillError:
    return ShardmillError(
        f"--max_seq_length={length} leaves no room for text between this tokenizer's special "
        f"tokens. Make it {least} or more."
    )


def lay_out(
    ids: Ids, segments: Ints, length: int, template: Template, sizes: Ints | None = None
) -> tuple[dict[str, NDArray[Any]], Ints]:
    """Returns the columns of `base_schema`, and each row's length. The segments must fit.

    Each row holds one example or, when packing, the number that `sizes` gives.
    """
    sizes = np.ones(len(segments), np.int64) if sizes is None else sizes
    parts = (template.prefix, template.suffix, template.middle, template.pair_suffix)
    prefix, suffix, middle, pair_suffix = (np.array(part, np.int32) for part in parts)
    input_ids = np.full((len(sizes), length), template.pad_id, np.int32)
    input_mask, segment_ids, lengths = _lay_out(
        input_ids,
        ids,
        segments,
        sizes,
        (prefix, suffix, middle, pair_suffix),
        template.second_segment,
    )
    return {"input_ids": input_ids, "input_mask": input_mask, "segment_ids": segment_ids}, lengths


def lengths_of(segments: Ints, template: Template) -> tuple[Ints, Ints]:
    """Returns the length of each `[CLS] A [SEP]`, and of each `B [SEP]`."""
    a_sizes, b_sizes = segments[:, A_SIZE], segments[:, B_SIZE]
    more = template.pair_size - template.single_size
    return a_sizes + template.single_size, b_sizes + more * (b_sizes > 0)


@compiled
def _lay_out(
    input_ids: Ids,
    ids: Ids,
    segments: Ints,
    sizes: Ints,
    specials: tuple[Ids, Ids, Ids, Ids],
    second_segment: int,
) -> tuple[Bools, Bools, Ints]:
    (prefix, suffix, middle, pair_suffix), first = specials, 0
    input_mask = np.zeros(input_ids.shape, np.bool_)
    segment_ids = np.zeros(input_ids.shape, np.bool_)
    lengths = np.empty(len(sizes), np.int64)
    for number in range(len(sizes)):
        row, end = input_ids[number], 0
        ahead = min(first + _PREFETCHED, len(segments) - 1)  # Shuffled rows lie far apart.
        for step in range(0, 64 * (len(segments) > 0), 16):
            prefetch(ids, segments[ahead, A_START] + step)
            prefetch(ids, segments[ahead, B_START] + step)
        for segment in segments[first : first + sizes[number]]:
            end = _append(row, end, prefix, len(prefix))
            end = _append(row, end, ids[segment[A_START] :], segment[A_SIZE])
            if not segment[B_SIZE]:
                end = _append(row, end, suffix, len(suffix))
                continue
            second = end + min(len(suffix), len(middle))
            end = _append(row, end, middle, len(middle))
            end = _append(row, end, ids[segment[B_START] :], segment[B_SIZE])
            end = _append(row, end, pair_suffix, len(pair_suffix))
            segment_ids[number, second:end] = second_segment
        end = max(end, 1)  # An empty text without special tokens still needs one to attend to.
        input_mask[number, :end] = True
        lengths[number], first = end, first + sizes[number]
    return input_mask, segment_ids, lengths


@compiled_without_refcounts
def _append(row: Ids, at: int, ids: Ids, size: int) -> int:
    """Copies the first `size` ids into `row`, and returns the next position."""
    for i in range(size):
        row[np.uint64(at + i)] = ids[i]
    return at + size
