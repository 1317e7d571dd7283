"""Attention in which a token sees only its neighbours, in time linear in the length.

The sequence is cut into blocks as long as a token can see. Each block then attends to itself and to
the block on either side, as if it were an example of its own.
"""

from keras import ops

from shardmill.models.attention import MASK_VALUE, attend
from shardmill.models.dropout import split
from shardmill.models.kernels import AttentionMask, Tensor
from shardmill.models.layers import as_float


class LocalAttention:
    """Tokens see those of the same `example_ids` that are at most `reach` places away."""

    def __init__(self, example_ids: Tensor, reach: int) -> None:
        self._reach, self._length = reach, ops.shape(example_ids)[1]
        self._blocks = (self._length + reach - 1) // reach
        ids = as_float(example_ids)[:, :, None, None] + 1  # Beyond the sequence, the id is 0.
        own, others = self._in_blocks(ids)[:, :, 0, 0], self._with_neighbours(ids)[:, :, 0, 0]
        places = as_float(ops.arange(3 * reach))
        is_far = ops.abs(places[reach : 2 * reach, None] - places) > reach
        is_hidden = ops.logical_or(is_far, own[:, None, :, None] != others[:, None, None, :])
        self._mask = AttentionMask(as_float(is_hidden) * MASK_VALUE)

    def __call__(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        dropout_rate: float,
        seed: Tensor | None,
    ) -> Tensor:
        """The inputs and the result are [examples, length, heads, width]."""
        qkv = self._in_blocks(queries), self._with_neighbours(keys), self._with_neighbours(values)
        attended = attend(qkv, self._mask, dropout_rate, split(seed, self._blocks))
        whole = ops.reshape(attended, (-1, self._blocks * self._reach, *queries.shape[2:]))
        return whole[:, : self._length]

    def _padded(self, x: Tensor, blocks_around: int) -> Tensor:
        """Returns [examples, blocks, reach, heads, width], with zeros beyond the sequence."""
        margin, spare = blocks_around * self._reach, self._blocks * self._reach - self._length
        padded = ops.pad(x, ((0, 0), (margin, margin + spare), (0, 0), (0, 0)))
        shape = (-1, self._blocks + 2 * blocks_around, self._reach, *x.shape[2:])
        return ops.reshape(padded, shape)

    def _in_blocks(self, x: Tensor) -> Tensor:
        return ops.reshape(self._padded(x, 0), (-1, self._reach, *x.shape[2:]))

    def _with_neighbours(self, x: Tensor) -> Tensor:
        blocks = self._padded(x, 1)
        three = ops.concatenate([blocks[:, :-2], blocks[:, 1:-1], blocks[:, 2:]], axis=2)
        return ops.reshape(three, (-1, 3 * self._reach, *x.shape[2:]))
