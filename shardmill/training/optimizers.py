"""The update rules, as pure functions of a weight, its gradient and its two moments.

Keras's optimizers would clip each replica's gradient before the sum, and its LAMB is not ALBERT's.
"""

import abc
import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from keras import ops

from shardmill.config.training import ADAM_BETA2, ADAM_EPSILON
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float

BETA_1 = 0.9
FIRST_LOSS_SCALE, _UPDATES_BEFORE_DOUBLING = 2.0**15, 1000


class Slots(NamedTuple):
    weight: Tensor
    first: Tensor
    second: Tensor


@dataclasses.dataclass(frozen=True)
class Optimizer(abc.ABC):
    """Only matrices are decayed, and so never biases and norms."""

    weight_decay: float
    epsilon: float = ADAM_EPSILON
    beta_2: float = ADAM_BETA2

    def update(self, before: Slots, gradient: Tensor, rate: Tensor, count: Tensor) -> Slots:
        """Makes update number `count`, from 1."""
        first, second = self._moments(before, gradient)
        direction = first / (ops.sqrt(second) + self.epsilon)
        return Slots(self._moved(before.weight, direction, rate, count), first, second)

    def _moments(self, before: Slots, gradient: Tensor) -> tuple[Tensor, Tensor]:
        first = before.first + (gradient - before.first) * (1 - BETA_1)
        return first, before.second + (gradient * gradient - before.second) * (1 - self.beta_2)

    @abc.abstractmethod
    def _moved(self, weight: Tensor, direction: Tensor, rate: Tensor, count: Tensor) -> Tensor: ...


class AdamW(Optimizer):
    """Decoupled decay, then Adam with its bias correction in the rate, as TensorFlow has it."""

    def _moved(self, weight: Tensor, direction: Tensor, rate: Tensor, count: Tensor) -> Tensor:
        if len(weight.shape) > 1 and self.weight_decay:
            weight *= 1 - rate * self.weight_decay
        return weight - direction * (rate * ops.sqrt(1 - self.beta_2**count) / (1 - BETA_1**count))


class StableAdamW(Optimizer):
    """AdamW that lowers the rate for a weight whose gradient outgrows its second moment."""

    def update(self, before: Slots, gradient: Tensor, rate: Tensor, count: Tensor) -> Slots:
        first, second = self._moments(before, gradient)
        expected = second / (1 - self.beta_2**count)
        rms = ops.sqrt(ops.mean(gradient * gradient / ops.maximum(expected, self.epsilon**2)))
        direction = first / (1 - BETA_1**count) / (ops.sqrt(expected) + self.epsilon)
        moved = self._moved(before.weight, direction, rate / ops.maximum(rms, 1.0), count)
        return Slots(moved, first, second)

    def _moved(self, weight: Tensor, direction: Tensor, rate: Tensor, count: Tensor) -> Tensor:
        decay = self.weight_decay if len(weight.shape) > 1 else 0
        return weight - rate * (direction + decay * weight)


class Lamb(Optimizer):
    """ALBERT's LAMB: no bias correction, and the decay inside each matrix's trust ratio."""

    def _moved(self, weight: Tensor, direction: Tensor, rate: Tensor, count: Tensor) -> Tensor:
        if len(weight.shape) > 1:
            direction += self.weight_decay * weight
            size, step = global_norm([weight]), global_norm([direction])
            rate *= ops.where((size > 0) & (step > 0), size / step, 1.0)
        return weight - rate * direction


OPTIMIZERS: dict[str, type[Optimizer]] = {"adamw": AdamW, "stable_adamw": StableAdamW, "lamb": Lamb}


def global_norm(tensors: Iterable[Tensor]) -> Tensor:
    """TensorFlow would add separate scalars in an order that varies, so they are stacked."""
    return ops.sqrt(ops.sum(ops.stack([ops.sum(tensor * tensor) for tensor in tensors])))


def next_loss_scale(scale: Tensor, good_steps: Tensor, finite: Tensor) -> tuple[Tensor, Tensor]:
    """Halves float16's loss scale on an overflow, and doubles it after many steps without one."""
    good_steps = (good_steps + 1) * as_float(finite)
    due = good_steps >= _UPDATES_BEFORE_DOUBLING
    return scale * ops.where(finite, 1 + as_float(due), 0.5), good_steps * as_float(~due)
