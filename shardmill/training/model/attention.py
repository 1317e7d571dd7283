"""Multi-head attention. Tokens come as the rows of one matrix, example after example."""

import keras
import tensorflow as tf

from shardmill.training.model.architecture import Architecture
from shardmill.training.model.layers import Dense, Tensor, dropout, norm

UNSEEN = -1e9


def bias_of(mask: Tensor) -> Tensor:
    """Returns what hides padding when it is added to scores."""
    return tf.cast(1 - mask, tf.float32)[:, None, None, :] * UNSEEN


def bias_between(owners: Tensor) -> Tensor:
    """Returns what hides from each token all that belongs to another example of its sequence."""
    apart = owners[:, None, :, None] != owners[:, None, None, :]
    return tf.cast(apart, tf.float32) * UNSEEN


class Attention(keras.layers.Layer):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(autocast=False)  # The bias does not fit 16 bits.
        self._architecture = architecture
        width = architecture.hidden_size
        self.query = Dense(width, width)
        self.key = Dense(width, width)
        self.value = Dense(width, width)
        self.mix = Dense(width, width)
        self.attention_norm = norm(width, architecture.layer_norm_eps)
        self.built = True

    def by_head(self, rows: Tensor, examples: Tensor) -> Tensor:
        """Returns [examples, heads, length, a head's width]."""
        width, heads = self._architecture.hidden_size, self._architecture.num_attention_heads
        return tf.transpose(tf.reshape(rows, (examples, -1, heads, width // heads)), (0, 2, 1, 3))

    def offered(self, rows: Tensor, examples: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the keys and values of the tokens that are attended to."""
        return self.by_head(self.key(rows), examples), self.by_head(self.value(rows), examples)

    def scores(self, rows: Tensor, keys: Tensor) -> Tensor:
        width = self._architecture.hidden_size // self._architecture.num_attention_heads
        queries = self.by_head(self.query(rows) * width**-0.5, tf.shape(keys)[0])
        return tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)

    def attend(
        self, rows: Tensor, keys: Tensor, values: Tensor, bias: Tensor, seed: Tensor | None
    ) -> Tensor:
        shares = tf.cast(tf.nn.softmax(self.scores(rows, keys) + bias), values.dtype)
        shares = dropout(shares, self._architecture.attention_probs_dropout_prob, seed)
        attended = tf.transpose(tf.matmul(shares, values), (0, 2, 1, 3))
        return tf.reshape(attended, (-1, self._architecture.hidden_size))

    def added(self, rows: Tensor, attended: Tensor, seed: Tensor | None) -> Tensor:
        rate = self._architecture.hidden_dropout_prob
        return self.attention_norm(rows + dropout(self.mix(attended), rate, seed, 1))
