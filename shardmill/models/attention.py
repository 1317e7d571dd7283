"""Multi-head attention. Tokens come as the rows of one matrix, example after example."""

from collections.abc import Mapping
from typing import ClassVar

import keras
import tensorflow as tf

from shardmill.models.config import EncoderConfig
from shardmill.models.layers import Dense, Tensor, dropout, layer_norm

MASK_VALUE = -1e9


def padding_bias(mask: Tensor) -> Tensor:
    """Returns what hides padding when it is added to scores."""
    return tf.cast(1 - mask, tf.float32)[:, None, None, :] * MASK_VALUE


def packing_bias(example_ids: Tensor) -> Tensor:
    """Returns what hides from each token all that belongs to another example of its sequence."""
    apart = example_ids[:, None, :, None] != example_ids[:, None, None, :]
    return tf.cast(apart, tf.float32) * MASK_VALUE


class Attention(keras.layers.Layer):
    stored_names: ClassVar[Mapping[str, str]] = {"attention_output": "mix"}

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(autocast=False)  # The bias does not fit 16 bits.
        self._config = config
        width = config.hidden_size
        self.query = Dense(width, width)
        self.key = Dense(width, width)
        self.value = Dense(width, width)
        self.attention_output = Dense(width, width)
        self.attention_norm = layer_norm(width, config.layer_norm_eps)
        self.built = True

    def split_heads(self, rows: Tensor, examples: Tensor) -> Tensor:
        """Returns [examples, heads, length, a head's width]."""
        width, heads = self._config.hidden_size, self._config.num_attention_heads
        return tf.transpose(tf.reshape(rows, (examples, -1, heads, width // heads)), (0, 2, 1, 3))

    def project_kv(self, rows: Tensor, examples: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the keys and values of the tokens that are attended to."""
        return self.split_heads(self.key(rows), examples), self.split_heads(
            self.value(rows), examples
        )

    def scores(self, rows: Tensor, keys: Tensor) -> Tensor:
        width = self._config.hidden_size // self._config.num_attention_heads
        queries = self.split_heads(self.query(rows) * width**-0.5, tf.shape(keys)[0])
        return tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)

    def attend(
        self, rows: Tensor, keys: Tensor, values: Tensor, bias: Tensor, seed: Tensor | None
    ) -> Tensor:
        shares = tf.cast(tf.nn.softmax(self.scores(rows, keys) + bias), values.dtype)
        shares = dropout(shares, self._config.attention_probs_dropout_prob, seed)
        attended = tf.transpose(tf.matmul(shares, values), (0, 2, 1, 3))
        return tf.reshape(attended, (-1, self._config.hidden_size))

    def add_and_norm(self, rows: Tensor, attended: Tensor, seed: Tensor | None) -> Tensor:
        rate = self._config.hidden_dropout_prob
        return self.attention_norm(rows + dropout(self.attention_output(attended), rate, seed, 1))
