"""Beam search in fixed shapes, so that XLA can compile it. One beam is greedy search."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from shardmill.models.attention import MASK_VALUE
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float, take_per_example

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
    """Beams are ranked by their log probability over ((5 + length) / 6) ** `length_penalty`.

    The last two settings are those of `transformers`, and 0 turns either off.
    """

    beams: int
    length_penalty: float
    no_repeat_ngram_size: int = 0
    min_new_tokens: int = 0

    def run(self, step: Step, cache: Any, starts: Tensor, ends: Tensor, most: int) -> Tensor:
        """Returns each example's best pieces, up to its end piece and then 0: [examples, most].

        The tensors in `cache` have a row for each beam of each example.
        """
        count = ops.shape(starts)[0]
        first = _Beams(
            place=ops.zeros((), "int32"),
            last=ops.tile(starts[:, None], (1, self.beams)),
            ids=ops.zeros((count, self.beams, most), "int32"),
            sums=ops.tile(_only_first(self.beams)[None], (count, 1)),
            lengths=ops.zeros((count, self.beams)),
            ended=ops.zeros((count, self.beams), "bool"),
            best=ops.zeros((count, most), "int32"),
            best_rank=ops.zeros((count,)) + MASK_VALUE,
            cache=cache,
        )
        advance = functools.partial(self._advance, step, ends, most)
        (final,) = ops.while_loop(lambda now: ~ops.all(now.ended), advance, (first,))
        return final.best

    def _advance(self, step: Step, ends: Tensor, most: int, now: _Beams) -> tuple[_Beams]:
        logits, cache = step(ops.reshape(now.last, (-1,)), now.place, now.cache)
        spare = most * bool(self.no_repeat_ngram_size) + bool(self.min_new_tokens)
        count, width = ops.shape(ends)[0], min(self.beams + spare, logits.shape[1])
        top, pieces = ops.top_k(logits, width)
        gains = top - ops.logsumexp(logits, axis=1, keepdims=True)
        gains, pieces = (ops.reshape(one, (count, self.beams, width)) for one in (gains, pieces))
        if spare:
            gains = ops.where(self._banned(now, pieces, ends, most), MASK_VALUE / 2, gains)
        # A beam that has ended has one way to go on, which is free and adds no length.
        ended = now.ended[:, :, None]
        totals = now.sums[:, :, None] + ops.where(ended, _only_first(width), gains)
        pieces = ops.where(ended, 0, pieces)
        lengths = now.lengths + as_float(~now.ended)
        penalties = ((5 + lengths[:, :, None]) / 6) ** self.length_penalty

        def flat(values: Tensor) -> Tensor:
            return ops.reshape(values, (count, self.beams * width))

        ranks, chosen = ops.top_k(flat(totals / penalties), self.beams)
        last, sums = (take_per_example(flat(own), chosen) for own in (pieces, totals))
        ids, lengths, ended = (
            take_per_example(own, chosen // width) for own in (now.ids, lengths, now.ended)
        )
        ids = ops.where(ops.equal(ops.arange(most), now.place), last[:, :, None], ids)
        ended |= ops.equal(last, ends[:, None]) | (now.place + 1 >= most)
        rows = ops.reshape(ops.arange(count)[:, None] * self.beams + chosen // width, (-1,))
        cache = keras.tree.map_structure(lambda own: ops.take(own, rows, axis=0), cache)

        ranks = ops.where(ended, ranks, MASK_VALUE)
        leader, rank = (
            take_per_example(ids, ops.argmax(ranks, axis=1)[:, None])[:, 0],
            ops.max(ranks, 1),
        )
        best = ops.where((rank > now.best_rank)[:, None], leader, now.best)
        rank = ops.maximum(rank, now.best_rank)
        return (_Beams(now.place + 1, last, ids, sums, lengths, ended, best, rank, cache),)

    def _banned(self, now: _Beams, pieces: Tensor, ends: Tensor, most: int) -> Tensor:
        """Marks those `pieces` that would end a beam too early, or repeat one of its n-grams."""
        too_early = ops.equal(pieces, ends[:, None, None]) & (now.place < self.min_new_tokens)
        if not 0 < (size := self.no_repeat_ngram_size) < most:
            return too_early
        places = ops.arange(most, dtype="int32")
        completes = ((size - 1 <= places) & (places < now.place))[None, None]
        for back in range(1, size):
            latest = ops.take(now.ids, ops.maximum(now.place - back, 0)[None], axis=2)
            completes &= ops.equal(ops.roll(now.ids, back, axis=2), latest)
        repeats = ops.equal(pieces[:, :, :, None], now.ids[:, :, None]) & completes[:, :, None]
        return too_early | ops.any(repeats, axis=3)


def _only_first(count: int) -> Tensor:
    return ops.convert_to_tensor([0.0] + [MASK_VALUE] * (count - 1))
