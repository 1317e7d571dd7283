"""Lets the decoder copy a piece of the articles, as in See et al.'s pointer-generator (2017)."""

import math
from typing import NamedTuple

import keras
from keras import ops

from shardmill.models.attention import MASK_VALUE
from shardmill.models.kernels import Tensor
from shardmill.models.layers import Dense, as_float

# An untrained model already goes on with the article's next piece, and avoids what it has written.
_FOLLOWING_BONUS, _WRITTEN_BONUS = 3.0, -3.0
_TINY = 1e-30


class Source(NamedTuple):
    """The pieces of all articles of an example, in one row: [examples, pieces, ...]."""

    ids: Tensor
    keys: Tensor
    bias: Tensor

    def matches(self, ids: Tensor) -> Tensor:
        """Takes [examples, queries], and returns 1 at equal pieces: [examples, queries, pieces]."""
        return as_float(ops.equal(ids[:, :, None], self.ids[:, None, :]))


class Copying(NamedTuple):
    """The probabilities of copying each piece of the `source`, and of not copying at all."""

    source: Source
    pieces: Tensor
    """[examples, queries, pieces]"""
    generating: Tensor
    """[examples x queries]"""

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """Mixes these with the decoder's own `logits`: [examples x queries, vocab_size]."""
        (examples, queries, _), size = ops.shape(self.pieces), logits.shape[1]
        rows = ops.reshape(ops.arange(examples * queries, dtype="int32"), (examples, queries, 1))
        places = ops.reshape(rows * size + self.source.ids[:, None, :], (-1,))
        copied = ops.segment_sum(ops.reshape(self.pieces, (-1,)), places, examples * queries * size)
        generated = self.generating[:, None] * ops.softmax(logits)
        return ops.log(generated + ops.reshape(copied, (-1, size)) + _TINY)

    def losses(self, own_losses: Tensor, targets: Tensor) -> Tensor:
        """Does the same for only the `targets`, given the decoder's own cross-entropy."""
        copied = ops.reshape(ops.sum(self.pieces * self.source.matches(targets), axis=2), (-1,))
        generated = ops.log(self.generating + _TINY) - own_losses
        both = ops.stack([generated, ops.log(copied + _TINY)], axis=1)
        return -ops.logsumexp(both, axis=1)


class CopyAttention(keras.layers.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.gates = Dense(width, width), Dense(width, width), Dense(width, 3)
        self.built = True

    def source(self, hidden: Tensor, ids: Tensor, mask: Tensor, document_weights: Tensor) -> Source:
        """`ids` and `mask` are [examples, articles, length]. `hidden` joins the first two axes."""
        count, width = ops.shape(ids)[0], hidden.shape[2]
        bias = ops.where(mask > 0, ops.log(document_weights + _TINY)[:, :, None], MASK_VALUE)
        keys = ops.reshape(as_float(self.key.of_tokens(hidden)), (count, -1, width))
        return Source(ops.reshape(ids, (count, -1)), keys, ops.reshape(bias, (count, 1, -1)))

    def attend(self, rows: Tensor, source: Source, last: Tensor, written: Tensor) -> Copying:
        """`last` has the source's `matches` with the last piece, and `written` with all so far."""
        (count, queries, _), width = ops.shape(last), rows.shape[1]
        asked = ops.reshape(as_float(self.query(rows)), (count, queries, width))
        gates = ops.reshape(as_float(self.gates(rows)), (count, queries, 3))
        scores = ops.matmul(asked, ops.transpose(source.keys, (0, 2, 1))) / math.sqrt(width)
        scores += (gates[:, :, 1:2] + _FOLLOWING_BONUS) * ops.pad(
            last[:, :, :-1], ((0, 0), (0, 0), (1, 0))
        )
        scores += (gates[:, :, 2:] + _WRITTEN_BONUS) * as_float(written > 0)
        pieces = ops.sigmoid(-gates[:, :, :1]) * ops.softmax(scores + source.bias)
        return Copying(source, pieces, ops.reshape(ops.sigmoid(gates[:, :, 0]), (-1,)))
