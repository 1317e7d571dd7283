"""TensorFlow's faster kernels for a CPU, and its way to recompute.

On a CPU, XLA multiplies about twice as fast as TensorFlow's own kernel, but only matrices that are
not transposed. So each product is compiled alone, and the gradient's transposes stay outside it.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, cast

import tensorflow as tf
from tensorflow.python.framework import ops

from shardmill.models.kernels import Kernels, Tensor

_MATRIX = tf.TensorSpec((None, None), tf.float32)
_MIN_WEIGHTS = 1 << 12  # For a smaller matrix, compiling takes longer than it saves.
_TRACING = threading.RLock()


class TensorFlowKernels(Kernels):
    def __init__(self, on_cpu: bool) -> None:
        self._on_cpu = on_cpu

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        if self._on_cpu and left.dtype == tf.float32 and math.prod(right.shape) >= _MIN_WEIGHTS:
            return _with_gradient(left, right)
        return tf.matmul(left, right)

    def gelu(self, x: Tensor) -> Tensor:
        """TensorFlow's own uses erfc, which is slow on a CPU, and in bfloat16 not vectorized."""
        if not self._on_cpu:
            return super().gelu(x)
        wide = tf.cast(x, tf.float32)
        return tf.cast(wide * (0.5 * tf.math.erf(wide * math.sqrt(0.5)) + 0.5), x.dtype)

    def recomputed(self, function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        return cast(Callable[[Tensor], Tensor], tf.recompute_grad(lambda rows: function(rows)))

    def traced_once(self, function: Callable[..., Any], *constants: Hashable) -> Callable[..., Any]:
        """Tracing takes a millisecond for each operation, so one graph serves every shape."""

        def call(*arguments: Any) -> Any:
            tensors = list(map(tf.convert_to_tensor, arguments))
            specs = (tf.TensorSpec([None] * one.shape.rank, one.dtype) for one in tensors)
            results = _graph_of(function, constants, *specs)(*tensors)
            for result in tf.nest.flatten(results):
                result.set_shape(tensors[0].shape)
            return results

        return call


@contextlib.contextmanager
def forgetting_gradients() -> Iterator[None]:
    """Takes the custom gradients of a finished trace out of TensorFlow's global registry.

    Each would keep its whole graph alive for as long as the process runs.
    """
    with _TRACING:
        known = len(registry := ops._gradient_registry._registry)
        yield
        for name in list(registry)[known:]:
            if name.startswith("CustomGradient-"):
                del registry[name]


@functools.lru_cache(64)
def _graph_of(function: Callable[..., Any], constants: tuple[Hashable, ...], *specs: Any) -> Any:
    graph = tf.function(lambda *tensors: function(*constants, *tensors), autograph=False)
    return graph.get_concrete_function(*specs)


@tf.function(input_signature=(_MATRIX, _MATRIX), jit_compile=True, autograph=False)
def _compiled(left: Tensor, right: Tensor) -> Tensor:
    return tf.matmul(left, right)


def _plain(left: Tensor, right: Tensor) -> Tensor:
    result = _compiled(tf.stop_gradient(left), tf.stop_gradient(right))
    result.set_shape((left.shape[0], right.shape[1]))
    return result


@tf.custom_gradient
def _with_gradient(left: Tensor, right: Tensor) -> Any:
    def gradient(above: Tensor) -> Any:
        return _plain(above, tf.transpose(right)), _plain(tf.transpose(left), above)

    return _plain(left, right), gradient
