"""The Transformer encoder of BERT, which the other families adapt.

Between blocks, all tokens of a batch are the rows of one matrix, which multiplies fastest.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from shardmill.models.attention import Attention, packing_mask, padding_mask
from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import dropout, fold_in
from shardmill.models.kernels import AttentionMask, Tensor, kernels
from shardmill.models.layers import Dense, Embedding, activate, add_and_norm, as_float, layer_norm

EXAMPLE_LENGTHS = "example_lengths"
"""Only packed sequences have this feature: the tokens of each example, and then zeros."""
Block = Callable[..., Tensor]
"""Takes the rows of a batch's tokens and a `seed`, and returns the new rows."""


def example_ids_and_positions(features: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Returns each token's example and its place there. Padding is one more example.

    It computes in float32, since TensorFlow keeps arithmetic on int32 on the host.
    """
    lengths = as_float(features[EXAMPLE_LENGTHS])[:, None, :]
    places = as_float(ops.arange(ops.shape(features["input_ids"])[1]))
    passed = as_float(ops.cumsum(lengths, axis=2) <= places[:, None])
    found = ops.sum(passed, axis=2), places - ops.sum(passed * lengths, axis=2)
    return ops.cast(found[0], "int32"), ops.cast(found[1], "int32")


def positions_of(features: Mapping[str, Tensor]) -> Tensor:
    """Returns each token's place in its example."""
    if EXAMPLE_LENGTHS in features:
        return example_ids_and_positions(features)[1]
    return ops.arange(ops.shape(features["input_ids"])[1])


def attention_mask(features: Mapping[str, Tensor]) -> AttentionMask:
    if EXAMPLE_LENGTHS in features:
        return packing_mask(example_ids_and_positions(features)[0])
    return padding_mask(features["input_mask"])


class Embeddings(keras.layers.Layer):
    stored_names: ClassVar[Mapping[str, str]] = {
        "word_embeddings": "words",
        "position_embeddings": "positions",
        "token_type_embeddings": "segments",
    }

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width, types = config.embedding_size, config.type_vocab_size
        self._offset, self._types = config.position_offset, types
        self.word_embeddings = Embedding(config.vocab_size, width)
        self.position_embeddings = Embedding(config.max_position_embeddings, width)
        self.token_type_embeddings = Embedding(types, width) if types else None
        self.norm = layer_norm(width, config.layer_norm_eps)
        self.built = True

    def call(self, features: Mapping[str, Tensor]) -> Tensor:
        total = self.total(features)
        return self.norm(ops.reshape(total, (-1, total.shape[2])))

    def position_ids(self, features: Mapping[str, Tensor]) -> Tensor:
        return positions_of(features)

    def total(self, features: Mapping[str, Tensor]) -> Tensor:
        """Returns the sum of each token's embeddings."""
        total = self.word_embeddings(features["input_ids"])
        total += self.position_embeddings(self.position_ids(features) + self._offset)
        if self.token_type_embeddings is not None:  # A single row serves every segment.
            segments = features["segment_ids"] if self._types > 1 else ops.zeros((1,), "int32")
            total += self.token_type_embeddings(segments)
        return total


class TransformerBlock(Attention):
    """Self-attention and a feed-forward network, each added to its input and normalized."""

    stored_names: ClassVar[Mapping[str, str]] = {
        **Attention.stored_names,
        "intermediate_dense": "expand",
        "output_dense": "contract",
    }

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.intermediate_dense = Dense(width, config.intermediate_size)
        self.output_dense = Dense(config.intermediate_size, width)
        self.output_norm = layer_norm(width, config.layer_norm_eps)

    def transform(self, hidden: Tensor, mask: AttentionMask, seed: Tensor | None) -> Tensor:
        keys, values = self.project_kv(hidden, ops.shape(mask.bias)[0])
        attended = self.attend(hidden, keys, values, mask, seed)
        return self.feed_forward(self.add_and_norm(hidden, attended, seed), seed)

    def feed_forward(self, hidden: Tensor, seed: Tensor | None) -> Tensor:
        rate = self._config.hidden_dropout_prob
        changed = self.output_dense(
            activate(self._config.hidden_act, self.intermediate_dense(hidden))
        )
        return add_and_norm(self.output_norm, hidden, changed, rate, seed, 2)


class Encoder(keras.layers.Layer):
    """An encoder that `projects` has a dense layer between the embeddings and the first block.

    With `recompute`, training keeps only each block's input, and runs the block twice.
    """

    def __init__(
        self,
        config: EncoderConfig,
        embeddings: Embeddings,
        projects: bool = False,
        blocks: Sequence[Any] = (),
    ) -> None:
        super().__init__()
        self.config, self.recompute = config, False
        self.embeddings = embeddings
        sizes = (config.embedding_size, config.hidden_size)
        self.projection = Dense(*sizes) if projects else None
        count = config.num_hidden_groups * config.inner_group_num
        self.blocks: list[Any] = list(blocks) or [TransformerBlock(config) for _ in range(count)]
        self._add_final_layers()
        self.built = True

    def call(self, features: Mapping[str, Tensor], seed: Tensor | None = None) -> Tensor:
        """Returns a vector for each token: [examples, length, hidden_size]."""
        return self.states(features, seed)[-1]

    def states(self, features: Mapping[str, Tensor], seed: Tensor | None) -> list[Tensor]:
        """Returns such vectors for the embeddings, and after each block that is applied."""
        states = [self._embed(features, seed)]
        for place, step in enumerate(self._steps(features), 1):
            block: Callable[[Tensor], Tensor] = functools.partial(step, seed=fold_in(seed, place))
            if self.recompute and seed is not None:
                block = kernels().recomputed(block)
            states.append(block(states[-1]))
        states[-1] = self._finish(states[-1])
        shape = (*ops.shape(features["input_mask"]), self.config.hidden_size)
        return [ops.reshape(state, shape) for state in states]

    def scale_fresh_weights(self) -> None:
        """Adjusts weights that were all just drawn with the same deviation."""

    def state_after(self, states: Sequence[Tensor], layer: int) -> Tensor:
        """Returns the state after a layer. They count from 1, and 0 is the embeddings."""
        return states[layer * self.config.inner_group_num]

    def attention_scores(self, states: Sequence[Tensor], layer: int) -> Tensor:
        """Returns the attention scores of a layer's last block, before mask and softmax."""
        applied = self.config.blocks_of(range(layer))
        block, state = self.blocks[applied[-1]], states[len(applied) - 1]
        rows = ops.reshape(state, (-1, self.config.hidden_size))
        return block.scores(rows, block.project_kv(rows, ops.shape(state)[0])[0])

    def _add_final_layers(self) -> None:
        """Makes any layers that follow the blocks."""

    def _finish(self, rows: Tensor) -> Tensor:
        """Applies those layers."""
        return rows

    def _embed(self, features: Mapping[str, Tensor], seed: Tensor | None) -> Tensor:
        hidden = dropout(self.embeddings(features), self.config.hidden_dropout_prob, seed)
        return hidden if self.projection is None else self.projection(hidden)

    def _steps(self, features: Mapping[str, Tensor]) -> list[Block]:
        """Returns the blocks in the order in which they are applied, ready for this batch."""
        mask, config = attention_mask(features), self.config
        applied = config.blocks_of(range(config.num_hidden_layers))
        return [functools.partial(self.blocks[number].transform, mask=mask) for number in applied]
