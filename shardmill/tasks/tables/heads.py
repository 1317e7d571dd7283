"""Scores for a table's tokens, cells and columns."""

import functools
from typing import Any

import keras
from keras import ops

from shardmill.models.config import EncoderConfig
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float
from shardmill.tasks.tables.features.inputs import MAX_TYPE_ID


class TokenScores(keras.layers.Layer):
    """In float32, since a low temperature magnifies them."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(dtype="float32")
        self.kernel = self.add_weight(shape=(config.hidden_size,), initializer="zeros")
        self.bias = self.add_weight(shape=(), initializer="zeros")
        self.built = True

    def call(self, hidden: Tensor) -> Tensor:
        return ops.add(ops.sum(ops.multiply(hidden, self.kernel), axis=-1), self.bias)


class CellIndex:
    """Which tokens of a batch share a cell. The question is one, in column 0.

    Tensors have a value for each token, unless they are said to be by column.
    """

    def __init__(self, column_ids: Tensor, row_ids: Tensor, mask: Tensor) -> None:
        self.columns, self.mask = column_ids, as_float(mask)
        keys = (row_ids * (MAX_TYPE_ID + 1) + column_ids) * 2 + mask
        opens = ops.pad(ops.cast(keys[:, 1:] != keys[:, :-1], "int32"), ((0, 0), (1, 0)))
        self._count, length = ops.shape(mask)
        self._size = self._count * length
        self._examples = ops.arange(self._count)[:, None]
        self._cells = self._examples * length + ops.cumsum(opens, axis=1)

    def cell_sums(self, values: Tensor) -> Tensor:
        return ops.take(_sums(values, self._cells, self._size), self._cells, axis=0)

    @functools.cached_property
    def shares(self) -> Tensor:
        """Weights that add up to 1 over each cell, and are 0 on padding."""
        return self.mask / self.cell_sums(ops.ones_like(self.mask))

    def cell_means(self, values: Tensor) -> Tensor:
        return self.cell_sums(values * self.shares)

    def column_sums(self, values: Tensor) -> Tensor:
        """Returns a value by column."""
        width = MAX_TYPE_ID + 1
        columns = self._examples * width + self.columns
        sums = _sums(values, columns, self._count * width)
        return ops.reshape(sums, (self._count, width))

    def places_in_cells(self) -> Tensor:
        places = as_float(ops.arange(ops.shape(self._cells)[1]))
        opens = ops.pad(as_float(self._cells[:, 1:] != self._cells[:, :-1]), ((0, 0), (1, 0)))
        return ops.cast(places - self.cell_sums(opens * places), "int32")


def _sums(values: Tensor, groups: Tensor, count: Any) -> Tensor:
    return ops.segment_sum(ops.reshape(values, (-1,)), ops.reshape(groups, (-1,)), count)
