"""Examples for a decoder: documents, joined with the end token and cut into sequences."""

from collections.abc import Mapping

import numpy as np

from shardmill.features.documents import WORD_START
from shardmill.features.layout import A_SIZE, A_START, base_schema
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.jit import Ids, Ints, compiled
from shardmill.rng import derive, permuted, uniform
from shardmill.tasks.pretraining.block_schedule import ScheduleSlice
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.examples import pairs_by_source, source_counts
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import offsets_from_lengths


def causal_schema(length: int) -> Schema:
    _, mask, _ = base_schema(length)
    return (
        Feature("input_ids", "int64", (length,), "Documents, each followed by the end token."),
        mask,
        Feature("segment_ids", "int64", (length,), "Always 0."),
        Feature("source_id", "int64", (), "The source's place in the manifest's `sources`."),
    )


class CausalExamples:
    """One part's sequences. It takes the arguments of `PretrainingExamples`.

    Each source's documents are shuffled, and its sequences stay in order. So a document goes on in
    the source's next sequence, and only the last one is padded.
    """

    def __init__(
        self,
        config: PretrainingConfig,
        tokenizer: Tokenizer,
        packed: Ids,
        block_bounds: Ints,
        schedule_slices: Mapping[int, ScheduleSlice],
        shuffle_key: int,
    ) -> None:
        self._length, self._pad_id = config.max_seq_length, tokenizer.pad_id
        columns = []
        found = pairs_by_source(config, tokenizer.template, packed, block_bounds, schedule_slices)
        for source, documents, is_first_pass in found:
            key = derive(shuffle_key, source)
            order = permuted(key, len(documents), 0, len(documents))
            bounds = offsets_from_lengths(documents[order, A_SIZE] + 1)
            count = -(-int(bounds[-1]) // self._length)
            ids = np.full(count * self._length, self._pad_id, np.int32)
            _join(packed, documents[order], tokenizer.eos_id, ids)
            columns.append(
                (
                    ids.reshape(count, self._length),
                    np.minimum(bounds[-1] - np.arange(count) * self._length, self._length),
                    np.bincount(bounds[:-1][is_first_pass[order]] // self._length, minlength=count),
                    np.full(count, source),
                    (np.arange(count) + uniform(key, -1)) / max(1, count),
                )
            )
        *self._columns, places = map(np.concatenate, zip(*columns, strict=True))
        self._order = np.argsort(places, kind="stable")

    def __len__(self) -> int:
        return len(self._order)

    def batch(self, start: int, stop: int) -> Batch:
        ids, lengths, opened, sources = (rows[self._order[start:stop]] for rows in self._columns)
        mask = np.arange(self._length) < lengths[:, None]
        columns = {"input_ids": ids, "input_mask": mask, "segment_ids": np.zeros_like(mask)}
        return Batch(
            columns | {"source_id": sources}, lengths, source_counts(sources, lengths, opened)
        )


@compiled
def _join(packed: Ids, documents: Ints, eos_id: int, ids: Ids) -> None:
    at = 0
    for document in documents:
        tokens = packed[document[A_START] : document[A_START] + document[A_SIZE]]
        for step in range(len(tokens)):
            ids[at + step] = tokens[step] & ~WORD_START
        ids[at + len(tokens)] = eos_id
        at += len(tokens) + 1
