"""Scores for a table's tokens, cells and columns."""

import functools

import keras
import tensorflow as tf

from shardmill.models.config import EncoderConfig
from shardmill.models.layers import Tensor
from shardmill.tasks.tables.features.cells import MOST_IDS


class TokenScores(keras.layers.Layer):
    """In float32, since a low temperature magnifies them."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(dtype="float32")
        self.kernel = self.add_weight(shape=(config.hidden_size,), initializer="zeros")
        self.bias = self.add_weight(shape=(), initializer="zeros")
        self.built = True

    def call(self, hidden: Tensor) -> Tensor:
        return tf.reduce_sum(hidden * self.kernel, axis=-1) + self.bias


class CellIndex:
    """Which tokens of a batch share a cell. The question is one, in column 0.

    Tensors have a value for each token, unless they are said to be by column.
    """

    def __init__(self, column_ids: Tensor, row_ids: Tensor, mask: Tensor) -> None:
        self.columns, self.mask = column_ids, tf.cast(mask, tf.float32)
        keys = (row_ids * (MOST_IDS + 1) + column_ids) * 2 + mask
        opens = tf.pad(tf.cast(keys[:, 1:] != keys[:, :-1], tf.int32), ((0, 0), (1, 0)))
        self._count, length = tf.shape(mask)[0], tf.shape(mask)[1]
        self._examples = tf.range(self._count)[:, None]
        self._cells = self._examples * length + tf.cumsum(opens, axis=1)

    def cell_sums(self, values: Tensor) -> Tensor:
        sums = tf.math.unsorted_segment_sum(values, self._cells, tf.size(self._cells))
        return tf.gather(sums, self._cells)

    @functools.cached_property
    def shares(self) -> Tensor:
        """Weights that add up to 1 over each cell, and are 0 on padding."""
        return self.mask / self.cell_sums(tf.ones_like(self.mask))

    def cell_means(self, values: Tensor) -> Tensor:
        return self.cell_sums(values * self.shares)

    def column_sums(self, values: Tensor) -> Tensor:
        """Returns a value by column."""
        width = MOST_IDS + 1
        columns = self._examples * width + self.columns
        sums = tf.math.unsorted_segment_sum(values, columns, self._count * width)
        return tf.reshape(sums, (self._count, width))

    def places_in_cells(self) -> Tensor:
        places = tf.broadcast_to(tf.range(tf.shape(self._cells)[1]), tf.shape(self._cells))
        firsts = tf.math.unsorted_segment_min(places, self._cells, tf.size(self._cells))
        return places - tf.gather(firsts, self._cells)
