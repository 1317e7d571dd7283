"""The small networks that turn an encoder's vectors into logits, always in float32."""

import keras
from keras import ops

from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import dropout
from shardmill.models.families import family_named
from shardmill.models.kernels import Tensor, kernels
from shardmill.models.layers import Dense, activate, as_float, layer_norm, take_per_example

_NEVER = -1e9


class Pooler(keras.layers.Layer):
    """One vector for an example, from that of its [CLS]."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self._activation = family_named(config.model_type).pooler_activation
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
        return as_float(self.dense(dropout(pooled, self._rate, seed)))


class SpanHead(keras.layers.Layer):
    """Scores each token as an answer's first, and as its last. Padding can be neither."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.dense = Dense(config.hidden_size, 2)
        self.built = True

    def call(self, hidden: Tensor, mask: Tensor) -> list[Tensor]:
        logits = as_float(self.dense.of_tokens(hidden))
        return [ops.where(mask > 0, logits[:, :, end], _NEVER) for end in range(2)]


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
        chosen = take_per_example(hidden, positions)
        rows = self.dense(ops.reshape(chosen, (-1, self._config.hidden_size)))
        rows = self.norm(activate(self._config.hidden_act, rows))
        logits = kernels().matmul(rows, ops.transpose(words)) + ops.convert_to_tensor(self.bias)
        return as_float(logits)


def label_outputs(logits: Tensor) -> dict[str, Tensor]:
    """Returns what an exported classifier gives."""
    return {"probabilities": ops.softmax(logits), "logits": logits}
