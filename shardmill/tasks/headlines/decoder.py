"""The decoder of BERT2BERT and NHNet, which writes while it attends to encoded articles."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from shardmill.models.attention import MASK_VALUE, Attention, padding_mask
from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import dropout, fold_in, split
from shardmill.models.encoder import TransformerBlock
from shardmill.models.kernels import AttentionMask, Tensor, kernels
from shardmill.models.layers import Dense, Embedding, as_float, layer_norm
from shardmill.tasks.headlines.copy_attention import Source

Cache = list[tuple[Tensor, Tensor]]
"""For each block that is applied, the keys and values of the tokens written so far."""


@dataclasses.dataclass(frozen=True)
class EncoderOutputs:
    """Each block's keys and values for the articles, and their weights: [examples, articles]."""

    keys_and_values: Sequence[tuple[Tensor, Tensor]]
    mask: AttentionMask
    document_weights: Tensor
    source: Source | None = None
    """What the decoder can copy, if it has the attention for that."""


class DocumentAttention(keras.layers.Layer):
    """Gives an article more weight the better its [CLS] agrees with the other articles'."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = Dense(width, width), Dense(width, width)
        self.built = True

    def call(self, firsts: Tensor, present: Tensor) -> Tensor:
        """Takes [examples, articles, width], and which articles have text."""
        queries, keys = (
            ops.where(present[:, :, None], as_float(dense.of_tokens(firsts)), 0.0)
            for dense in (self.query, self.key)
        )
        others = ops.sum(keys, axis=1, keepdims=True) - keys
        return ops.softmax(ops.where(present, ops.sum(queries * others, axis=2), MASK_VALUE))


class DecoderBlock(TransformerBlock):
    """An encoder's block, with attention to the articles before its feed-forward network."""

    stored_names: ClassVar = {**TransformerBlock.stored_names, "cross_attention": "cross"}

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.cross_attention = Attention(config)

    def cross_attend(
        self, rows: Tensor, memory: EncoderOutputs, number: int, seed: Tensor | None
    ) -> Tensor:
        """Attends to each article alone, and mixes the results by their weights."""
        (count, articles), width = ops.shape(memory.document_weights), rows.shape[1]
        queries = ops.repeat(ops.reshape(rows, (count, 1, -1, width)), articles, axis=1)
        keys, values = memory.keys_and_values[number]
        attended = self.cross_attention.attend(
            ops.reshape(queries, (-1, width)), keys, values, memory.mask, split(seed, articles)
        )
        document_weights = ops.cast(memory.document_weights, attended.dtype)[:, :, None, None]
        mixed = ops.sum(
            ops.reshape(attended, (count, articles, -1, width)) * document_weights, axis=1
        )
        return self.cross_attention.add_and_norm(rows, ops.reshape(mixed, (-1, width)), seed)


class Decoder(keras.layers.Layer):
    """It has the encoder's shape, and reads and scores pieces with the encoder's `words`."""

    stored_names: ClassVar = {"position_embeddings": "positions", "output_projection": "narrowing"}

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self._config = config
        narrow, wide = config.embedding_size, config.hidden_size
        self.position_embeddings = Embedding(config.max_position_embeddings, narrow)
        self.norm = layer_norm(narrow, config.layer_norm_eps)
        albert = config.model_type == "albert"
        self.projection = Dense(narrow, wide) if albert else None
        self.output_projection = Dense(wide, narrow) if albert else None
        count = config.num_hidden_groups * config.inner_group_num
        self.blocks: list[Any] = [DecoderBlock(config) for _ in range(count)]
        self._applied = tuple(config.blocks_of(range(config.num_hidden_layers)))
        self.built = True

    def prepare_memory(
        self, hidden: Tensor, mask: Tensor, document_weights: Tensor
    ) -> EncoderOutputs:
        """`hidden` and `mask` have a row for each article of each example."""
        rows, count = ops.reshape(hidden, (-1, self._config.hidden_size)), ops.shape(mask)[0]
        keys_and_values = [block.cross_attention.project_kv(rows, count) for block in self.blocks]
        return EncoderOutputs(
            keys_and_values, AttentionMask(padding_mask(mask).bias), document_weights
        )

    def teacher_forced(
        self, ids: Tensor, words: Any, memory: EncoderOutputs, seed: Tensor | None
    ) -> Tensor:
        """Returns the state after each of `ids`: [examples x length, width]."""
        count, places = ops.shape(ids)[0], ops.arange(ops.shape(ids)[1])
        rows = self._embed(words(ids) + self._positions(places), seed)
        causal = AttentionMask(as_float(places[None, :] > places[:, None]) * MASK_VALUE)
        for place, number in enumerate(self._applied, 1):
            block, own = self.blocks[number], fold_in(seed, place)
            attended = block.attend(rows, *block.project_kv(rows, count), causal, own)
            rows = block.cross_attend(
                block.add_and_norm(rows, attended, own), memory, number, fold_in(own, 3)
            )
            rows = block.feed_forward(rows, own)
        return rows

    def empty_cache(self, count: Tensor, length: int) -> Cache:
        width, heads = self._config.hidden_size, self._config.num_attention_heads
        zeros = ops.zeros((count, length, heads, width // heads), self.compute_dtype)
        return [(zeros, zeros) for _ in self._applied]

    def step(
        self, ids: Tensor, place: Tensor, cache: Cache, words: Any, memory: EncoderOutputs
    ) -> tuple[Tensor, Cache]:
        """Does the same for one piece of each sequence. An example may have several in a row."""
        count, places = ops.shape(ids)[0], ops.arange(cache[0][0].shape[1])
        rows = self._embed(words(ids) + self._positions(place[None]), None)
        causal = AttentionMask(as_float(places > place) * MASK_VALUE)
        here = (places == place)[:, None, None]
        grown = []
        for number, (keys, values) in zip(self._applied, cache, strict=True):
            block = self.blocks[number]
            key, value = block.project_kv(rows, count)
            grown.append((ops.where(here, key, keys), ops.where(here, value, values)))
            attended = block.attend(rows, *grown[-1], causal, None)
            rows = block.cross_attend(
                block.add_and_norm(rows, attended, None), memory, number, None
            )
            rows = block.feed_forward(rows, None)
        return rows, grown

    def _positions(self, places: Tensor) -> Tensor:
        return self.position_embeddings(places + self._config.position_offset)

    def _embed(self, vectors: Tensor, seed: Tensor | None) -> Tensor:
        rows = self.norm(ops.reshape(vectors, (-1, self._config.embedding_size)))
        rows = dropout(rows, self._config.hidden_dropout_prob, seed)
        return rows if self.projection is None else self.projection(rows)

    def logits(self, rows: Tensor, words: Any) -> Tensor:
        rows = rows if self.output_projection is None else self.output_projection(rows)
        table = ops.cast(ops.convert_to_tensor(words.embeddings), rows.dtype)
        return as_float(kernels().matmul(rows, ops.transpose(table)))
