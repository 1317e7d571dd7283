"""Pretraining examples: pairs of segments from packed documents, shuffled and masked."""

import numpy as np

from shardmill.compiling import Ids, Ints
from shardmill.config.pretraining import PretrainingConfig
from shardmill.draws import key_for, permuted
from shardmill.features import pairing
from shardmill.features.layout import A_SIZE, base_schema, lay_out
from shardmill.features.masking import mask_examples, ngram_thresholds
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.tokenization.base import Tokenizer


def pretraining_schema(length: int, predictions: int) -> Schema:
    slots = (predictions,)
    return (
        *base_schema(length),
        Feature("token_boundary", "int64", (length,), "1 on word starts, `[CLS]` and `[SEP]`."),
        Feature("masked_lm_positions", "int64", slots, "Places to predict, ascending."),
        Feature("masked_lm_ids", "int64", slots, "The ids that stood there."),
        Feature("masked_lm_weights", "float32", slots, "1 for a prediction, 0 for padding."),
        Feature(
            "next_sentence_labels",
            "int64",
            (1,),
            "0 for the true order; 1 for swapped (`sop`) or random (`nsp`). Always 0 for `mlm`.",
        ),
    )


class PretrainingExamples:
    """The examples of pass `passes[i]` over the document at `documents[visits[i]]`, for each `i`.

    Only the places of the segments are kept and shuffled, which takes far less room than records.
    """

    def __init__(
        self,
        config: PretrainingConfig,
        tokenizer: Tokenizer,
        packed: Ids,
        documents: Ints,
        visits: Ints,
        passes: Ints,
        shuffle_key: int,
    ) -> None:
        self._config, self._tokenizer, self._packed = config, tokenizer, packed
        pairs = pairing.choose_pairs(
            packed,
            documents,
            visits,
            passes,
            tokenizer.word_starts,
            key_for(config.random_seed, "examples"),
            pairing.OBJECTIVES.index(config.objective),
            config.max_seq_length,
            config.short_seq_prob,
        )
        self._pairs = pairs[permuted(shuffle_key, len(pairs), 0, len(pairs))]

    def __len__(self) -> int:
        return len(self._pairs)

    def batch(self, start: int, stop: int) -> Batch:
        config, tokenizer, pairs = self._config, self._tokenizer, self._pairs[start:stop]
        columns, lengths = lay_out(self._packed, pairs, config.max_seq_length, tokenizer)
        boundaries, positions, targets, used = mask_examples(
            columns["input_ids"],
            lengths,
            pairs[:, A_SIZE].copy(),
            pairs[:, pairing.MASK_KEY].copy(),
            tokenizer.word_starts,
            config.do_whole_word_mask,
            ngram_thresholds(config.ngram),
            config.masked_lm_prob,
            config.predictions,
            tokenizer.mask_id,
            tokenizer.ordinary_ids,
        )
        labels = pairs[:, pairing.LABEL]
        columns |= {
            "token_boundary": boundaries,
            "masked_lm_positions": positions,
            "masked_lm_ids": targets,
            "masked_lm_weights": positions > 0,
            "next_sentence_labels": labels,
        }
        counts = {
            "masked_tokens": int(used.sum()),
            "unmasked_examples": int(np.count_nonzero(used == 0)),
            "truncated_tokens": int(pairs[:, pairing.TRUNCATED].sum()),
            "truncated_examples": int(np.count_nonzero(pairs[:, pairing.TRUNCATED])),
            "negatives": int(labels.sum()),
        }
        return Batch(columns, lengths, counts)
