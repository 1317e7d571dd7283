"""One encoder for BERT, ALBERT, DistilBERT and TAPAS.

Between blocks, all tokens of a batch are the rows of one matrix, which multiplies fastest.
"""

import functools
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from shardmill.features.tables.layout import TYPE_FEATURES, TYPE_SIZES
from shardmill.training.model.architecture import Architecture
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

_UNSEEN = -1e9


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
        total = self.words(ids) + self.positions(places)
        if self.segments is not None:
            total += self.segments(features["segment_ids"])
        for name, table in zip(TYPE_FEATURES, self.tables, strict=False):
            total += table(features[name] if has_table else tf.zeros_like(ids))
        return self.norm(tf.reshape(total, (-1, self.words.output_dim)))


class Block(keras.layers.Layer):
    """Self-attention and a feed-forward network, each added to its input and normalized."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(autocast=False)  # The bias does not fit 16 bits.
        self._architecture = architecture
        width, epsilon = architecture.hidden_size, architecture.layer_norm_eps
        self.query = Dense(width, width)
        self.key = Dense(width, width)
        self.value = Dense(width, width)
        self.mix = Dense(width, width)
        self.attention_norm = norm(width, epsilon)
        self.expand = Dense(width, architecture.intermediate_size)
        self.contract = Dense(architecture.intermediate_size, width)
        self.output_norm = norm(width, epsilon)
        self.built = True

    def call(self, hidden: Tensor, bias: Tensor, seed: Tensor | None) -> Tensor:
        rate = self._architecture.hidden_dropout_prob
        attended = self.mix(self._attend(hidden, bias, seed))
        hidden = self.attention_norm(hidden + dropout(attended, rate, seed, 1))
        changed = self.contract(activate(self._architecture.hidden_act, self.expand(hidden)))
        return self.output_norm(hidden + dropout(changed, rate, seed, 2))

    def _attend(self, hidden: Tensor, bias: Tensor, seed: Tensor | None) -> Tensor:
        width, heads = self._architecture.hidden_size, self._architecture.num_attention_heads
        by_head = (tf.shape(bias)[0], tf.shape(bias)[-1], heads, width // heads)
        scaled_query = self.query(hidden) * (width // heads) ** -0.5
        query, key, value = (
            tf.transpose(tf.reshape(rows, by_head), (0, 2, 1, 3))
            for rows in (scaled_query, self.key(hidden), self.value(hidden))
        )
        scores = tf.cast(tf.matmul(query, key, transpose_b=True), tf.float32)
        shares = tf.cast(tf.nn.softmax(scores + bias), value.dtype)
        shares = dropout(shares, self._architecture.attention_probs_dropout_prob, seed)
        return tf.reshape(tf.transpose(tf.matmul(shares, value), (0, 2, 1, 3)), (-1, width))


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
        architecture, mask = self.architecture, features["input_mask"]
        hidden = self.embeddings(features)
        hidden = dropout(hidden, architecture.hidden_dropout_prob, seed)
        if self.projection is not None:
            hidden = self.projection(hidden)
        bias = tf.cast(1 - mask, tf.float32)[:, None, None, :] * _UNSEEN
        applied = architecture.blocks_of(range(architecture.num_hidden_layers))
        for place, number in enumerate(applied, 1):
            block = functools.partial(self.blocks[number], bias=bias, seed=seed_for(seed, place))
            if self.recompute and seed is not None:
                block = tf.recompute_grad(lambda rows, block=block: block(rows))
            hidden = block(hidden)
        return tf.reshape(hidden, (tf.shape(mask)[0], tf.shape(mask)[1], architecture.hidden_size))
