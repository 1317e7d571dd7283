"""Runs a step over a mesh with one axis, along which the batch is divided.

Each device computes the gradient of its own rows, so a kernel never has to know of the mesh. With
`shard_state`, every large weight and moment is divided along that axis too. XLA then gathers the
weights for the step, and each device updates only its own part.
"""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, cast

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from shardmill.data.loader import ArrayBatch
from shardmill.models.kernels import Tensor
from shardmill.training.engines.base import Engine, RunModel, RunUpdates, Update
from shardmill.training.engines.jax.kernels import JaxKernels
from shardmill.training.task_model import Features
from shardmill.training.train_step import LOSS_SCALE, State, TrainStep

AXIS = "data"
_WHOLE, _BY_ROWS = PartitionSpec(), PartitionSpec(AXIS)
_IN_FLIGHT = 3  # If the host ran further ahead, it would seem to wait for input that is not late.
# cuBLAS is faster here than XLA's own matrix products, and needs no time for tuning.
# Merging the products for queries, keys and values costs more in copies than it saves.
_GPU_OPTIONS = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_dot_merger_threshold_mb": 0}
_PEER_WORDS = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "Gloo", "NCCL")


@dataclasses.dataclass(kw_only=True)
class JaxEngine(Engine):
    title: ClassVar[str] = "JAX"
    mesh: Mesh
    kernels: JaxKernels
    shard_state: bool

    def describe(self) -> str:
        return super().describe() + ", the state sharded" * self.shard_state

    def length_step(self, length: int) -> int:
        tile = self.kernels.tile
        return -(-super().length_step(length) // tile) * tile

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Variables start on the host, since all of them together may fit no one device."""
        with contextlib.suppress(RuntimeError):
            return cast(
                contextlib.AbstractContextManager[Any],
                jax.default_device(jax.local_devices(backend="cpu")[0]),
            )
        return contextlib.nullcontext()

    def put(self, batch: ArrayBatch) -> Any:
        rows = NamedSharding(self.mesh, _BY_ROWS)
        return {
            name: jax.make_array_from_process_local_data(rows, own) for name, own in batch.items()
        }

    def fetch(self, variables: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        values = {name: variable.value for name, variable in variables.items()}
        for value in values.values():
            if value.is_fully_addressable or value.is_fully_replicated:
                value.copy_to_host_async()
        return {name: self._to_host(value) for name, value in values.items()}

    def compile_updates(self, step: TrainStep, trimmed: Collection[str]) -> RunUpdates:
        read = {**step.weights, **step.fixed_weights}

        def of_device(values: State, batch: Features, done: Tensor, scale: Tensor) -> list[Tensor]:
            replica = _Replica([(read[n], value) for n, value in values.items()], self.replicas)
            with self.kernels.activate():
                return step.gradients(replica, batch, done, scale)

        def update(state: State, fixed: State, batch: Features, done: Tensor, rate: Tensor) -> Any:
            values = {name: state[name] for name in step.weights} | dict(fixed)
            on_devices = self._on_each_device(of_device, (_WHOLE, _BY_ROWS, _WHOLE, _WHOLE), _WHOLE)
            changed, report = step.apply(
                state, on_devices(values, batch, done, state[LOSS_SCALE]), rate
            )
            return {**state, **changed}, report

        layout = {name: self._sharding(variable.shape) for name, variable in step.state.items()}
        whole = NamedSharding(self.mesh, _WHOLE)
        jitted = jax.jit(
            update, donate_argnums=0, out_shardings=(layout, whole), compiler_options=self._options
        )

        def run(updates: Iterable[Update]) -> NDArray[Any]:
            state, fixed, reports = self._placed(step.state), self._placed(step.fixed_weights), []
            try:
                for batch, done, rate in updates:
                    state, report = jitted(state, fixed, batch, np.int32(done), np.float32(rate))
                    reports.append(report)
                    jax.block_until_ready(reports[-_IN_FLIGHT : 1 - _IN_FLIGHT])
            finally:  # The variables' old values were donated.
                for name, value in state.items():
                    step.state[name].assign(value)
            return np.stack(jax.device_get(reports))

        return run

    def compile_model(
        self,
        compute: Callable[[Features], Features],
        weights: Sequence[Any],
        trimmed: Collection[str],
    ) -> RunModel:
        variables, rows = dict(enumerate(weights)), NamedSharding(self.mesh, _BY_ROWS)

        def of_device(values: Mapping[int, Tensor], batch: Features) -> Features:
            with (
                _stateless_scope([(variables[n], one) for n, one in values.items()]),
                self.kernels.activate(),
            ):
                return compute(batch)

        on_devices = self._on_each_device(of_device, (_WHOLE, _BY_ROWS), _BY_ROWS)
        jitted = jax.jit(on_devices, out_shardings=NamedSharding(self.mesh, _WHOLE))

        def run(batch: ArrayBatch) -> ArrayBatch:
            placed = {name: _divided(column, rows) for name, column in batch.items()}
            return dict(jax.device_get(jitted(self._placed(variables), placed)))

        return run

    def all_mean(self, *values: float) -> list[float]:
        if self.workers == 1:
            return list(values)
        # JAX would round float64 to float32 on the way, so each value travels as two words.
        words = multihost_utils.process_allgather(np.array(values, np.float64).view(np.uint32))
        return list(np.ascontiguousarray(words).view(np.float64).mean(axis=0))

    def explain(self, error: Exception) -> str | None:
        if not isinstance(error, jax.errors.JaxRuntimeError | ValueError):
            return None
        if "RESOURCE_EXHAUSTED" in str(error):
            return "memory"
        return "peer" if self.workers > 1 and any(w in str(error) for w in _PEER_WORDS) else None

    @property
    def _options(self) -> dict[str, Any]:
        """Leaves those to the user that `XLA_FLAGS` names."""
        given, options = os.environ.get("XLA_FLAGS", ""), _GPU_OPTIONS if self.kind == "GPU" else {}
        return {name: value for name, value in options.items() if name not in given}

    def _on_each_device(self, function: Callable[..., Any], inputs: Any, outputs: Any) -> Any:
        return jax.shard_map(
            function, mesh=self.mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )

    def _sharding(self, shape: Sequence[int]) -> NamedSharding:
        """Divides a matrix along its first axis that the devices divide evenly."""
        even = [size % self.replicas == 0 for size in shape]
        if not (self.shard_state and len(shape) > 1 and any(even)):
            return NamedSharding(self.mesh, _WHOLE)
        return NamedSharding(self.mesh, PartitionSpec(*[None] * even.index(True), AXIS))

    def _placed(self, variables: Mapping[Any, Any]) -> dict[Any, Tensor]:
        """Returns the variables' values, and first moves any that is not yet on the mesh."""
        for variable in variables.values():
            if getattr(variable.value.sharding, "mesh", None) != self.mesh:
                variable.assign(_divided(np.array(variable.value), self._sharding(variable.shape)))
        return {name: variable.value for name, variable in variables.items()}

    def _to_host(self, value: Tensor) -> NDArray[Any]:
        if not (value.is_fully_addressable or value.is_fully_replicated):
            value = jax.jit(_same, out_shardings=NamedSharding(self.mesh, _WHOLE))(value)
        return np.array(value)


def _same(value: Tensor) -> Tensor:
    return value


def _divided(whole: NDArray[Any], sharding: NamedSharding) -> Tensor:
    """Puts an array that every worker has on the devices, each worker its own parts."""
    return jax.make_array_from_callback(whole.shape, sharding, lambda part: whole[part])


def _stateless_scope(values: Sequence[tuple[Any, Tensor]]) -> Any:
    """Makes Keras's layers read traced values in place of their variables."""
    return keras.StatelessScope(values, initialize_variables=False)


@dataclasses.dataclass(frozen=True)
class _Replica:
    """`values` pairs each variable that the losses read with its traced value."""

    values: Sequence[tuple[Any, Tensor]]
    count: int

    def index(self) -> Tensor:
        return jax.lax.axis_index(AXIS)

    def all_gather(self, rows: Tensor) -> Tensor:
        return jax.lax.all_gather(rows, AXIS, tiled=True)

    def value_and_gradient(
        self, function: Callable[[Tensor], Tensor], at: Tensor
    ) -> tuple[Tensor, Tensor]:
        value, gradient = jax.value_and_grad(function)(at)
        return value, gradient

    def forward(self, function: Callable[[], Tensor]) -> Tensor:
        with _stateless_scope(self.values):
            return function()

    def all_sum(self, tensors: list[Tensor]) -> list[Tensor]:
        return list(jax.lax.psum(tensors, AXIS))

    def gradients(
        self, loss: Callable[[], tuple[Tensor, Tensor]], weights: Sequence[Any]
    ) -> list[Tensor]:
        def loss_at(trainable: list[Tensor]) -> tuple[Tensor, Tensor]:
            with _stateless_scope([*self.values, *zip(weights, trainable, strict=True)]):
                return loss()

        by_variable = {id(variable): value for variable, value in self.values}
        gradients, extra = jax.grad(loss_at, has_aux=True)([by_variable[id(w)] for w in weights])
        return [extra, *gradients]

    def repeat(
        self, count: int, body: Callable[[Tensor, list[Tensor]], list[Tensor]], start: list[Tensor]
    ) -> list[Tensor]:
        return list(jax.lax.fori_loop(0, count, body, start))
