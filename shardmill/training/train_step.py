"""One update, written once for every engine.

It adds up gradients over micro-batches and devices, normalizes them by the whole batch's weights,
clips them, and applies them. So no layout changes the update, or leaves a trace in the state.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from shardmill.config.training import TrainerConfig
from shardmill.models.kernels import Tensor, kernels
from shardmill.models.layers import as_float
from shardmill.training import optimizers
from shardmill.training.gradient_cache import cached_loss_sums, with_cached_gradients
from shardmill.training.optimizers import OPTIMIZERS, Optimizer, Slots, global_norm, next_loss_scale
from shardmill.training.replica import DROPOUT_SEED, Replica, micro_batches
from shardmill.training.task_model import ContrastiveObjective, Features, Objective

LOSS_SCALE, _COUNTERS = "loss_scale", ("updates", "calm_updates")

State = Mapping[str, Tensor]


class TrainStep:
    """Make it inside the engine's scope. It changes only the `trainable` weights."""

    def __init__(
        self, objective: Objective, trainable: Mapping[str, Any], config: TrainerConfig
    ) -> None:
        self._objective, self._trainable, self._config = objective, dict(trainable), config
        self._optimizer = OPTIMIZERS[config.optimizer](
            config.weight_decay, config.adam_epsilon, config.adam_beta2
        )
        self._scales_loss = config.precision == "mixed_float16"
        self._losses: list[str] = []
        self.weights = {f"model/{name}": weight for name, weight in objective.weights().items()}
        self.fixed_weights = objective.fixed_weights()
        self.state = {
            **self.weights,
            **{
                f"{kind}/{n}": _variable(w.shape)
                for kind in Slots._fields[1:]
                for n, w in trainable.items()
            },
            **{name: _variable(()) for name in _COUNTERS},
            LOSS_SCALE: _variable((), optimizers.FIRST_LOSS_SCALE),
        }
        """Every variable, under its name in a checkpoint."""

    @property
    def report_names(self) -> list[str]:
        """The meaning of each value in a report. It is known once the step has been traced."""
        return [*self._losses, "loss", "gradient_norm", *[LOSS_SCALE] * self._scales_loss]

    def stored(self, values: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """A checkpoint has the counters as integers. On the devices they are floats."""
        return {n: one.astype(np.int64) if n in _COUNTERS else one for n, one in values.items()}

    def gradients(
        self, replica: Replica, share: Features, done: Tensor, scale: Tensor
    ) -> list[Tensor]:
        """Takes one device's share of the batch after `done` updates.

        Returns the whole batch's losses with their total, and then its scaled gradients.
        """
        counts = self._objective.loss_weights(share)
        self._losses = list(counts)
        (total,) = replica.all_sum([ops.stack(list(map(as_float, counts.values())))])
        factors = as_float(total > 0) / ops.maximum(total, 1e-30)
        coefficients = ops.stack(
            [as_float(self._objective.loss_coefficient(n, done)) for n in counts]
        )
        scaled = factors * coefficients * (scale if self._scales_loss else 1.0)
        sums, *gradients = replica.all_sum(self._accumulate(replica, share, scaled))
        losses = sums * factors
        return [ops.append(losses, ops.sum(losses * coefficients)), *gradients]

    def apply(self, state: State, summed: Sequence[Tensor], rate: Tensor) -> tuple[State, Tensor]:
        """Returns the part of the state that changes, and a report.

        An update whose loss or gradient is not finite changes no weight.
        """
        (losses, *gradients), limit = summed, self._config.max_grad_norm
        scale = state[LOSS_SCALE] if self._scales_loss else 1.0
        norm = global_norm(gradients) / scale
        factor = (ops.minimum(1.0, limit / norm) if limit else 1.0) / scale
        finite, count = ops.isfinite(norm + losses[-1]), state["updates"] + 1
        changed = {"updates": ops.where(finite, count, state["updates"])}
        updated = kernels().traced_once(_updated, self._optimizer)
        for name, gradient in zip(self._trainable, gradients, strict=True):
            keys = [f"{kind}/{name}" for kind in ("model", *Slots._fields[1:])]
            after = updated(gradient, factor, rate, count, finite, *(state[key] for key in keys))
            changed |= dict(zip(keys, after, strict=True))
        if self._scales_loss:
            scaling = next_loss_scale(scale, state["calm_updates"], ops.isfinite(norm))
            changed[LOSS_SCALE], changed["calm_updates"] = scaling
        return changed, ops.concatenate([losses, ops.stack([norm, *[scale] * self._scales_loss])])

    def _accumulate(self, replica: Replica, share: Features, factors: Tensor) -> list[Tensor]:
        """Returns the sums of the losses, and then of each gradient, over a device's share."""
        count, trainable = self._config.gradient_accumulation_steps, list(self._trainable.values())
        objective, loss_sums = self._objective, self._objective.loss_sums
        if isinstance(objective, ContrastiveObjective) and count * replica.count > 1:
            share = with_cached_gradients(objective, replica, share, count)
            loss_sums = functools.partial(cached_loss_sums, objective)

        def of_part(part: Features) -> list[Tensor]:
            def loss() -> tuple[Tensor, Tensor]:
                by_name = loss_sums(part, part[DROPOUT_SEED])
                sums = ops.stack([by_name[name] for name in self._losses])
                return ops.sum(sums * factors), sums

            return replica.gradients(loss, trainable)

        if count == 1:
            return of_part(share)
        part_of = micro_batches(share, count)

        def add_part(number: Tensor, sums: list[Tensor]) -> list[Tensor]:
            return list(map(operator.add, sums, of_part(part_of(number))))

        return replica.repeat(
            count, add_part, [ops.zeros(like.shape) for like in (factors, *trainable)]
        )


def _updated(
    optimizer: Optimizer,
    gradient: Tensor,
    factor: Tensor,
    rate: Tensor,
    count: Tensor,
    finite: Tensor,
    *before: Tensor,
) -> list[Tensor]:
    """Returns a weight and its moments after an update, or as they were if it is not `finite`."""
    after = optimizer.update(Slots(*before), gradient * factor, rate, count)
    return [ops.where(finite, new, old) for new, old in zip(after, before, strict=True)]


def _variable(shape: Sequence[int], value: float = 0.0) -> Any:
    """Every device makes the same change to its own copy, so there is nothing to aggregate."""
    return keras.Variable(np.full(shape, value, np.float32), trainable=False, aggregation="none")
