"""Multi-head attention. Tokens come as the rows of one matrix, example after example."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import keras
from keras import ops

from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import dropout, fold_in
from shardmill.models.kernels import AttentionMask, Tensor, kernels
from shardmill.models.layers import Dense, add_and_norm, as_float, layer_norm

MASK_VALUE = -1e9


def padding_mask(mask: Tensor) -> AttentionMask:
    return AttentionMask((1 - as_float(mask))[:, None, None, :] * MASK_VALUE, mask)


def packing_mask(example_ids: Tensor) -> AttentionMask:
    """Hides from each token the other examples of its sequence."""
    ids = as_float(example_ids)  # TensorFlow would compare int32 on the host.
    apart = ids[:, None, :, None] != ids[:, None, None, :]
    return AttentionMask(as_float(apart) * MASK_VALUE, example_ids, is_packed=True)


class Attention(keras.layers.Layer):
    """Queries, keys and values are [examples, length, heads, a head's width]."""

    stored_names: ClassVar[Mapping[str, str]] = {"attention_output": "mix"}

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self._config = config
        width = config.hidden_size
        self._heads = (config.num_attention_heads, width // config.num_attention_heads)
        self.query = Dense(width, width)
        self.key = Dense(width, width)
        self.value = Dense(width, width)
        self.attention_output = Dense(width, width)
        self.attention_norm = layer_norm(width, config.layer_norm_eps)
        self.built = True

    def project_kv(self, rows: Tensor, examples: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the keys and values of the tokens that are attended to."""
        shape = (examples, -1, *self._heads)
        return ops.reshape(self.key(rows), shape), ops.reshape(self.value(rows), shape)

    def scores(self, rows: Tensor, keys: Tensor) -> Tensor:
        """Returns [examples, heads, from, to], before the mask and the softmax."""
        return attention_scores(self._queries(rows, keys), keys)

    def attend(
        self, rows: Tensor, keys: Tensor, values: Tensor, mask: AttentionMask, seed: Tensor | None
    ) -> Tensor:
        queries, rate = self._queries(rows, keys), self._config.attention_probs_dropout_prob
        attended = attend((queries, keys, values), mask, rate, seed)
        return ops.reshape(attended, (-1, self._config.hidden_size))

    def add_and_norm(self, rows: Tensor, attended: Tensor, seed: Tensor | None) -> Tensor:
        rate = self._config.hidden_dropout_prob
        return add_and_norm(
            self.attention_norm, rows, self.attention_output(attended), rate, seed, 1
        )

    def _queries(self, rows: Tensor, keys: Tensor) -> Tensor:
        return ops.reshape(self.query(rows), (ops.shape(keys)[0], -1, *self._heads))


def attend(
    qkv: Sequence[Tensor], mask: AttentionMask, dropout_rate: float, seed: Tensor | None
) -> Tensor:
    """The queries, keys, values and result are all [examples, length, heads, width]."""
    if (fused := kernels().fused_attention(qkv, mask, dropout_rate, fold_in(seed, 0))) is not None:
        return fused
    queries, keys, values = qkv
    weights = ops.cast(ops.softmax(attention_scores(queries, keys) + mask.bias), values.dtype)
    return _heads_first(ops.matmul(dropout(weights, dropout_rate, seed, 0), _heads_first(values)))


def attention_scores(queries: Tensor, keys: Tensor) -> Tensor:
    scaled = _heads_first(queries * queries.shape[3] ** -0.5)
    return as_float(ops.matmul(scaled, ops.transpose(keys, (0, 2, 3, 1))))


def _heads_first(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 1, 3))
