"""Runs a step on each replica of a distribution strategy."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, cast

import numpy as np
import tensorflow as tf
from keras import ops
from numpy.typing import NDArray

from shardmill.data.loader import ArrayBatch
from shardmill.data.order import bucket_width
from shardmill.models.kernels import Kernels, Tensor
from shardmill.training.engines.base import Engine, RunModel, RunUpdates, Update
from shardmill.training.engines.tensorflow.kernels import TensorFlowKernels, forgetting_gradients
from shardmill.training.task_model import Features
from shardmill.training.train_step import LOSS_SCALE, TrainStep

_PEER_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError)
# A tape adds three or more terms with AddN, whose order depends on the threads' timing.
_IN_PAIRS = tf.AggregationMethod.EXPERIMENTAL_TREE
_MIN_FUSED_WEIGHTS = 500_000  # From here on, XLA's one pass over each weight repays compiling it.


@dataclasses.dataclass(kw_only=True)
class TensorFlowEngine(Engine):
    title: ClassVar[str] = "TensorFlow"
    strategy: Any
    xla: bool

    def length_step(self, length: int) -> int:
        """A TPU gets one shape. Without XLA, one graph serves every length."""
        if self.kind == "TPU":
            return length
        return super().length_step(length) if self.xla else bucket_width(length)

    def describe(self) -> str:
        return super().describe() + ", under XLA" * self.xla

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return cast(contextlib.AbstractContextManager[Any], self.strategy.scope())

    def put(self, batch: ArrayBatch) -> Any:
        """The step copies each replica's rows to its device."""
        with tf.device("CPU:0"):
            return {name: tf.constant(rows) for name, rows in batch.items()}

    def fetch(self, variables: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}

    def compile_updates(self, step: TrainStep, trimmed: Collection[str]) -> RunUpdates:
        replica, local = _Replica(self._under_xla, self.replicas), self.replicas // self.workers

        def apply(summed: list[Tensor], rate: Tensor) -> Tensor:
            state = {name: tf.convert_to_tensor(one.value) for name, one in step.state.items()}
            changed, report = step.apply(state, summed, rate)
            for name, value in changed.items():
                step.state[name].value.assign(value)
            return report

        is_large = sum(math.prod(one.shape) for one in step.weights.values()) >= _MIN_FUSED_WEIGHTS
        fused_apply = self._under_xla(apply, always=is_large)

        def update(batch: Features, done: Tensor, rate: Tensor) -> Tensor:
            with self._kernels.activate():
                scale = tf.convert_to_tensor(step.state[LOSS_SCALE].value)
                return fused_apply(step.gradients(replica, _share(batch, local), done, scale), rate)

        def on_replicas(*arguments: Any) -> Tensor:
            return self.strategy.experimental_local_results(self.strategy.run(update, arguments))[0]

        traced = self._traced(on_replicas, trimmed, any_rows=False)

        def run(updates: Iterable[Update]) -> NDArray[Any]:
            scalars = (
                (batch, tf.constant(done), tf.constant(float(rate)))
                for batch, done, rate in updates
            )
            with _without_arithmetic_optimizer():
                return np.stack([traced(*one) for one in scalars])

        return run

    def compile_model(
        self,
        compute: Callable[[Features], Features],
        weights: Sequence[Any],
        trimmed: Collection[str],
    ) -> RunModel:
        compiled = self._under_xla(compute)

        def on_replica(batch: Features) -> Any:
            with self._kernels.activate():
                return compiled(_share(batch, self.replicas))

        def gathered(batch: Features) -> Features:
            shares = self.strategy.run(on_replica, (batch,))
            return {name: self.strategy.gather(rows, axis=0) for name, rows in shares.items()}

        traced = self._traced(gathered, trimmed, any_rows=True)
        return lambda batch: {name: rows.numpy() for name, rows in traced(self.put(batch)).items()}

    def all_mean(self, *values: float) -> list[float]:
        if self.workers == 1:
            return list(values)
        return list(self._mean(tf.constant(values, tf.float64)).numpy())

    def explain(self, error: Exception) -> str | None:
        if isinstance(error, tf.errors.ResourceExhaustedError):
            return "memory"
        return "peer" if isinstance(error, _PEER_ERRORS) else None

    @functools.cached_property
    def _kernels(self) -> Kernels:
        return TensorFlowKernels(on_cpu=self.kind == "CPU")

    @functools.cached_property
    def _mean(self) -> Any:
        def mean(values: Tensor) -> Tensor:
            return self.strategy.reduce("MEAN", self.strategy.run(tf.identity, (values,)), None)

        return tf.function(mean, autograph=False)

    def _under_xla(self, function: Callable[..., Any], always: bool = False) -> Any:
        """A TPU compiles the whole step in any case."""
        if self.kind == "TPU" or not (self.xla or always):
            return function
        return tf.function(function, jit_compile=True, autograph=False)

    def _traced(
        self, function: Callable[..., Any], trimmed: Collection[str], any_rows: bool
    ) -> Any:
        """Traces a function of a batch once for all widths. XLA needs a graph for each shape."""
        graph = tf.function(forgetting_gradients()(function), autograph=False)
        if self.xla:
            return graph
        concrete: dict[Any, Any] = {}

        def spec_of(name: str, rows: Tensor) -> Any:
            rest = (*rows.shape[1:-1], None) if name in trimmed else rows.shape[1:]
            return tf.TensorSpec((None if any_rows else rows.shape[0], *rest), rows.dtype)

        def call(batch: Features, *others: Tensor) -> Any:
            specs = {name: spec_of(name, rows) for name, rows in batch.items()}
            if (key := tuple(specs.items())) not in concrete:
                concrete[key] = graph.get_concrete_function(specs, *others)
            return concrete[key](batch, *others)

        return call


@contextlib.contextmanager
def _without_arithmetic_optimizer() -> Iterator[None]:
    """That pass of Grappler would merge the sums of pairs in a gradient back into an AddN."""
    name, optimizer = "arithmetic_optimization", tf.config.optimizer
    before = optimizer.get_experimental_options().get(name)
    optimizer.set_experimental_options({name: False})
    try:
        yield
    finally:
        optimizer.set_experimental_options({name: before})


def _share(batch: Features, parts: int) -> Features:
    """Returns this replica's rows of a batch that so many replicas share."""
    if parts == 1:
        return batch
    own, shares = tf.distribute.get_replica_context().replica_id_in_sync_group % parts, {}
    for name, rows in batch.items():
        count, *rest = ops.shape(rows)
        shares[name] = tf.reshape(rows, (parts, count // parts, *rest))[own]
    return shares


@dataclasses.dataclass(frozen=True)
class _Replica:
    under_xla: Callable[[Callable[..., Any]], Any]
    count: int

    def index(self) -> Tensor:
        return tf.distribute.get_replica_context().replica_id_in_sync_group

    def all_gather(self, rows: Tensor) -> Tensor:
        if self.count == 1:
            return rows
        whole = tf.distribute.get_replica_context().all_gather(rows, axis=0)
        return tf.ensure_shape(whole, (self.count * rows.shape[0], *rows.shape[1:]))

    def value_and_gradient(
        self, function: Callable[[Tensor], Tensor], at: Tensor
    ) -> tuple[Tensor, Tensor]:
        value = function(at := tf.stop_gradient(at))
        (gradient,) = tf.gradients(value, at, aggregation_method=_IN_PAIRS)
        return value, tf.ensure_shape(tf.convert_to_tensor(gradient), at.shape)

    def forward(self, function: Callable[[], Tensor]) -> Tensor:
        return self.under_xla(function)()

    def all_sum(self, tensors: list[Tensor]) -> list[Tensor]:
        return list(tf.distribute.get_replica_context().all_reduce("SUM", tensors))

    def gradients(
        self, loss: Callable[[], tuple[Tensor, Tensor]], weights: Sequence[Any]
    ) -> list[Tensor]:
        variables = [weight.value for weight in weights]

        def compute() -> list[Tensor]:
            total, extra = loss()
            gradients = tf.gradients(
                total, variables, aggregation_method=_IN_PAIRS, unconnected_gradients="zero"
            )
            # An embedding's gradient lists a row once for each use. Adam must square their sum.
            pairs = zip(map(tf.convert_to_tensor, gradients), weights, strict=True)
            return [extra, *(tf.ensure_shape(dense, weight.shape) for dense, weight in pairs)]

        return list(self.under_xla(compute)())

    def repeat(
        self, count: int, body: Callable[[Tensor, list[Tensor]], list[Tensor]], start: list[Tensor]
    ) -> list[Tensor]:
        def turn(number: Tensor, held: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            return number + 1, body(number, list(held))

        return list(
            tf.while_loop(lambda n, _: n < count, turn, (0, start), parallel_iterations=1)[1]
        )
