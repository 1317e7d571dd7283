"""The features of masked language modelling records, in each of their four layouts."""

import dataclasses

from shardmill.features import packing
from shardmill.features.layout import base_schema
from shardmill.features.masking import masking_schema
from shardmill.features.schema import Feature, Schema


def pretraining_schema(
    length: int, predictions: int, dynamic: bool = False, packed: bool = False
) -> Schema:
    each = (packing.max_examples(length) if packed else 1,)
    ids, *mask_and_segments = base_schema(length)
    boundary = Feature(
        "token_boundary", "int64", (length,), "1 on word starts, `[CLS]` and `[SEP]`."
    )
    tokens = (ids, *mask_and_segments, boundary, *masking_schema(predictions))
    if dynamic:
        ids = dataclasses.replace(ids, help="`[CLS] A [SEP] B [SEP]`.")
        tokens = tuple(dataclasses.replace(feature, padded=False) for feature in (ids, boundary))
    lengths = (
        Feature("a_lengths", "int64", each, "Each example's tokens in `[CLS] A [SEP]`."),
        Feature("b_lengths", "int64", each, "And in `B [SEP]`, or 0 if it has no B."),
    )
    return (
        *tokens,
        *(lengths if dynamic or packed else ()),
        Feature(
            "next_sentence_labels",
            "int64",
            each,
            "1 for a random B (`nsp`). Else 0: `sop`'s pairs are in order until they are read."
            if dynamic
            else "0 for the true order; 1 for swapped (`sop`) or random (`nsp`). 0 for `mlm`.",
        ),
        Feature("source_id", "int64", (), "The source's place in the manifest's `sources`."),
    )
