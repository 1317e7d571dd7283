"""Matrix products, which are most of a model's work.

On a CPU, XLA multiplies about twice as fast as TensorFlow's own kernel, but only matrices that are
not transposed. So each product is compiled alone, and the gradient's transposes stay outside it.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

_MATRIX = tf.TensorSpec((None, None), tf.float32)
_plainly = contextvars.ContextVar("plainly", default=False)


@contextlib.contextmanager
def without_xla() -> Iterator[None]:
    """What is traced meanwhile has no XLA, which would compile anew for each shape of request."""
    before = _plainly.set(True)
    try:
        yield
    finally:
        _plainly.reset(before)


def matmul(left: Any, right: Any) -> Any:
    if _plainly.get() or left.dtype != tf.float32 or tf.config.list_physical_devices("GPU"):
        return tf.matmul(left, right)
    return _with_gradient(left, right)


@tf.function(input_signature=(_MATRIX, _MATRIX), jit_compile=True, autograph=False)
def _compiled(left: Any, right: Any) -> Any:
    return tf.matmul(left, right)


def _plain(left: Any, right: Any) -> Any:
    result = _compiled(tf.stop_gradient(left), tf.stop_gradient(right))
    result.set_shape((left.shape[0], right.shape[1]))
    return result


@tf.custom_gradient
def _with_gradient(left: Any, right: Any) -> Any:
    def gradient(above: Any) -> Any:
        return _plain(above, tf.transpose(right)), _plain(tf.transpose(left), above)

    return _plain(left, right), gradient
