"""What the encoder and the heads are made of. Weights start at zero, or one, until loaded."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from shardmill.models.matmul import matmul

Tensor = Any


class Dense(keras.layers.Layer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.kernel = self.add_weight(shape=(inputs, outputs), initializer="zeros")
        self.bias = self.add_weight(shape=(outputs,), initializer="zeros")
        self.built = True

    def call(self, rows: Tensor) -> Tensor:
        return tf.nn.bias_add(matmul(rows, tf.convert_to_tensor(self.kernel)), self.bias)

    def of_tokens(self, hidden: Tensor) -> Tensor:
        """Does the same for [examples, length, inputs]."""
        (inputs, outputs), shape = self.kernel.shape, tf.shape(hidden)
        return tf.reshape(self(tf.reshape(hidden, (-1, inputs))), (shape[0], shape[1], outputs))


def embedding(rows: int, width: int) -> Any:
    return _built(keras.layers.Embedding(rows, width, embeddings_initializer="zeros"), None)


def layer_norm(width: int, epsilon: float) -> Any:
    return _built(keras.layers.LayerNormalization(epsilon=epsilon), width)


def _built(layer: Any, width: int | None) -> Any:
    layer.build((None, width))
    return layer


def activate(name: str, x: Tensor) -> Tensor:
    if name == "gelu_new":  # (1 + tanh(u)) / 2 is sigmoid(2u), in fewer passes over memory.
        scale = 2 * math.sqrt(2 / math.pi)
        return x * tf.sigmoid(x * (scale + scale * 0.044715 * tf.square(x)))
    return {"gelu": tf.nn.gelu, "relu": tf.nn.relu, "tanh": tf.tanh}[name](x)


def fold_in(seed: Tensor | None, place: int) -> Tensor | None:
    """Returns the seed of one of the parts that share `seed`. None stands for inference."""
    if seed is None:
        return None
    return tf.random.experimental.stateless_fold_in(seed, place, alg="philox")


def dropout(x: Tensor, rate: float, seed: Tensor | None, place: int = 0) -> Tensor:
    """Keras's own would draw the same on every replica, and differently after a restart."""
    if seed is None or not rate:
        return x
    kept = tf.random.stateless_uniform(tf.shape(x), fold_in(seed, place), alg="philox") >= rate
    return x * (tf.cast(kept, x.dtype) * (1 / (1 - rate)))


@contextlib.contextmanager
def dtype_policy(precision: str) -> Iterator[None]:
    """Sets the precision of the layers made meanwhile."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def named_weights(owner: object, prefix: str = "") -> dict[str, Any]:
    """Returns the variables under their keys in a checkpoint, such as `pooler.dense.bias`.

    A key is the path of attributes that leads to the variable. Stored keys never change, so a class
    lists under `stored_names` each attribute whose key is another word.
    """
    if type(owner).__module__.startswith("keras"):
        return {prefix + weight.name: weight.value for weight in owner.weights}  # type: ignore[attr-defined]
    found, stored_names = {}, getattr(owner, "stored_names", {})
    members = enumerate(owner) if isinstance(owner, list) else vars(owner).items()
    for name, member in members:
        if str(name).startswith("_"):
            continue
        key = f"{prefix}{stored_names.get(name, name)}"
        if isinstance(member, keras.Variable):
            found[key] = member.value
        elif isinstance(member, keras.layers.Layer | list):
            found |= named_weights(list(member) if isinstance(member, list) else member, f"{key}.")
    return found
