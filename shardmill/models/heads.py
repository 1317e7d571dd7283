"""The small networks that turn an encoder's vectors into logits, always in float32."""

import keras
from keras import ops

from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import dropout
from shardmill.models.families import family_named
from shardmill.models.kernels import Tensor, kernels
from shardmill.models.layers import (
    Dense,
    activate,
    as_float,
    layer_norm,
    mean_over_tokens,
    take_per_example,
)

_NEVER = -1e9


class HeadTransform(keras.layers.Layer):
    """A dense layer, the encoder's activation and a norm, as at the start of BERT's masked LM."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self._config, use_bias = (
            config,
            not family_named(config.model_type).transforms_in_every_head,
        )
        self.dense = Dense(config.hidden_size, config.embedding_size, use_bias)
        self.norm = layer_norm(config.embedding_size, config.layer_norm_eps, use_bias)

    def transform(self, rows: Tensor) -> Tensor:
        return self.norm(activate(self._config.hidden_act, self.dense(rows)))


class Pooler(keras.layers.Layer):
    """One vector for an example: from its [CLS] or, given a mask, as the config says."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        family, width = family_named(config.model_type), config.hidden_size
        is_plain, self._by_mean = not family.transforms_in_every_head, config.pools_by_mean
        self._activation = family.pooler_activation if is_plain else config.hidden_act
        self.dense = Dense(width, width, use_bias=is_plain)
        self.norm = None if is_plain else layer_norm(width, config.layer_norm_eps, use_bias=False)
        self.built = True

    def call(self, hidden: Tensor, input_mask: Tensor | None = None) -> Tensor:
        by_mean = self._by_mean and input_mask is not None
        pooled = mean_over_tokens(hidden, input_mask) if by_mean else hidden[:, 0]
        pooled = activate(self._activation, self.dense(pooled))
        return pooled if self.norm is None else self.norm(pooled)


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
        transforms = family_named(config.model_type).transforms_in_every_head
        self.transform = HeadTransform(config) if transforms else None
        self.dense = Dense(config.hidden_size, 2)
        self.built = True

    def call(self, hidden: Tensor, mask: Tensor) -> list[Tensor]:
        rows = ops.reshape(hidden, (-1, hidden.shape[2]))
        rows = rows if self.transform is None else self.transform.transform(rows)
        logits = ops.reshape(as_float(self.dense(rows)), (*ops.shape(mask), 2))
        return [ops.where(mask > 0, logits[:, :, end], _NEVER) for end in range(2)]


class TokenClassifier(Classifier):
    """Takes and returns [examples, length, ...]."""

    def call(self, hidden: Tensor, seed: Tensor | None = None) -> Tensor:
        return as_float(self.dense.of_tokens(dropout(hidden, self._rate, seed)))


class MaskedLM(HeadTransform):
    """Scores every piece at the chosen positions, against the encoder's own word embeddings."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.bias = self.add_weight(shape=(config.vocab_size,), initializer="zeros")
        self.built = True

    def call(self, hidden: Tensor, positions: Tensor, words: Tensor) -> Tensor:
        """Returns [examples x positions, vocab_size]."""
        chosen = take_per_example(hidden, positions)
        rows = self.transform(ops.reshape(chosen, (-1, self._config.hidden_size)))
        logits = kernels().matmul(rows, ops.transpose(words)) + ops.convert_to_tensor(self.bias)
        return as_float(logits)


def label_outputs(logits: Tensor) -> dict[str, Tensor]:
    """Returns what an exported classifier gives."""
    return {"probabilities": ops.softmax(logits), "logits": logits}
