"""Dropout's masks, and the GPU kernels that compute the same ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

from shardmill.models.dropout import dropout, fold_in, mask_keys, threshold_of
from shardmill.rng import keys_at
from shardmill.training.engines.jax.flash_attention import FlashAttention, Tiling
from shardmill.training.engines.jax.fused_norm import FusedNorm

SEEDS = tf.constant(keys_at(0, "dropout", np.arange(64)).astype(np.uint32))


def kept(shape, rate, seeds=SEEDS, place=0):
    return dropout(tf.ones((len(seeds), *shape)), rate, seeds, place).numpy() > 0


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_values_are_dropped_at_the_rate_and_independently(rate):
    assert np.mean(dropout(tf.ones((64, 128, 96)), rate, SEEDS)) == pytest.approx(1, abs=0.005)
    mask = kept((128, 96), rate)
    others = [np.roll(mask, 1, axis) for axis in range(3)] + [kept((128, 96), rate, place=1)]
    assert all(abs(np.corrcoef(mask.ravel(), other.ravel())[0, 1]) < 0.01 for other in others)
    by_chance = np.sqrt(rate * (1 - rate) / 96)
    assert mask.mean(axis=2).std() == pytest.approx(by_chance, rel=0.1)
    pairs = np.corrcoef(mask.reshape(-1, 96).T) - np.eye(96)
    assert np.abs(pairs).max() < 0.06


def test_a_mask_depends_on_neither_the_other_examples_nor_the_padding():
    whole = kept((4, 24, 24), 0.3)
    assert np.array_equal(kept((4, 16, 16), 0.3, SEEDS[5:9]), whole[5:9, :, :16, :16])
    as_rows = dropout(tf.ones((64 * 24, 8)), 0.3, SEEDS).numpy() > 0
    assert np.array_equal(as_rows.reshape(64, 24, 8), kept((24, 8), 0.3))


@pytest.mark.parametrize("ids", [[1] * 41 + [0] * 23, [0] * 5 + [1] * 38 + [2] * 17 + [3] * 4])
def test_the_fused_kernel_equals_plain_attention_with_that_dropout(ids):
    """Pallas interprets the kernel, so this needs no GPU."""
    rng, ids = np.random.default_rng(0), jnp.array([ids, ids[::-1]])
    q, k, v, above = jnp.asarray(rng.normal(size=(4, 2, 64, 2, 16)), jnp.float32)
    mask = dropout(tf.ones((2, 2, 64, 64)), 0.25, SEEDS[:2]).numpy()
    keys = [jnp.asarray(one.numpy()) for one in mask_keys(fold_in(SEEDS[:2], 0), (2, 64, 64))]
    tiling = Tiling(outer=32, inner=16)
    kernel = FlashAttention(threshold_of(0.25), 0.75, tiling, tiling, interpret=True)

    def plain(q, k, v):
        seen = ids[:, None, :, None] == ids[:, None, None, :]
        weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4, where=seen)
        return jnp.einsum("bhqk,bkhd->bqhd", weights * mask, v)

    @jax.jit
    def both():
        found = (jax.vjp(one, q, k, v) for one in (plain, lambda *qkv: kernel(*qkv, ids, *keys)))
        return [(output, *gradients(above)) for output, gradients in found]

    np.testing.assert_allclose(*both(), atol=2e-5)


def test_the_fused_norm_equals_the_plain_one_with_that_dropout():
    rng = np.random.default_rng(0)
    residual, update, above = jnp.asarray(rng.normal(size=(3, 64, 384)), jnp.float32)
    inputs = (residual, update, *jnp.asarray(rng.normal(size=(2, 384)), jnp.float32))
    mask = dropout(tf.ones((64, 384)), 0.25, SEEDS[:2]).numpy()
    keys = [jnp.asarray(one.numpy()) for one in mask_keys(fold_in(SEEDS[:2], 0), (32, 384))]
    kernel = FusedNorm(threshold_of(0.25), 0.75, 1e-5, interpret=True)

    def plain(residual, update, gamma, beta):
        return jax.nn.standardize(residual + update * mask, epsilon=1e-5) * gamma + beta

    @jax.jit
    def both():
        found = (jax.vjp(one, *inputs) for one in (plain, lambda *own: kernel(*own, keys)))
        return [(output, *gradients(above)) for output, gradients in found]

    for expected, found in zip(*both(), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5)
