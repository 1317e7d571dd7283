"""The compiled inner loop.

One update adds up gradients over micro-batches and replicas, normalizes them by the whole batch's
weights, clips them, and applies them. So no layout changes it, or leaves a trace in the state.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill.config.training import TrainerConfig
from shardmill.models.layers import Tensor, fold_in
from shardmill.rng import key_for
from shardmill.training.devices import Devices
from shardmill.training.optimizers import LossScale, Optimizer
from shardmill.training.task_model import Features, Objective, TaskModel

MOST_UPDATES_IN_A_CALL = 100


class TrainStep:
    """Make it inside the strategy's scope. The `objective` is the task's own, unless given."""

    def __init__(
        self,
        task: TaskModel,
        optimizer: Optimizer,
        devices: Devices,
        config: TrainerConfig,
        objective: Objective | None = None,
    ) -> None:
        self._objective = objective or task
        self._task, self._optimizer, self._devices, self._config = task, optimizer, devices, config
        self._scale = LossScale()
        self._scaling = config.precision == "mixed_float16"
        self._gradients = devices.compiled(self._micro_gradients)
        self._apply = devices.compiled(self._clip_and_apply)
        self._many = tf.function(self._updates, autograph=False)

    def state(self) -> dict[str, Any]:
        """Returns every variable, under its name in a checkpoint."""
        weights = {f"model/{name}": weight for name, weight in self._objective.weights().items()}
        return weights | self._optimizer.state() | self._scale.state()

    def is_finite(self) -> bool:
        return all(np.isfinite(weight.numpy()).all() for weight in self._optimizer.weights.values())

    def run(self, batches: Any, done: int, rates: Sequence[float]) -> list[dict[str, float]]:
        """Makes an update at each of `rates` in one call, and returns their losses and norms.

        An update whose loss or gradient is not finite changes no weight.
        """
        padded = np.zeros(MOST_UPDATES_IN_A_CALL, np.float32)
        padded[: len(rates)] = rates
        columns = self._many(
            batches, tf.constant(done), tf.constant(len(rates)), tf.constant(padded)
        )
        values = {name: column.numpy().tolist() for name, column in columns.items()}
        return [{name: values[name][n] for name in values} for n in range(len(rates))]

    def _updates(self, batches: Any, done: Tensor, count: Tensor, rates: Tensor) -> Features:
        strategy = self._devices.strategy
        names: list[str] = []

        def one(number: Tensor, rows: Any) -> tuple[Tensor, Any]:
            reports = strategy.run(self._update, (next(batches), done + number, rates[number]))
            report = strategy.experimental_local_results(reports)[0]
            names[:] = report
            return number + 1, rows.write(number, tf.stack(list(report.values())))

        start = (0, tf.TensorArray(tf.float32, count))
        _, rows = tf.while_loop(lambda number, _: number < count, one, start, parallel_iterations=1)
        return dict(zip(names, tf.unstack(rows.stack(), len(names), axis=1), strict=True))

    def _update(self, share: Features, step: Tensor, rate: Tensor) -> dict[str, Tensor]:
        replica = tf.distribute.get_replica_context()
        own_weights = self._objective.loss_weights(share)
        weights = tf.stack([tf.cast(weight, tf.float32) for weight in own_weights.values()])
        factors = tf.math.divide_no_nan(1.0, replica.all_reduce("SUM", weights))
        scale = tf.identity(self._scale.value) if self._scaling else tf.constant(1.0)
        key = key_for(self._config.random_seed, "dropout") % 2**31
        seed = fold_in(tf.stack([key, step]), replica.replica_id_in_sync_group)

        loss_coefficient = tf.stack(
            [self._objective.loss_coefficient(name, step) for name in own_weights]
        )
        own_sums = self._accumulate(share, factors * loss_coefficient * scale, seed)
        summed = replica.all_reduce("SUM", own_sums)
        losses, gradients = summed[0] * factors, summed[1:]
        loss = tf.reduce_sum(losses * loss_coefficient)
        norm = self._apply(gradients, loss, scale, rate)
        report = dict(zip(own_weights, tf.unstack(losses), strict=True))
        report |= {"loss": loss, "gradient_norm": norm}
        if self._scaling:
            self._scale.adjust(tf.math.is_finite(norm))
            report["loss_scale"] = scale
        return report

    def _accumulate(self, share: Features, factors: Tensor, seed: Tensor) -> list[Tensor]:
        """Returns the sums of the losses, and then of each gradient, over a replica's share."""
        count = self._config.gradient_accumulation_steps
        length = self._task.spec.max_seq_length
        bucket = self._devices.bucket(length) if self._config.length_buckets else None
        if count > 1 and bucket:  # Micro-batches of like lengths have less padding.
            order = tf.argsort(self._task.lengths(share), stable=True)
            share = {name: tf.gather(rows, order) for name, rows in share.items()}
        parts = {n: tf.reshape(rows, (count, -1, *rows.shape[1:])) for n, rows in share.items()}

        def of_part(number: Tensor) -> list[Tensor]:
            whole = {name: rows[number] for name, rows in parts.items()}
            part = self._task.trimmed_to_train(whole, bucket)
            return list(self._gradients(part, factors, fold_in(seed, number)))

        def add_part(number: Tensor, sums: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            return number + 1, list(map(tf.add, sums, of_part(number)))

        if count == 1:
            return of_part(0)
        zeros = [tf.zeros(like.shape) for like in (factors, *self._optimizer.weights.values())]
        _, sums = tf.while_loop(lambda n, _: n < count, add_part, (0, zeros), parallel_iterations=1)
        return list(sums)

    def _micro_gradients(self, part: Features, factors: Tensor, seed: Tensor) -> list[Tensor]:
        weights = list(self._optimizer.weights.values())
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            by_name = self._objective.loss_sums(part, seed)
            sums = tf.stack([by_name[name] for name in self._objective.loss_weights(part)])
            loss = tf.reduce_sum(sums * factors)
        gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
        # An embedding's gradient lists a row once for each use, which Adam would square one by one.
        dense = map(tf.convert_to_tensor, gradients)
        return [sums, *(tf.ensure_shape(g, w.shape) for g, w in zip(dense, weights, strict=True))]

    def _clip_and_apply(
        self, gradients: list[Tensor], loss: Tensor, scale: Tensor, rate: Tensor
    ) -> Tensor:
        """Returns the gradient's norm before clipping."""
        norm, limit = tf.linalg.global_norm(gradients) / scale, self._config.max_grad_norm
        factor = (tf.minimum(1.0, limit / norm) if limit else 1.0) / scale
        tf.cond(
            tf.math.is_finite(norm + loss),
            lambda: self._optimizer.apply([gradient * factor for gradient in gradients], rate),
            lambda: None,
        )
        return norm
