"""Fused attention and norms on NVIDIA's GPUs, and JAX's way to recompute."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp

from shardmill.models.dropout import mask_keys, threshold_of
from shardmill.models.kernels import AttentionMask, Kernels, Tensor

_HEAD_WIDTHS, _NORM_WIDTHS = (16, 32, 64, 128), range(128, 1025, 128)
_HALF = (jnp.bfloat16, jnp.float16)


class JaxKernels(Kernels):
    """`fuses` says that the devices are GPUs with bfloat16 tensor cores."""

    def __init__(self, fuses: bool) -> None:
        self._fuses = fuses
        self.tile = 64 if fuses else 1
        """Attention with dropout is fused only for the multiples of this length."""

    def fused_attention(
        self, qkv: Sequence[Tensor], mask: AttentionMask, dropout_rate: float, seed: Tensor | None
    ) -> Tensor | None:
        (_, length, _, width), ids = qkv[0].shape, mask.example_ids
        is_half = qkv[0].dtype in _HALF
        if not (self._fuses and is_half and ids is not None and width in _HEAD_WIDTHS):
            return None
        if seed is None or not dropout_rate:
            return _cudnn_attention(qkv, ids, mask.is_packed) if length % 2 == 0 else None
        return attention_with_dropout(qkv, ids, dropout_rate, seed)

    def fused_norm(
        self, norm: Any, residual: Tensor, update: Tensor, dropout_rate: float, seed: Tensor
    ) -> Tensor | None:
        if not (self._fuses and update.dtype in _HALF and update.shape[1] in _NORM_WIDTHS):
            return None
        return norm_with_dropout(norm, residual, update, dropout_rate, seed)

    def recomputed(self, function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        return cast(Callable[[Tensor], Tensor], jax.checkpoint(function))


def _cudnn_attention(qkv: Sequence[Tensor], ids: Tensor, is_packed: bool) -> Tensor:
    if is_packed:
        seen = {"mask": ids[:, None, :, None] == ids[:, None, None, :]}
    else:
        seen = {"key_value_seq_lengths": ids.sum(axis=1, dtype=jnp.int32)}
    return jax.nn.dot_product_attention(*qkv, implementation="cudnn", **seen)


def attention_with_dropout(
    qkv: Sequence[Tensor], ids: Tensor, rate: float, seed: Tensor, interpret: bool = False
) -> Tensor | None:
    """Returns None for a length that the kernel's tiles do not divide."""
    from shardmill.training.engines.jax.flash_attention import FlashAttention  # Slow to import.

    attention = FlashAttention(threshold_of(rate), 1 - rate, interpret=interpret)
    (q, k, v), (_, length, heads, _) = qkv, qkv[0].shape
    if length % max(attention.forward.outer, attention.backward.outer):
        return None
    return attention(q, k, v, ids, *mask_keys(seed, (heads, length, length)))


def norm_with_dropout(
    norm: Any, residual: Tensor, update: Tensor, rate: float, seed: Tensor, interpret: bool = False
) -> Tensor | None:
    """Returns None for a number of tokens that the kernel's programs do not divide."""
    from shardmill.training.engines.jax.fused_norm import FusedNorm  # Slow to import.

    fused = FusedNorm(threshold_of(rate), 1 - rate, norm.epsilon, interpret=interpret)
    tokens, width = update.shape
    if tokens % (fused.tile_rows * fused.turns):
        return None
    keys = mask_keys(seed, (tokens // len(seed), width))
    return fused(residual, update, norm.gamma.value, norm.beta.value, keys)
