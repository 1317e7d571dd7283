"""Beam search in fixed shapes, so that XLA can compile it. One beam is greedy search."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shardmill.training.model.attention import UNSEEN
from shardmill.training.model.layers import Tensor

Step = Callable[[Tensor, Tensor, Any], tuple[Tensor, Any]]
"""From each beam's last piece, its place and a cache, to the next logits and cache."""


@dataclasses.dataclass(frozen=True)
class BeamSearch:
    """Beams are ranked by their log probability over ((5 + length) / 6) ** `length_penalty`."""

    beams: int
    length_penalty: float

    def run(self, step: Step, cache: Any, starts: Tensor, ends: Tensor, most: int) -> Tensor:
        """Returns each example's best pieces, up to its end piece and then 0: [examples, most].

        The tensors in `cache` have a row for each beam of each example.
        """
        count, beams = tf.shape(starts)[0], self.beams

        def advance(
            place: Tensor, last: Tensor, ids: Tensor, sums: Tensor, lengths: Tensor, cache: Any
        ) -> tuple[Any, ...]:
            logits, cache = step(tf.reshape(last, (-1,)), place, cache)
            width = min(beams, logits.shape[1])
            top, pieces = tf.math.top_k(logits, width)
            gains = top - tf.reduce_logsumexp(logits, axis=1, keepdims=True)
            # A beam that has ended has one way to go on, which is free and adds no length.
            ended = lengths < place
            ended = (ended | (tf.equal(last, ends[:, None]) & (place > 0)))[:, :, None]
            gains = tf.where(ended, _only_first(width), tf.reshape(gains, (count, beams, width)))
            pieces = tf.where(ended, 0, tf.reshape(pieces, (count, beams, width)))
            totals = sums[:, :, None] + gains
            lengths = lengths + tf.cast(~ended[:, :, 0], tf.int32)
            penalties = ((5 + tf.cast(lengths, tf.float32)) / 6) ** self.length_penalty
            ranks = tf.reshape(totals / penalties[:, :, None], (count, beams * width))
            chosen = tf.math.top_k(ranks, beams).indices
            last, sums = (
                tf.gather(tf.reshape(own, (count, beams * width)), chosen, batch_dims=1)
                for own in (pieces, totals)
            )
            ids, lengths = (tf.gather(own, chosen // width, batch_dims=1) for own in (ids, lengths))
            ids = tf.where(tf.equal(tf.range(most), place), last[:, :, None], ids)
            rows = tf.reshape(tf.range(count)[:, None] * beams + chosen // width, (-1,))
            cache = tf.nest.map_structure(lambda own: tf.gather(own, rows), cache)
            return place + 1, last, ids, sums, lengths, cache

        state = (
            tf.constant(0),
            tf.tile(starts[:, None], (1, beams)),
            tf.zeros((count, beams, most), tf.int32),
            tf.tile(_only_first(beams)[None], (count, 1)),
            tf.zeros((count, beams), tf.int32),
            cache,
        )
        shapes = tf.nest.map_structure(_any_rows, state)
        _, _, ids, *_ = tf.while_loop(lambda place, *_: place < most, advance, state, shapes)
        return ids[:, 0]


def _only_first(count: int) -> Tensor:
    return tf.constant([0.0] + [UNSEEN] * (count - 1))


def _any_rows(tensor: Tensor) -> Any:
    return tf.TensorShape([None, *tensor.shape[1:]]) if tensor.shape.rank else tensor.shape
