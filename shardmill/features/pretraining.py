"""Pretraining examples: pairs of segments from packed documents, shuffled and masked."""

import math
from collections.abc import Mapping

import numpy as np

from shardmill.compiling import Flags, Ids, Ints
from shardmill.config.pretraining import PretrainingConfig
from shardmill.draws import derive, key_for, permuted, uniform
from shardmill.features import pairing
from shardmill.features.documents import count_tokens, find_documents
from shardmill.features.layout import A_SIZE, B_SIZE, base_schema, lay_out
from shardmill.features.masking import masked_columns, masking_schema
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.visits import Stretch
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import bounds_of

SENTENCE_LABELS = {"sop": ("in_order", "swapped"), "nsp": ("next", "random")}


def pretraining_schema(length: int, predictions: int) -> Schema:
    return (
        *base_schema(length),
        Feature("token_boundary", "int64", (length,), "1 on word starts, `[CLS]` and `[SEP]`."),
        *masking_schema(predictions),
        Feature(
            "next_sentence_labels",
            "int64",
            (1,),
            "0 for the true order; 1 for swapped (`sop`) or random (`nsp`). Always 0 for `mlm`.",
        ),
        Feature("source_id", "int64", (), "The source's place in the manifest's `sources`."),
    )


def source_count(what: str, source: int) -> str:
    """Names a batch's count of one source's `tokens`, `examples` or `documents`."""
    return f"{what}/{source}"


def growth_in_examples(config: PretrainingConfig, packed: Ids, passes: int) -> float:
    """Returns the tokens that a pass writes for each in these documents.

    Special tokens and negatives add to it, and truncation takes from it.
    """
    documents = find_documents(packed)
    numbers, visited = np.divmod(np.arange(passes * len(documents)), len(documents))
    pairs = _choose_pairs(config, packed, documents, visited, numbers)
    written = pairs[:, [A_SIZE, B_SIZE]].sum() + 2 * len(pairs) + np.count_nonzero(pairs[:, B_SIZE])
    return float(written / (passes * count_tokens(packed, documents)))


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
    config: PretrainingConfig, packed: Ids, documents: Ints, firsts: Ints, stretch: Stretch
) -> tuple[Ints, Flags]:
    """Returns a stretch's pairs, and which are the first that their document gives in any pass.

    Its loaded block `b` has the `documents` from `firsts[b]` up to `firsts[b + 1]`.
    """
    places = np.searchsorted(stretch.loaded, stretch.blocks)
    counts = np.diff(firsts)[places]
    bounds = bounds_of(counts)
    visited = np.repeat(firsts[places] - firsts[0] - bounds[:-1], counts) + np.arange(bounds[-1])
    passes = np.repeat(stretch.passes, counts)
    pairs = _choose_pairs(config, packed, documents[firsts[0] : firsts[-1]], visited, passes)

    visits = pairs[:, pairing.VISIT]
    opening = (np.diff(visits, prepend=-1) > 0) & (passes[visits] == 0)
    second, last = np.searchsorted(visits, bounds[[1, -2]]).tolist()
    own = slice(
        math.ceil(stretch.start * second), last + math.ceil(stretch.end * (len(pairs) - last))
    )
    return pairs[own], opening[own]


class PretrainingExamples:
    """The examples of each source's stretch, shuffled, with each source spread evenly among them.

    `packed` holds the stretches' loaded blocks, within `block_bounds`. Only the places of the
    segments are kept and shuffled, which takes far less room than records.
    """

    def __init__(
        self,
        config: PretrainingConfig,
        tokenizer: Tokenizer,
        packed: Ids,
        block_bounds: Ints,
        stretches: Mapping[int, Stretch],
        shuffle_key: int,
    ) -> None:
        self._config, self._tokenizer, self._packed = config, tokenizer, packed
        documents = find_documents(packed)
        firsts = np.searchsorted(documents, block_bounds)
        columns = []
        for source, stretch in stretches.items():
            own, firsts = firsts[: len(stretch.loaded) + 1], firsts[len(stretch.loaded) :]
            pairs, opening = _pairs_of(config, packed, documents, own, stretch)
            key, count = derive(shuffle_key, source), len(pairs)
            places = (permuted(key, count, 0, count) + uniform(key, -1)) / max(1, count)
            columns.append((pairs, opening, np.full(count, source, np.int32), places))
        pairs, opening, sources, places = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(places, kind="stable")
        self._pairs, self._opening, self._sources = pairs[order], opening[order], sources[order]

    def __len__(self) -> int:
        return len(self._pairs)

    def batch(self, start: int, stop: int) -> Batch:
        config, tokenizer, pairs = self._config, self._tokenizer, self._pairs[start:stop]
        columns, lengths = lay_out(self._packed, pairs, config.max_seq_length, tokenizer)
        masks, counts = masked_columns(
            columns["input_ids"],
            lengths,
            pairs[:, A_SIZE].copy(),
            pairs[:, pairing.MASK_KEY].copy(),
            config,
            tokenizer,
            whole_words=config.do_whole_word_mask,
            ngram=config.ngram,
        )
        labels, sources = pairs[:, pairing.LABEL], self._sources[start:stop]
        columns |= masks | {"next_sentence_labels": labels, "source_id": sources}
        counts |= {
            "truncated_tokens": int(pairs[:, pairing.TRUNCATED].sum()),
            "truncated_examples": int(np.count_nonzero(pairs[:, pairing.TRUNCATED])),
            "negatives": int(labels.sum()),
        }
        amounts = {"examples": None, "tokens": lengths, "documents": self._opening[start:stop]}
        for what, weights in amounts.items():
            sums = enumerate(np.bincount(sources, weights).tolist())
            counts |= {source_count(what, source): int(total) for source, total in sums if total}
        return Batch(columns, lengths, counts)
