"""What must hold in every record of a task for a model to train on it."""

import math
from collections.abc import Iterator

import numpy as np

from shardmill.dataset.manifest import Manifest
from shardmill.dataset.parsing import Columns
from shardmill.features.labels import MAX_LABELS
from shardmill.features.layout import count_tokens, sequence_suffixes
from shardmill.features.packing import LENGTHS, mask_and_segments
from shardmill.jit import Bools
from shardmill.tasks import registry
from shardmill.tasks.records import BINARY
from shardmill.tokenization.template import Template

_BINARY_FEATURES = (
    *("input_mask", "segment_ids", "next_sentence_labels", "is_impossible"),
    *("is_real_example", "token_boundary"),
)


class Invariants:
    """Checks records against `header`, a manifest's top level.

    Without a `template`, it skips the checks of special tokens.
    """

    def __init__(self, header: Manifest, template: Template | None) -> None:
        is_enclosed = template and template.prefix and header.get("objective") != "causal"
        self._cls_id = template.prefix[0] if template and is_enclosed else None
        self._has_segments, size = (
            template and template.second_segment,
            header["tokenizer"]["vocab_size"],
        )
        vocabulary = (size, f"the vocabulary of {size:,} pieces")
        labels = len(header.get("labels") or ()) or MAX_LABELS
        self._limits = {
            **dict.fromkeys(_BINARY_FEATURES, BINARY),
            "input_ids": vocabulary,
            "masked_lm_ids": vocabulary,
            "masked_lm_positions": (header["max_seq_length"], "the sequence"),
            **dict.fromkeys(LENGTHS, (header["max_seq_length"] + 1, "the sequence")),
            "source_id": (len(header.get("sources", ())), "the manifest's sources"),
            "label_ids": (labels, f"the {labels:,} labels"),
            **registry.records_for(header).value_limits(),
        }

    def violations(self, columns: Columns) -> Iterator[tuple[str, Bools]]:
        """Yields, for each rule, a message and a mask of the records that violate it."""
        suffixes = sequence_suffixes(columns)
        for name, column in columns.items():
            kind = name[:-2] if name[-2:] in suffixes else name
            if kind in self._limits and column.dtype == np.int64:
                limit, what = self._limits[kind]
                highest = column.view(np.uint64).max(axis=tuple(range(1, column.ndim)))
                yield f"its {name} has a value outside {what}", highest >= limit
        for suffix in suffixes:
            mask, ids = columns[f"input_mask{suffix}"], columns[f"input_ids{suffix}"]
            mask, ids = (
                one.reshape(len(one), math.prod(one.shape[1:-1]), one.shape[-1])
                for one in (mask, ids)
            )
            broken = (mask[..., 1:] > mask[..., :-1]).any(axis=(1, 2)) | (mask[:, 0, 0] == 0)
            yield f"its input_mask{suffix} is not ones and then zeros", broken
            if self._cls_id is not None:
                lacking = (ids[..., 0] != self._cls_id) & ((mask[..., 0] > 0) | broken[:, None])
                which = f"its input_ids{suffix}" if suffix else "it"
                yield f"{which} does not start with [CLS]", lacking.any(axis=1)
        lengths = count_tokens(columns)
        if LENGTHS[0] in columns:
            yield from self._length_violations(columns)
        if (weights := columns.get("masked_lm_weights")) is not None:
            yield "a masked_lm_weight is not 0 or 1", ((weights != 0) & (weights != 1)).any(axis=1)
            outside = (columns["masked_lm_positions"] >= lengths[:, None]) & (weights > 0)
            yield "a masked position lies in the padding", np.asarray(outside.any(axis=1))
        if (starts := columns.get("start_positions")) is not None:
            ends = columns["end_positions"]
            inside = (starts >= 0) & (starts <= ends) & (ends < lengths)
            yield "its answer does not lie among its tokens", ~inside
        if (scores := columns.get("label_ids")) is not None and scores.dtype == np.float32:
            yield "its score is not a number", ~np.isfinite(scores)

    def _length_violations(self, columns: Columns) -> Iterator[tuple[str, Bools]]:
        (a, b), ids = (columns[name] for name in LENGTHS), columns["input_ids"]
        mask, segments = mask_and_segments(columns, ids.shape[1])
        wrong = (mask != columns["input_mask"]).any(axis=1)
        if self._has_segments:
            wrong |= (segments != columns["segment_ids"]).any(axis=1)
        wrong |= ((a < 3 * (a + b != 0)) | (b < 0) | (b == 1)).any(axis=1)
        wrong |= ((a[:, 1:] > 0) & (a[:, :-1] == 0)).any(axis=1)
        wrong |= (a + b).sum(axis=1) != mask.sum(axis=1)
        yield "its a_lengths and b_lengths do not describe its tokens", wrong
        if self._cls_id is not None:
            starts = np.clip(np.cumsum(a + b, axis=1) - a - b, 0, ids.shape[1] - 1)
            lacking = (np.take_along_axis(ids, starts, axis=1) != self._cls_id) & (a > 0)
            yield "one of its examples does not start with [CLS]", lacking.any(axis=1)
