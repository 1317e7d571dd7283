"""One encoder for BERT, ALBERT, DistilBERT and TAPAS.

Between blocks, all tokens of a batch are the rows of one matrix, which multiplies fastest.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from shardmill.features.tables.layout import TYPE_FEATURES, TYPE_SIZES
from shardmill.training.model.architecture import Architecture
from shardmill.training.model.attention import Attention, bias_between, bias_of
from shardmill.training.model.layers import (
    Dense,
    Tensor,
    activate,
    dropout,
    embedding,
    norm,
    seed_for,
)
from shardmill.training.model.table_heads import Grid

EXAMPLE_LENGTHS = "example_lengths"
"""Only packed sequences have this feature: the tokens of each example, and then zeros."""


def owners_and_places(features: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Returns each token's example and its place there. Padding is one more example."""
    lengths, places = features[EXAMPLE_LENGTHS], tf.range(tf.shape(features["input_ids"])[1])
    passed = tf.cast(tf.cumsum(lengths, axis=1)[:, None, :] <= places[:, None], tf.int32)
    return tf.reduce_sum(passed, axis=2), places - tf.reduce_sum(passed * lengths[:, None, :], 2)


class Embeddings(keras.layers.Layer):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, segments = architecture.embedding_size, architecture.type_vocab_size
        self.words = embedding(architecture.vocab_size, width)
        self.positions = embedding(architecture.max_position_embeddings, width)
        self.segments = embedding(segments, width) if segments else None
        self.tables = [
            embedding(size, width) for size in TYPE_SIZES * architecture.table_embeddings
        ]
        self.norm = norm(width, architecture.layer_norm_eps)
        self._by_cell = architecture.reset_position_index_per_cell
        self.built = True

    def call(self, features: Mapping[str, Tensor]) -> Tensor:
        """Text without a table has 0 for all of a table's types."""
        ids, has_table = features["input_ids"], TYPE_FEATURES[0] in features
        places = tf.range(tf.shape(ids)[1])
        if self._by_cell and has_table:
            grid = Grid(features["column_ids"], features["row_ids"], features["input_mask"])
            places = grid.places_in_cells()
        if EXAMPLE_LENGTHS in features:
            _, places = owners_and_places(features)
        total = self.words(ids) + self.positions(places)
        if self.segments is not None:
            total += self.segments(features["segment_ids"])
        for name, table in zip(TYPE_FEATURES, self.tables, strict=False):
            total += table(features[name] if has_table else tf.zeros_like(ids))
        return self.norm(tf.reshape(total, (-1, self.words.output_dim)))


class Block(Attention):
    """Self-attention and a feed-forward network, each added to its input and normalized."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width = architecture.hidden_size
        self.expand = Dense(width, architecture.intermediate_size)
        self.contract = Dense(architecture.intermediate_size, width)
        self.output_norm = norm(width, architecture.layer_norm_eps)

    def call(self, hidden: Tensor, bias: Tensor, seed: Tensor | None) -> Tensor:
        count = tf.shape(bias)[0]
        attended = self.attend(hidden, *self.offered(hidden, count), bias, seed)
        return self.feed_forward(self.added(hidden, attended, seed), seed)

    def feed_forward(self, hidden: Tensor, seed: Tensor | None) -> Tensor:
        rate = self._architecture.hidden_dropout_prob
        changed = self.contract(activate(self._architecture.hidden_act, self.expand(hidden)))
        return self.output_norm(hidden + dropout(changed, rate, seed, 2))


class Encoder(keras.layers.Layer):
    """With `recompute`, training keeps only each block's input, and runs the block twice."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.recompute = architecture, False
        self.embeddings = Embeddings(architecture)
        sizes = (architecture.embedding_size, architecture.hidden_size)
        self.projection = Dense(*sizes) if architecture.model_type == "albert" else None
        count = architecture.num_hidden_groups * architecture.inner_group_num
        self.blocks: list[Any] = [Block(architecture) for _ in range(count)]
        self.built = True

    def call(self, features: Mapping[str, Tensor], seed: Tensor | None = None) -> Tensor:
        """Returns a vector for each token: [examples, length, hidden_size]."""
        return self.states(features, seed)[-1]

    def states(self, features: Mapping[str, Tensor], seed: Tensor | None) -> list[Tensor]:
        """Returns such vectors for the embeddings, and after each block that is applied."""
        architecture, mask = self.architecture, features["input_mask"]
        hidden = self.embeddings(features)
        hidden = dropout(hidden, architecture.hidden_dropout_prob, seed)
        if self.projection is not None:
            hidden = self.projection(hidden)
        packed, states = EXAMPLE_LENGTHS in features, [hidden]
        bias = bias_between(owners_and_places(features)[0]) if packed else bias_of(mask)
        applied = architecture.blocks_of(range(architecture.num_hidden_layers))
        for place, number in enumerate(applied, 1):
            block = functools.partial(self.blocks[number], bias=bias, seed=seed_for(seed, place))
            if self.recompute and seed is not None:
                block = tf.recompute_grad(lambda rows, block=block: block(rows))
            states.append(block(states[-1]))
        shape = (tf.shape(mask)[0], tf.shape(mask)[1], architecture.hidden_size)
        return [tf.reshape(state, shape) for state in states]

    def after(self, states: Sequence[Tensor], layer: int) -> Tensor:
        """Returns the state after a layer. They count from 1, and 0 is the embeddings."""
        return states[layer * self.architecture.inner_group_num]

    def scores_in(self, states: Sequence[Tensor], layer: int) -> Tensor:
        """Returns the attention scores of a layer's last block, before mask and softmax."""
        applied = self.architecture.blocks_of(range(layer))
        block, state = self.blocks[applied[-1]], states[len(applied) - 1]
        rows = tf.reshape(state, (-1, self.architecture.hidden_size))
        return block.scores(rows, block.by_head(block.key(rows), tf.shape(state)[0]))
