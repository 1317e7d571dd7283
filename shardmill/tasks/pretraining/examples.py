"""Pretraining examples: pairs of segments from tokenized documents, shuffled and masked."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardmill.features import packing
from shardmill.features.documents import count_tokens, find_documents
from shardmill.features.layout import lay_out, lengths_of
from shardmill.features.masking import (
    MaskingParams,
    masked_columns,
    take_boundaries,
)
from shardmill.features.schema import Batch
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Bools, Ids, Ints
from shardmill.rng import derive, key_for, permuted, uniform
from shardmill.tasks.pretraining import pairing
from shardmill.tasks.pretraining.block_schedule import ScheduleSlice
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import offsets_from_lengths
from shardmill.tokenization.template import Template


def source_count(what: str, source: int) -> str:
    """Returns the name of the counter of one source's `tokens`, `examples` or `documents`."""
    return f"{what}/{source}"


def source_counts(sources: Ints, tokens: Ints, documents: Ints) -> dict[str, int]:
    """Adds up each sequence's tokens, and the documents that it opens, by its source."""
    counts: dict[str, int] = {}
    for what, weights in {"examples": None, "tokens": tokens, "documents": documents}.items():
        sums = enumerate(np.bincount(sources, weights).tolist())
        counts |= {source_count(what, source): int(total) for source, total in sums if total}
    return counts


def room_for_text(config: PretrainingConfig, template: Template) -> int:
    return config.max_seq_length - (
        template.pair_size if config.has_pairs else template.single_size
    )


def token_expansion(
    config: PretrainingConfig, template: Template, packed: Ids, passes: int
) -> float:
    """Returns the ratio of tokens written to tokens read in a pass over these documents.

    Special tokens and negatives raise it, and truncation lowers it.
    """
    documents = find_documents(packed)
    numbers, visited = np.divmod(np.arange(passes * len(documents)), len(documents))
    if config.causal:
        return 1 + len(documents) / count_tokens(packed, documents)
    pairs = _choose_pairs(config, template, packed, documents, visited, numbers)
    return float(np.sum(lengths_of(pairs, template)) / (passes * count_tokens(packed, documents)))


def _choose_pairs(
    config: PretrainingConfig,
    template: Template,
    packed: Ids,
    documents: Ints,
    visited: Ints,
    passes: Ints,
) -> Ints:
    return pairing.choose_pairs(
        packed,
        documents,
        visited,
        passes,
        key_for(config.random_seed, "examples"),
        pairing.OBJECTIVES.index(config.objective),
        room_for_text(config, template),
        config.short_seq_prob,
        config.pack,
        config.truncate_pairs,
    )


def pairs_by_source(
    config: PretrainingConfig,
    template: Template,
    packed: Ids,
    block_bounds: Ints,
    schedule_slices: Mapping[int, ScheduleSlice],
) -> Iterator[tuple[int, Ints, Bools]]:
    """Yields each source with what `_pairs_of` gives for its schedule slice."""
    documents = find_documents(packed)
    firsts = np.searchsorted(documents, block_bounds)
    for source, schedule_slice in schedule_slices.items():
        blocks = len(schedule_slice.loaded)
        own, firsts = firsts[: blocks + 1], firsts[blocks:]
        yield source, *_pairs_of(config, template, packed, documents, own, schedule_slice)


def _pairs_of(
    config: PretrainingConfig,
    template: Template,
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
    pairs = _choose_pairs(
        config, template, packed, documents[firsts[0] : firsts[-1]], visited, passes
    )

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
        self._template, columns = tokenizer.template, list[Any]()
        for source, pairs, opening in pairs_by_source(
            config, self._template, packed, block_bounds, schedule_slices
        ):
            key = derive(shuffle_key, source)
            pairs, opening, sizes = self._in_sequences(pairs, opening, derive(key, -2))
            count, first = len(sizes), sum(len(own[2]) for own in columns)
            shuffled = np.empty(count, np.int64)
            shuffled[permuted(key, count, 0, count)] = np.arange(first, first + count)
            places = (np.arange(count) + uniform(key, -1)) / max(1, count)
            columns.append((pairs, opening, sizes, np.full(count, source), shuffled, places))
        pairs, opening, sizes, sources, shuffled, places = map(
            np.concatenate, zip(*columns, strict=True)
        )
        order = shuffled[np.argsort(places, kind="stable")]  # This only merges sorted runs.
        self._sources, self._bounds = sources[order], offsets_from_lengths(sizes[order])
        if config.pack:
            shifts = offsets_from_lengths(sizes)[order] - self._bounds[:-1]
            order = np.repeat(shifts, sizes[order]) + np.arange(len(pairs))
        self._pairs, self._opening = pairs.take(order, axis=0), opening[order]
        if config.dynamic and config.objective == "sop":
            pairing.put_in_order(self._pairs)

    def _in_sequences(self, pairs: Ints, opening: Bools, key: int) -> tuple[Ints, Bools, Ints]:
        """Returns both in the order of their sequences, and how many pairs each sequence takes."""
        if not self._config.pack:
            return pairs, opening, np.ones(len(pairs), np.int64)
        shuffled = permuted(key, len(pairs), 0, len(pairs))
        lengths = np.add(*lengths_of(pairs, self._template))[shuffled]
        order, sizes = packing.pack(lengths, self._config.max_seq_length, self._most)
        return pairs.take(shuffled[order], axis=0), opening[shuffled[order]], sizes

    def __len__(self) -> int:
        return len(self._sources)

    def batch(self, start: int, stop: int) -> Batch:
        config, bounds = self._config, self._bounds[start : stop + 1]
        own, sizes, sources = slice(*bounds[[0, -1]]), np.diff(bounds), self._sources[start:stop]
        pairs = self._pairs[own]
        columns, lengths = lay_out(
            self._packed, pairs, config.max_seq_length, self._template, sizes
        )
        a, b, labels, keys, opening = (
            packing.by_sequence(values, sizes, self._most)
            for values in (
                *lengths_of(pairs, self._template),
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
            columns["token_boundary"] = take_boundaries(
                columns["input_ids"], a, b, self._template.b_prefix_size, True
            )
        columns |= {"a_lengths": a, "b_lengths": b, "next_sentence_labels": labels}
        counts |= source_counts(sources, lengths, opening.sum(axis=1))
        return Batch(columns | {"source_id": sources}, lengths, counts)
