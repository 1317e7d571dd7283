"""Beam search in fixed shapes, so that XLA can compile it. One beam is greedy search."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from shardmill.models.attention import MASK_VALUE
from shardmill.models.layers import Tensor

Step = Callable[[Tensor, Tensor, Any], tuple[Tensor, Any]]
"""From each beam's last piece, its place and a cache, to the next logits and cache."""


class _Beams(NamedTuple):
    """Each is [examples, beams, ...]. `best` may have ended, and been pushed out since."""

    place: Tensor
    last: Tensor
    ids: Tensor
    sums: Tensor
    lengths: Tensor
    ended: Tensor
    best: Tensor
    best_rank: Tensor
    cache: Any


@dataclasses.dataclass(frozen=True)
class BeamSearch:
    """Beams are ranked by their log probability over ((5 + length) / 6) ** `length_penalty`."""

    beams: int
    length_penalty: float

    def run(self, step: Step, cache: Any, starts: Tensor, ends: Tensor, most: int) -> Tensor:
        """Returns each example's best pieces, up to its end piece and then 0: [examples, most].

        The tensors in `cache` have a row for each beam of each example.
        """
        count = tf.shape(starts)[0]
        first = _Beams(
            place=tf.constant(0),
            last=tf.tile(starts[:, None], (1, self.beams)),
            ids=tf.zeros((count, self.beams, most), tf.int32),
            sums=tf.tile(_only_first(self.beams)[None], (count, 1)),
            lengths=tf.zeros((count, self.beams)),
            ended=tf.zeros((count, self.beams), tf.bool),
            best=tf.zeros((count, most), tf.int32),
            best_rank=tf.fill((count,), MASK_VALUE),
            cache=cache,
        )
        (final,) = tf.while_loop(
            lambda state: ~tf.reduce_all(state.ended),
            functools.partial(self._advance, step, ends, most),
            [first],
            [tf.nest.map_structure(_any_rows, first)],
        )
        return final.best

    def _advance(self, step: Step, ends: Tensor, most: int, now: _Beams) -> list[_Beams]:
        logits, cache = step(tf.reshape(now.last, (-1,)), now.place, now.cache)
        count, width = tf.shape(ends)[0], min(self.beams, logits.shape[1])
        top, pieces = tf.math.top_k(logits, width)
        gains = top - tf.reduce_logsumexp(logits, axis=1, keepdims=True)
        # A beam that has ended has one way to go on, which is free and adds no length.
        ended, ways = now.ended[:, :, None], (count, self.beams, width)
        totals = now.sums[:, :, None] + tf.where(ended, _only_first(width), tf.reshape(gains, ways))
        pieces = tf.where(ended, 0, tf.reshape(pieces, ways))
        lengths = now.lengths + tf.cast(~now.ended, tf.float32)
        penalties = ((5 + lengths[:, :, None]) / 6) ** self.length_penalty

        def flat(values: Tensor) -> Tensor:
            return tf.reshape(values, (count, self.beams * width))

        ranks, chosen = tf.math.top_k(flat(totals / penalties), self.beams)
        last, sums = (tf.gather(flat(own), chosen, batch_dims=1) for own in (pieces, totals))
        ids, lengths, ended = (
            tf.gather(own, chosen // width, batch_dims=1) for own in (now.ids, lengths, now.ended)
        )
        ids = tf.where(tf.equal(tf.range(most), now.place), last[:, :, None], ids)
        ended |= tf.equal(last, ends[:, None]) | (now.place + 1 >= most)
        rows = tf.reshape(tf.range(count)[:, None] * self.beams + chosen // width, (-1,))
        cache = tf.nest.map_structure(lambda own: tf.gather(own, rows), cache)

        ranks = tf.where(ended, ranks, MASK_VALUE)
        leader, rank = tf.gather(ids, tf.argmax(ranks, 1), batch_dims=1), tf.reduce_max(ranks, 1)
        best = tf.where((rank > now.best_rank)[:, None], leader, now.best)
        rank = tf.maximum(rank, now.best_rank)
        return [_Beams(now.place + 1, last, ids, sums, lengths, ended, best, rank, cache)]


def _only_first(count: int) -> Tensor:
    return tf.constant([0.0] + [MASK_VALUE] * (count - 1))


def _any_rows(tensor: Tensor) -> Any:
    return tf.TensorShape([None, *tensor.shape[1:]]) if tensor.shape.rank else tensor.shape
