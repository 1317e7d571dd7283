"""The update rules. Each replica applies the same summed gradient to its own copy.

Keras's optimizers would sum and clip in the wrong order under a strategy, and its LAMB is not
ALBERT's.
"""

import abc
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from shardmill.config.training import ADAM_EPSILON
from shardmill.models.layers import Tensor

BETA_1, BETA_2 = 0.9, 0.999
_FIRST_SCALE, _UPDATES_BEFORE_DOUBLING = 2.0**15, 1000


def _variable(value: Tensor) -> Any:
    return tf.Variable(value, trainable=False, aggregation=tf.VariableAggregation.NONE)


def _counter() -> Any:
    """An int32 variable would stay on the host, where XLA on a GPU cannot reach it."""
    return _variable(tf.constant(0, tf.int64))


class Optimizer(abc.ABC):
    """Adam's two moments for each of `weights`. Biases and norms are never decayed."""

    def __init__(
        self, weights: Mapping[str, Any], weight_decay: float, epsilon: float = ADAM_EPSILON
    ) -> None:
        self.weights, self._decay, self._epsilon = dict(weights), weight_decay, epsilon
        self._updates = _counter()
        self._first, self._second = (
            {name: _variable(tf.zeros(weight.shape)) for name, weight in weights.items()}
            for _ in range(2)
        )

    def state(self) -> dict[str, Any]:
        return {
            "updates": self._updates,
            **{f"first/{name}": moment for name, moment in self._first.items()},
            **{f"second/{name}": moment for name, moment in self._second.items()},
        }

    def apply(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        self._updates.assign_add(1)
        for name, gradient in zip(self.weights, gradients, strict=True):
            self._update(name, gradient, rate, is_matrix=len(gradient.shape) > 1)

    @abc.abstractmethod
    def _update(self, name: str, gradient: Tensor, rate: Tensor, is_matrix: bool) -> None: ...


class AdamW(Optimizer):
    """Decoupled decay, then Adam with its bias correction in the rate, as TensorFlow has it."""

    def _update(self, name: str, gradient: Tensor, rate: Tensor, is_matrix: bool) -> None:
        weight, updates = self.weights[name], tf.cast(self._updates, tf.float32)
        if is_matrix and self._decay:
            weight.assign(weight * (1 - rate * self._decay))
        tf.raw_ops.ResourceApplyAdam(
            var=weight.handle,
            m=self._first[name].handle,
            v=self._second[name].handle,
            beta1_power=BETA_1**updates,
            beta2_power=BETA_2**updates,
            lr=rate,
            beta1=BETA_1,
            beta2=BETA_2,
            epsilon=self._epsilon,
            grad=gradient,
        )


class Lamb(Optimizer):
    """ALBERT's LAMB: no bias correction, and the decay inside each matrix's trust ratio."""

    def _update(self, name: str, gradient: Tensor, rate: Tensor, is_matrix: bool) -> None:
        weight = self.weights[name]
        first = BETA_1 * self._first[name] + (1 - BETA_1) * gradient
        second = BETA_2 * self._second[name] + (1 - BETA_2) * tf.square(gradient)
        self._first[name].assign(first)
        self._second[name].assign(second)
        change = first / (tf.sqrt(second) + self._epsilon)
        if is_matrix:
            change += self._decay * weight
            size, step = tf.norm(weight), tf.norm(change)
            rate *= tf.where((size > 0) & (step > 0), size / step, 1.0)
        weight.assign_sub(rate * change)


OPTIMIZERS: dict[str, type[Optimizer]] = {"adamw": AdamW, "lamb": Lamb}


class LossScale:
    """Keeps float16's gradients from vanishing: halves on overflow, and doubles now and then."""

    def __init__(self) -> None:
        self.value, self._calm = _variable(_FIRST_SCALE), _counter()

    def state(self) -> dict[str, Any]:
        return {"loss_scale": self.value, "calm_updates": self._calm}

    def adjust(self, finite: Tensor) -> None:
        calm = (self._calm + 1) * tf.cast(finite, tf.int64)
        due = calm >= _UPDATES_BEFORE_DOUBLING
        self.value.assign(self.value * tf.where(finite, tf.where(due, 2.0, 1.0), 0.5))
        self._calm.assign(calm % _UPDATES_BEFORE_DOUBLING)
