"""The small networks that turn an encoder's vectors into logits, always in float32."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from shardmill.models.config import EncoderConfig
from shardmill.models.layers import Dense, Tensor, activate, dropout, layer_norm
from shardmill.models.matmul import matmul

_NEVER = -1e9


class Pooler(keras.layers.Layer):
    """One vector for an example, from that of its [CLS]."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self._activation = "relu" if config.model_type == "distilbert" else "tanh"
        self.dense = Dense(config.hidden_size, config.hidden_size)
        self.built = True

    def call(self, hidden: Tensor) -> Tensor:
        return activate(self._activation, self.dense(hidden[:, 0]))


class Classifier(keras.layers.Layer):
    def __init__(self, config: EncoderConfig, outputs: int, dropout_rate: float) -> None:
        super().__init__()
        self._rate = dropout_rate
        self.dense = Dense(config.hidden_size, outputs)
        self.built = True

    def call(self, pooled: Tensor, seed: Tensor | None = None) -> Tensor:
        return tf.cast(self.dense(dropout(pooled, self._rate, seed)), tf.float32)


class SpanHead(keras.layers.Layer):
    """Scores each token as an answer's first, and as its last. Padding can be neither."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.dense = Dense(config.hidden_size, 2)
        self.built = True

    def call(self, hidden: Tensor, mask: Tensor) -> list[Tensor]:
        logits = tf.cast(self.dense.of_tokens(hidden), tf.float32)
        return [tf.where(mask > 0, end, _NEVER) for end in tf.unstack(logits, 2, axis=2)]


class MaskedLM(keras.layers.Layer):
    """Scores every piece at the chosen positions, against the encoder's own word embeddings."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self._config = config
        self.dense = Dense(config.hidden_size, config.embedding_size)
        self.norm = layer_norm(config.embedding_size, config.layer_norm_eps)
        self.bias = self.add_weight(shape=(config.vocab_size,), initializer="zeros")
        self.built = True

    def call(self, hidden: Tensor, positions: Tensor, words: Tensor) -> Tensor:
        """Returns [examples x positions, vocab_size]."""
        chosen = tf.gather(hidden, positions, batch_dims=1)
        rows = self.dense(tf.reshape(chosen, (-1, self._config.hidden_size)))
        rows = self.norm(activate(self._config.hidden_act, rows))
        logits = tf.nn.bias_add(matmul(rows, tf.transpose(words)), self.bias)
        return tf.cast(logits, tf.float32)


def label_outputs(logits: Tensor, labels: Sequence[str]) -> dict[str, Tensor]:
    """TensorFlow Serving wants a row for each example in every output, so the names repeat."""
    names = tf.constant(labels)
    return {
        "label": tf.gather(names, tf.argmax(logits, axis=1)),
        "labels": tf.broadcast_to(names, tf.shape(logits)),
        "probabilities": tf.nn.softmax(logits),
        "logits": logits,
    }
