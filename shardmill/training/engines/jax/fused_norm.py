"""Dropout, the residual sum and the layer norm in one GPU kernel, and their gradients in another.

XLA makes about seven passes over memory for these, because it does not fuse sums over rows with
sums over columns.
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

_WIDEST_CHUNK = 256  # Triton's arrays have sizes that are powers of two, so a row is cut in chunks.


@dataclasses.dataclass(frozen=True)
class FusedNorm:
    """A value is kept if its row's key times its column's key is at least `threshold`.

    A program handles `turns` tiles in a row, each of `tile_rows` rows.
    """

    threshold: int
    keep_rate: float
    epsilon: float
    tile_rows: int = 4
    turns: int = 8
    interpret: bool = False

    def __call__(
        self, residual: Array, update: Array, gamma: Array, beta: Array, keys: tuple[Array, Array]
    ) -> Array:
        """Returns the norm of `residual + dropout(update)`. Both are [tokens, width]."""
        return _normalize(self, residual, update, gamma, beta, keys)

    def launch(self, kernel: Any, turns: int, inputs: list[Array], outputs: list[Any]) -> Any:
        """Each program gets its share of every matrix's rows, and the whole of every vector."""
        programs = len(inputs[0]) // (self.tile_rows * turns)

        def spec_of(shape: tuple[int, ...]) -> Any:
            if len(shape) == 1:
                return pl.BlockSpec(shape, lambda _: (0,))
            return pl.BlockSpec((shape[0] // programs, shape[1]), lambda n: (n, 0))

        return pl.pallas_call(
            functools.partial(kernel, self),
            [jax.ShapeDtypeStruct(one.shape, one.dtype) for one in outputs],
            grid=(programs,),
            in_specs=[spec_of(one.shape) for one in inputs],
            out_specs=[spec_of(one.shape) for one in outputs],
            compiler_params=triton.CompilerParams(num_warps=self.tile_rows, num_stages=1),
            interpret=self.interpret,
            name=kernel.__name__.strip("_"),
        )(*inputs)


def _chunks(width: int) -> list[Any]:
    size = math.gcd(width, _WIDEST_CHUNK)
    return [pl.ds(start, size) for start in range(0, width, size)]


def _row_means(parts: list[Array]) -> Array:
    total = functools.reduce(jnp.add, parts)
    return total.sum(axis=1)[:, None] / (len(parts) * total.shape[1])


def _standardized(norm: FusedNorm, parts: list[Array]) -> tuple[list[Array], Array]:
    """Returns the chunks with a mean of 0 and a variance of 1, and each row's factor for that."""
    parts = [part.astype(jnp.float32) for part in parts]
    mean = _row_means(parts)
    centered = [part - mean for part in parts]
    factor = jax.lax.rsqrt(_row_means([part * part for part in centered]) + norm.epsilon)
    return [part * factor for part in centered], factor


def _dropped(norm: FusedNorm, values: Array, row_keys: Array, column_keys: Array) -> Array:
    kept = row_keys * column_keys[None, :] >= jnp.uint32(norm.threshold)
    return jnp.where(kept, values.astype(jnp.float32) * (1 / norm.keep_rate), 0.0)


def _norm_forward(norm: FusedNorm, *refs: Any) -> None:
    residual, update, gamma, beta, rows, columns, output, sums = refs
    chunks, row_keys = _chunks(residual.shape[1]), rows[...]
    parts = [
        (residual[:, c] + _dropped(norm, update[:, c], row_keys, columns[c])).astype(sums.dtype)
        for c in chunks
    ]
    for c, part, standard in zip(chunks, parts, _standardized(norm, parts)[0], strict=True):
        sums[:, c] = part
        output[:, c] = (standard * gamma[c][None, :] + beta[c][None, :]).astype(output.dtype)


def _norm_backward(norm: FusedNorm, *refs: Any) -> None:
    d_output, sums, gamma, rows, columns, d_residual, d_update, d_gamma, d_beta = refs
    chunks = _chunks(sums.shape[1])

    def turn(number: Array, totals: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
        tile = pl.ds(number * norm.tile_rows, norm.tile_rows)
        above = [d_output[tile, c].astype(jnp.float32) for c in chunks]
        standard, factor = _standardized(norm, [sums[tile, c] for c in chunks])
        scaled = [part * gamma[c][None, :] for part, c in zip(above, chunks, strict=True)]
        mean, along = _row_means(scaled), _row_means(list(map(jnp.multiply, scaled, standard)))
        for c, own, unit in zip(chunks, scaled, standard, strict=True):
            below = (own - mean - unit * along) * factor
            d_residual[tile, c] = below.astype(sums.dtype)
            d_update[tile, c] = _dropped(norm, below, rows[tile, :], columns[c]).astype(sums.dtype)
        each = zip(totals, above, standard, strict=True)
        return [(gammas + own * unit, betas + own) for (gammas, betas), own, unit in each]

    zeros = jnp.zeros((norm.tile_rows, chunks[0].size), jnp.float32)
    totals = jax.lax.fori_loop(0, norm.turns, turn, [(zeros, zeros)] * len(chunks))
    for c, (gammas, betas) in zip(chunks, totals, strict=True):
        d_gamma[0, c], d_beta[0, c] = gammas.sum(axis=0), betas.sum(axis=0)


def _forward(
    norm: FusedNorm, residual: Array, update: Array, gamma: Array, beta: Array, keys: Any
) -> Any:
    masks = [keys[0].reshape(-1, 1), keys[1]]
    inputs = [residual, update, gamma, beta, *masks]
    output, sums = norm.launch(_norm_forward, 1, inputs, [residual, residual])
    return output, [sums, gamma, *masks]


def _backward(norm: FusedNorm, saved: list[Array], d_output: Array) -> Any:
    tokens, width = d_output.shape
    by_program = jax.ShapeDtypeStruct((tokens // (norm.tile_rows * norm.turns), width), jnp.float32)
    d_residual, d_update, d_gamma, d_beta = norm.launch(
        _norm_backward, norm.turns, [d_output, *saved], [d_output, d_output, by_program, by_program]
    )
    return d_residual, d_update, d_gamma.sum(axis=0), d_beta.sum(axis=0), None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalize(norm: FusedNorm, *arguments: Any) -> Array:
    return _forward(norm, *arguments)[0]


_normalize.defvjp(_forward, _backward)
