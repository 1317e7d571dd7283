"""Attention with our own dropout in fused GPU kernels, by the method of FlashAttention-2.

cuDNN's dropout draws from a generator of its own, so the masks would change with the number of
devices. These kernels compute the mask of `models.dropout` from the same keys. They never store
the scores: the forward pass keeps each row's log-sum-exp, and the backward pass recomputes them.
They skip the tiles that hold only other examples' tokens.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

Array = Any

_MASK_VALUE = -1e9
_LOG2_E = math.log2(math.e)  # The kernels work in base 2, for which the GPU has an instruction.


@dataclasses.dataclass(frozen=True)
class Tiling:
    """A program owns `outer` tokens and walks over the others, `inner` at a time."""

    outer: int = 64
    inner: int = 64
    warps: int = 4
    stages: int = 3


@dataclasses.dataclass(frozen=True)
class FlashAttention:
    """A weight is kept if its row's key times its column's key is at least `threshold`."""

    threshold: int
    keep_rate: float
    forward: Tiling = Tiling()
    backward: Tiling = Tiling()
    interpret: bool = False

    def __call__(
        self, q: Array, k: Array, v: Array, ids: Array, rows: Array, columns: Array
    ) -> Array:
        """Takes q, k and v as [examples, length, heads, width].

        Tokens attend to those with the same `ids`. The keys are [examples, heads, length] for the
        `rows`, and [length] for the `columns`.
        """
        together, places = ids[:, :, None] == ids[:, None, :], jnp.arange(ids.shape[1])
        firsts = jnp.where(together, places, len(places)).min(axis=2)
        lasts = jnp.where(together, places, 0).max(axis=2)
        return _attend(self, q, k, v, (firsts, lasts, rows, columns))

    def launch(self, kernel: Any, tiling: Tiling, inputs: list[Array], outputs: list[Array]) -> Any:
        """Runs a program for each example, head and tile. It sees the head's whole sequence."""
        count, length, heads, width = inputs[0].shape
        specs = {
            4: pl.BlockSpec((None, length, None, width), lambda _, head, n: (n, 0, head, 0)),
            3: pl.BlockSpec((None, None, length), lambda _, head, n: (n, head, 0)),
            2: pl.BlockSpec((None, length), lambda _, head, n: (n, 0)),
            1: pl.BlockSpec((length,), lambda *_: (0,)),
        }
        return pl.pallas_call(
            functools.partial(kernel, self, tiling),
            [jax.ShapeDtypeStruct(one.shape, one.dtype) for one in outputs],
            grid=(length // tiling.outer, heads, count),
            in_specs=[specs[one.ndim] for one in inputs],
            out_specs=[specs[one.ndim] for one in outputs],
            compiler_params=triton.CompilerParams(num_warps=tiling.warps, num_stages=tiling.stages),
            interpret=self.interpret,
            name=kernel.__name__.strip("_"),
        )(*inputs)


def _dot(left: Array, right: Array) -> Array:
    return jnp.dot(left.astype(right.dtype), right, preferred_element_type=jnp.float32)


def _scores(left: Array, right: Array, left_ids: Array, right_ids: Array) -> Array:
    together = left_ids[:, None] == right_ids[None, :]
    return jnp.where(together, _dot(left, right.T) * (_LOG2_E * _scale(left)), _MASK_VALUE)


def _scale(vectors: Array) -> float:
    return float(vectors.shape[1] ** -0.5)


def _kept(attention: FlashAttention, left_keys: Array, right_keys: Array) -> Array:
    return left_keys[:, None] * right_keys[None, :] >= jnp.uint32(attention.threshold)


def _walk(tiling: Tiling, firsts: Array, lasts: Array, step: Any, start: Any) -> Any:
    """Applies `step` to each tile that has a token of the same example as one of the own tile's."""
    return jax.lax.fori_loop(
        jax.lax.div(firsts.min(), tiling.inner),
        jax.lax.div(lasts.max(), tiling.inner) + 1,
        lambda n, held: step(pl.ds(n * tiling.inner, tiling.inner), held),
        start,
    )


def _own_tile(tiling: Tiling) -> Any:
    return pl.ds(pl.program_id(0) * tiling.outer, tiling.outer)


def _flash_forward(attention: FlashAttention, tiling: Tiling, *refs: Any) -> None:
    """In the kernels, an example's id is the place of its first token."""
    q, k, v, ids, lasts, rows, columns, output, log_sums = refs
    own = _own_tile(tiling)
    queries, own_ids, own_keys = q[own, :], ids[own], rows[own]

    def step(tile: Any, held: Any) -> Any:
        total, highest, sums = held
        scores = _scores(queries, k[tile, :], own_ids, ids[tile])
        higher = jnp.maximum(highest, scores.max(axis=1))
        shrink, weights = jnp.exp2(highest - higher), jnp.exp2(scores - higher[:, None])
        kept = jnp.where(_kept(attention, own_keys, columns[tile]), weights, 0.0)
        total = total * shrink[:, None] + _dot(kept, v[tile, :])
        return total, higher, sums * shrink + weights.sum(axis=1)

    zeros = jnp.zeros(tiling.outer, jnp.float32)
    start = (jnp.zeros(queries.shape, jnp.float32), zeros + _MASK_VALUE, zeros)
    total, highest, sums = _walk(tiling, own_ids, lasts[own], step, start)
    output[own, :] = (total / (sums * attention.keep_rate)[:, None]).astype(output.dtype)
    log_sums[own] = highest + jnp.log2(sums)


def _flash_query_gradient(attention: FlashAttention, tiling: Tiling, *refs: Any) -> None:
    q, k, v, ids, lasts, rows, columns, log_sums, d_output, output, d_q, deltas = refs
    own = _own_tile(tiling)
    queries, own_ids, own_keys, own_sums = q[own, :], ids[own], rows[own], log_sums[own]
    above = d_output[own, :]
    deltas[own] = delta = (above.astype(jnp.float32) * output[own, :].astype(jnp.float32)).sum(1)

    def step(tile: Any, total: Array) -> Array:
        keys = k[tile, :]
        weights = jnp.exp2(_scores(queries, keys, own_ids, ids[tile]) - own_sums[:, None])
        d_kept = _dot(above, v[tile, :].T) * (1 / attention.keep_rate)
        d_weights = jnp.where(_kept(attention, own_keys, columns[tile]), d_kept, 0.0)
        return total + _dot(weights * (d_weights - delta[:, None]), keys)

    total = _walk(tiling, own_ids, lasts[own], step, jnp.zeros(queries.shape, jnp.float32))
    d_q[own, :] = (total * _scale(queries)).astype(d_q.dtype)


def _flash_key_gradient(attention: FlashAttention, tiling: Tiling, *refs: Any) -> None:
    """Here the keys are the rows of each tile, so that no tile of scores is transposed."""
    q, k, v, ids, lasts, rows, columns, log_sums, d_output, deltas, d_k, d_v = refs
    own = _own_tile(tiling)
    keys, values, own_ids, own_keys = k[own, :], v[own, :], ids[own], columns[own]

    def step(tile: Any, held: Any) -> Any:
        queries, above = q[tile, :], d_output[tile, :]
        weights = jnp.exp2(_scores(keys, queries, own_ids, ids[tile]) - log_sums[tile][None, :])
        scale = jnp.where(_kept(attention, own_keys, rows[tile]), 1 / attention.keep_rate, 0.0)
        d_scores = weights * (_dot(values, above.T) * scale - deltas[tile][None, :])
        return held[0] + _dot(d_scores, queries), held[1] + _dot(weights * scale, above)

    zeros = jnp.zeros(keys.shape, jnp.float32)
    of_keys, of_values = _walk(tiling, own_ids, lasts[own], step, (zeros, zeros))
    d_k[own, :] = (of_keys * _scale(keys)).astype(d_k.dtype)
    d_v[own, :] = of_values.astype(d_v.dtype)


def _forward(attention: FlashAttention, q: Array, k: Array, v: Array, masks: Any) -> Any:
    by_row = jax.ShapeDtypeStruct(masks[2].shape, jnp.float32)
    inputs = [q, k, v, *masks]
    output, log_sums = attention.launch(_flash_forward, attention.forward, inputs, [q, by_row])
    return output, (inputs, output, log_sums)


def _backward(attention: FlashAttention, saved: Any, d_output: Array) -> Any:
    (inputs, output, log_sums), tiling = saved, attention.backward
    (q, k, v, *_), known = inputs, [*inputs, log_sums, d_output]
    d_q, deltas = attention.launch(_flash_query_gradient, tiling, [*known, output], [q, log_sums])
    d_k, d_v = attention.launch(_flash_key_gradient, tiling, [*known, deltas], [k, v])
    return d_q, d_k, d_v, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(attention: FlashAttention, q: Array, k: Array, v: Array, masks: Any) -> Array:
    return _forward(attention, q, k, v, masks)[0]


_attend.defvjp(_forward, _backward)
