"""The decoder of BERT2BERT and NHNet, which writes while it attends to encoded articles."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from shardmill.training.model.architecture import Architecture
from shardmill.training.model.attention import UNSEEN, Attention, bias_of
from shardmill.training.model.encoder import Block
from shardmill.training.model.layers import Dense, Tensor, dropout, embedding, norm, seed_for
from shardmill.training.model.products import product

Cache = list[tuple[Tensor, Tensor]]
"""For each block that is applied, the keys and values of the tokens written so far."""


@dataclasses.dataclass(frozen=True)
class Memory:
    """Encoded articles, as each block's keys and values. `votes` is [examples, articles]."""

    offered: Sequence[tuple[Tensor, Tensor]]
    bias: Tensor
    votes: Tensor


class Vote(keras.layers.Layer):
    """Gives an article more weight the better its [CLS] agrees with the other articles'."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = Dense(width, width), Dense(width, width)
        self.built = True

    def call(self, firsts: Tensor, present: Tensor) -> Tensor:
        """Takes [examples, articles, width], and which articles have text."""
        queries, keys = (
            tf.where(present[:, :, None], tf.cast(dense.of_tokens(firsts), tf.float32), 0.0)
            for dense in (self.query, self.key)
        )
        others = tf.reduce_sum(keys, axis=1, keepdims=True) - keys
        return tf.nn.softmax(tf.where(present, tf.reduce_sum(queries * others, axis=2), UNSEEN))


class DecoderBlock(Block):
    """An encoder's block, with attention to the articles before its feed-forward network."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.cross = Attention(architecture)

    def read(self, rows: Tensor, memory: Memory, number: int, seed: Tensor | None) -> Tensor:
        """Attends to each article alone, and mixes the results by their votes."""
        count, articles, width = tf.shape(memory.votes)[0], memory.votes.shape[1], rows.shape[1]
        asking = tf.tile(tf.reshape(rows, (count, 1, -1, width)), (1, articles, 1, 1))
        asking = tf.reshape(asking, (-1, width))
        attended = self.cross.attend(asking, *memory.offered[number], memory.bias, seed)
        votes = tf.cast(memory.votes, attended.dtype)[:, :, None, None]
        mixed = tf.reduce_sum(tf.reshape(attended, (count, articles, -1, width)) * votes, axis=1)
        return self.cross.added(rows, tf.reshape(mixed, (-1, width)), seed)


class Decoder(keras.layers.Layer):
    """It has the encoder's shape, and reads and scores pieces with the encoder's `words`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self._architecture = architecture
        narrow, wide = architecture.embedding_size, architecture.hidden_size
        self.positions = embedding(architecture.max_position_embeddings, narrow)
        self.norm = norm(narrow, architecture.layer_norm_eps)
        albert = architecture.model_type == "albert"
        self.projection = Dense(narrow, wide) if albert else None
        self.narrowing = Dense(wide, narrow) if albert else None
        count = architecture.num_hidden_groups * architecture.inner_group_num
        self.blocks: list[Any] = [DecoderBlock(architecture) for _ in range(count)]
        self._applied = tuple(architecture.blocks_of(range(architecture.num_hidden_layers)))
        self.built = True

    def remember(self, hidden: Tensor, mask: Tensor, votes: Tensor) -> Memory:
        """`hidden` and `mask` have a row for each article of each example."""
        rows, count = tf.reshape(hidden, (-1, self._architecture.hidden_size)), tf.shape(mask)[0]
        offered = [block.cross.offered(rows, count) for block in self.blocks]
        return Memory(offered, bias_of(mask), votes)

    def whole(self, ids: Tensor, words: Any, memory: Memory, seed: Tensor | None) -> Tensor:
        """Returns the logits of the piece after each of `ids`: [examples x length, vocab_size]."""
        count, places = tf.shape(ids)[0], tf.range(tf.shape(ids)[1])
        rows = self._embed(words(ids) + self.positions(places), seed)
        bias = tf.cast(places[None, :] > places[:, None], tf.float32) * UNSEEN
        for place, number in enumerate(self._applied, 1):
            block, own = self.blocks[number], seed_for(seed, place)
            attended = block.attend(rows, *block.offered(rows, count), bias, own)
            rows = block.read(block.added(rows, attended, own), memory, number, seed_for(own, 3))
            rows = block.feed_forward(rows, own)
        return self._logits(rows, words)

    def empty_cache(self, count: Tensor, length: int) -> Cache:
        width, heads = self._architecture.hidden_size, self._architecture.num_attention_heads
        zeros = tf.zeros((count, heads, length, width // heads), self.compute_dtype)
        return [(zeros, zeros) for _ in self._applied]

    def step(
        self, ids: Tensor, place: Tensor, cache: Cache, words: Any, memory: Memory
    ) -> tuple[Tensor, Cache]:
        """Does the same for one piece of each sequence. An example may have several in a row."""
        count, places = tf.shape(ids)[0], tf.range(cache[0][0].shape[2])
        rows = self._embed(words(ids) + self.positions(place[None]), None)
        bias, here = tf.cast(places > place, tf.float32) * UNSEEN, tf.equal(places, place)[:, None]
        grown = []
        for number, (keys, values) in zip(self._applied, cache, strict=True):
            block = self.blocks[number]
            key, value = block.offered(rows, count)
            grown.append((tf.where(here, key, keys), tf.where(here, value, values)))
            attended = block.attend(rows, *grown[-1], bias, None)
            rows = block.read(block.added(rows, attended, None), memory, number, None)
            rows = block.feed_forward(rows, None)
        return self._logits(rows, words), grown

    def _embed(self, vectors: Tensor, seed: Tensor | None) -> Tensor:
        rows = self.norm(tf.reshape(vectors, (-1, self._architecture.embedding_size)))
        rows = dropout(rows, self._architecture.hidden_dropout_prob, seed)
        return rows if self.projection is None else self.projection(rows)

    def _logits(self, rows: Tensor, words: Any) -> Tensor:
        rows = rows if self.narrowing is None else self.narrowing(rows)
        table = tf.cast(tf.convert_to_tensor(words.embeddings), rows.dtype)
        return tf.cast(product(rows, tf.transpose(table)), tf.float32)
