"""What the encoder and the heads are made of. Weights start at zero, or one, until loaded."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from shardmill.models.dropout import dropout, fold_in
from shardmill.models.kernels import Tensor, kernels


class Dense(keras.layers.Layer):
    def __init__(self, inputs: int, outputs: int, use_bias: bool = True) -> None:
        super().__init__()
        self.kernel = self.add_weight(shape=(inputs, outputs), initializer="zeros")
        self.bias = self.add_weight(shape=(outputs,), initializer="zeros") if use_bias else None
        self.built = True

    def call(self, rows: Tensor) -> Tensor:
        product = kernels().matmul(rows, ops.convert_to_tensor(self.kernel))
        return product if self.bias is None else product + ops.convert_to_tensor(self.bias)

    def of_tokens(self, hidden: Tensor) -> Tensor:
        """Does the same for [examples, length, inputs]."""
        (inputs, outputs), shape = self.kernel.shape, ops.shape(hidden)
        return ops.reshape(self(ops.reshape(hidden, (-1, inputs))), (shape[0], shape[1], outputs))


class Embedding(keras.layers.Layer):
    """Rounds the rows after taking them, so that the gradients of a row add up in float32."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.embeddings = self.add_weight(shape=(rows, width), initializer="zeros", autocast=False)
        self.built = True

    def call(self, ids: Tensor) -> Tensor:
        return ops.cast(ops.take(self.embeddings, ids, axis=0), self.compute_dtype)


def layer_norm(width: int, epsilon: float, use_bias: bool = True) -> Any:
    layer = keras.layers.LayerNormalization(epsilon=epsilon, center=use_bias)
    layer.build((None, width))
    return layer


def add_and_norm(
    norm: Any, residual: Tensor, update: Tensor, rate: float, seed: Tensor | None, place: int
) -> Tensor:
    """Ends a part of a block whose norms come last. `place` tells its dropout from the others'."""
    if seed is not None:
        fused = kernels().fused_norm(norm, residual, update, rate, fold_in(seed, place))
        if fused is not None:
            return fused
    return norm(residual + dropout(update, rate, seed, place))


def activate(name: str, x: Tensor) -> Tensor:
    if name == "gelu_new":  # (1 + tanh(u)) / 2 is sigmoid(2u), in fewer passes over memory.
        scale = 2 * math.sqrt(2 / math.pi)
        return x * ops.sigmoid(x * (scale + scale * 0.044715 * (x * x)))
    return {"gelu": kernels().gelu, "relu": ops.relu, "tanh": ops.tanh}[name](x)


def take_per_example(values: Tensor, indexes: Tensor) -> Tensor:
    """Takes [examples, places, ...] and [examples, chosen], and returns [examples, chosen, ...]."""
    count, places, *rest = ops.shape(values)
    offsets = ops.arange(count, dtype="int32")[:, None] * places
    return ops.take(ops.reshape(values, (-1, *rest)), indexes + offsets, axis=0)


def mean_over_tokens(hidden: Tensor, mask: Tensor) -> Tensor:
    weights = as_float(mask)[:, :, None]
    return ops.sum(as_float(hidden) * weights, 1) / ops.sum(weights, 1)


def as_float(values: Tensor) -> Tensor:
    return ops.cast(values, "float32")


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
    """Returns the Keras variables under their keys in a checkpoint, such as `pooler.dense.bias`.

    A key is the path of attributes that leads to the variable. Stored keys never change, so a class
    lists under `stored_names` each attribute whose key is another word.
    """
    if type(owner).__module__.startswith("keras"):
        return {prefix + weight.name: weight for weight in owner.weights}  # type: ignore[attr-defined]
    found, stored_names = {}, getattr(owner, "stored_names", {})
    members = enumerate(owner) if isinstance(owner, list) else vars(owner).items()
    for name, member in members:
        if str(name).startswith("_"):
            continue
        key = f"{prefix}{stored_names.get(name, name)}"
        if isinstance(member, keras.Variable):
            found[key] = member
        elif isinstance(member, keras.layers.Layer | list):
            found |= named_weights(list(member) if isinstance(member, list) else member, f"{key}.")
    return found
