"""Pretraining examples: pairs of segments from tokenized documents, shuffled and masked."""

import math
from collections.abc import Mapping

import numpy as np

from shardmill.features import packing
from shardmill.features.documents import count_tokens, find_documents
from shardmill.features.layout import lay_out, lengths_of
from shardmill.features.masked_lm import pretraining_schema
from shardmill.features.masking import (
    MaskingParams,
    masked_columns,
    take_boundaries,
)
from shardmill.features.schema import Batch, Schema
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Bools, Ids, Ints
from shardmill.rng import derive, key_for, permuted, uniform
from shardmill.tasks.pretraining import pairing
from shardmill.tasks.pretraining.block_schedule import ScheduleSlice
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import offsets_from_lengths


def schema_for(config: PretrainingConfig) -> Schema:
    return pretraining_schema(
        config.max_seq_length, config.predictions, config.dynamic, config.pack
    )


def source_count(what: str, source: int) -> str:
    """Returns the name of the counter of one source's `tokens`, `examples` or `documents`."""
    return f"{what}/{source}"


def token_expansion(config: PretrainingConfig, packed: Ids, passes: int) -> float:
    """Returns the ratio of tokens written to tokens read in a pass over these documents.

    Special tokens and negatives raise it, and truncation lowers it.
    """
    documents = find_documents(packed)
    numbers, visited = np.divmod(np.arange(passes * len(documents)), len(documents))
    pairs = _choose_pairs(config, packed, documents, visited, numbers)
    return float(np.sum(lengths_of(pairs)) / (passes * count_tokens(packed, documents)))


def _choose_pairs(
    config: PretrainingConfig, packed: Ids, documents: Ints, visited: Ints, passes: Ints
) -> Ints:
    return pairing.choose_pairs(
        packed,
        documents,
        visited,
        passes,
        key_for(config.random_seed, "examples"),
        pairing.OBJECTIVES.index(config.objective),
        config.max_seq_length,
        config.short_seq_prob,
    )


def _pairs_of(
    config: PretrainingConfig,
    packed: Ids,
    documents: Ints,
    firsts: Ints,
    schedule_slice: ScheduleSlice,
) -> tuple[Ints, Bools]:
    """Returns a schedule slice's pairs, and a mask of each document's first pair in pass 0.

    The slice's loaded block `b` has the `documents` from `firsts[b]` up to `firsts[b + 1]`.
    """
    places = np.searchsorted(schedule_slice.loaded, schedule_slice.blocks)
    counts = np.diff(firsts)[places]
    bounds = offsets_from_lengths(counts)
    visited = np.repeat(firsts[places] - firsts[0] - bounds[:-1], counts) + np.arange(bounds[-1])
    passes = np.repeat(schedule_slice.passes, counts)
    pairs = _choose_pairs(config, packed, documents[firsts[0] : firsts[-1]], visited, passes)

    visit_numbers = pairs[:, pairing.VISIT]
    opening = (np.diff(visit_numbers, prepend=-1) > 0) & (passes[visit_numbers] == 0)
    second, last = np.searchsorted(visit_numbers, bounds[[1, -2]]).tolist()
    own = slice(
        math.ceil(schedule_slice.start * second),
        last + math.ceil(schedule_slice.end * (len(pairs) - last)),
    )
    return pairs[own], opening[own]


class PretrainingExamples:
    """One part's sequences, shuffled so that each source is spread evenly among them.

    `packed` holds the loaded blocks of each source's schedule slice, and `block_bounds` their
    offsets. Only the segments' offsets are kept and shuffled, which takes far less memory than
    records.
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
        self._config, self._tokenizer, self._packed = config, tokenizer, packed
        self._most = packing.max_examples(config.max_seq_length) if config.pack else 1
        documents = find_documents(packed)
        firsts = np.searchsorted(documents, block_bounds)
        columns = []
        for source, schedule_slice in schedule_slices.items():
            own, firsts = (
                firsts[: len(schedule_slice.loaded) + 1],
                firsts[len(schedule_slice.loaded) :],
            )
            pairs, opening = _pairs_of(config, packed, documents, own, schedule_slice)
            key = derive(shuffle_key, source)
            order, sizes = self._into_sequences(pairs, derive(key, -2))
            count = len(sizes)
            places = (permuted(key, count, 0, count) + uniform(key, -1)) / max(1, count)
            columns.append((pairs[order], opening[order], sizes, np.full(count, source), places))
        pairs, opening, sizes, sources, places = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(places, kind="stable")
        self._sources, self._bounds = sources[order], offsets_from_lengths(sizes[order])
        shifts = offsets_from_lengths(sizes)[order] - self._bounds[:-1]
        moved = np.repeat(shifts, sizes[order]) + np.arange(len(pairs))
        self._pairs, self._opening = pairs[moved], opening[moved]
        if config.dynamic and config.objective == "sop":
            pairing.put_in_order(self._pairs)

    def _into_sequences(self, pairs: Ints, key: int) -> tuple[Ints, Ints]:
        """Returns an order for the pairs, and how many of them each sequence takes."""
        if not self._config.pack:
            return np.arange(len(pairs)), np.ones(len(pairs), np.int64)
        shuffled = permuted(key, len(pairs), 0, len(pairs))
        lengths = np.add(*lengths_of(pairs))[shuffled]
        order, sizes = packing.pack(lengths, self._config.max_seq_length, self._most)
        return shuffled[order], sizes

    def __len__(self) -> int:
        return len(self._sources)

    def batch(self, start: int, stop: int) -> Batch:
        config, bounds = self._config, self._bounds[start : stop + 1]
        own, sizes, sources = slice(*bounds[[0, -1]]), np.diff(bounds), self._sources[start:stop]
        pairs = self._pairs[own]
        columns, lengths = lay_out(
            self._packed, pairs, config.max_seq_length, self._tokenizer, sizes
        )
        a, b, labels, keys, opening = (
            packing.by_sequence(values, sizes, self._most)
            for values in (
                *lengths_of(pairs),
                *pairs[:, [pairing.LABEL, pairing.MASK_KEY]].T,
                self._opening[own],
            )
        )
        counts = truncation_counts(pairs[:, pairing.TRUNCATED])
        counts |= {"pairs": len(pairs), "negatives": int(labels.sum())}
        if not config.dynamic or start == 0:
            # With dynamic masking, the first batch is masked only to predict the trainer's mask
            # rate.
            ids = columns["input_ids"].copy() if config.dynamic else columns["input_ids"]
            units = {"whole_words": config.do_whole_word_mask, "ngram": config.ngram}
            params = MaskingParams.of(config, self._tokenizer, **units)
            masks, masked = masked_columns(ids, a, b, keys, params)
            columns |= masks
            counts |= masked | {"tried_pairs": len(pairs), "tried_tokens": int(lengths.sum())}
        if config.dynamic:
            columns["token_boundary"] = take_boundaries(columns["input_ids"], a, b, True)
        columns |= {"a_lengths": a, "b_lengths": b, "next_sentence_labels": labels}
        amounts = {"examples": None, "tokens": lengths, "documents": opening.sum(axis=1)}
        for what, weights in amounts.items():
            sums = enumerate(np.bincount(sources, weights).tolist())
            counts |= {source_count(what, source): int(total) for source, total in sums if total}
        return Batch(columns | {"source_id": sources}, lengths, counts)
