"""Chooses the distribution strategy. No other module knows which one is in use."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.errors import MachineError, ShardmillError
from shardmill.models.layers import Tensor
from shardmill.process import keep_freed_memory

_BUCKETS, _XLA_BUCKETS = 16, 4  # XLA compiles once for each length.


def bucket_width(length: int, buckets: int = _BUCKETS) -> int:
    return 8 * -(-length // (8 * buckets))


@dataclasses.dataclass(frozen=True)
class Devices:
    """`kind` is CPU, GPU or TPU. Of several `workers`, only the chief writes files."""

    strategy: Any
    name: str
    kind: str
    xla: bool
    workers: int = 1
    chief: bool = True

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync)

    def describe(self) -> str:
        if self.name == "one_device":
            return "the CPU, since TensorFlow sees no GPU" if self.kind == "CPU" else "one GPU"
        spread = f" on {self.workers} workers" if self.workers > 1 else ""
        return f"{self.replicas} {self.kind} replicas{spread} ({self.name})"

    def bucket(self, length: int) -> int | None:
        """Returns the step between the lengths that batches are cut to. A TPU's are not cut."""
        if self.kind == "TPU":
            return None
        return bucket_width(length, _XLA_BUCKETS if self.xla else _BUCKETS)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a part of a replica's work, under XLA if that was asked for."""
        if not self.xla or self.kind == "TPU":
            return function
        return tf.function(function, jit_compile=True, autograph=False)  # type: ignore[no-any-return]

    def distribute(self, batches: Callable[..., Any]) -> Any:
        """Hands each replica one batch after another of `batches(worker=, workers=)`."""
        return self.strategy.distribute_datasets_from_function(
            lambda context: batches(
                worker=context.input_pipeline_id, workers=context.num_input_pipelines
            )
        )

    def agree(self, *values: float) -> list[float]:
        """Waits for every worker, and returns the means of their values."""
        if self.workers == 1:
            return list(values)
        return list(self._mean(tf.constant(values, tf.float64)).numpy())

    @functools.cached_property
    def _mean(self) -> Any:
        def mean(values: Tensor) -> Tensor:
            return self.strategy.reduce("MEAN", self.strategy.run(tf.identity, (values,)), None)

        return tf.function(mean, autograph=False)


def choose_devices(config: DeviceConfig) -> Devices:
    gpus = len(tf.config.list_physical_devices("GPU"))
    workers = _workers_in_tf_config() if isinstance(config, JobConfig) else 0
    kind, replicas, name = "GPU" if gpus else "CPU", config.num_replicas, config.strategy
    if name == "auto":
        local = "mirrored" if (replicas or gpus) > 1 else "one_device"
        name = "tpu" if config.tpu else "multi_worker" if workers > 1 else local
    if config.tpu and name != "tpu":
        raise ShardmillError(f"--tpu needs --strategy=tpu, not {name}. Leave one of them out.")
    if name != "mirrored" and replicas not in (None, 1):
        raise ShardmillError(
            f"--num_replicas is for --strategy=mirrored, not {name}. Leave it out."
        )
    if name == "tpu":
        return Devices(_on_tpu(config), name, "TPU", xla=True)
    if not gpus:
        keep_freed_memory()
    if name == "multi_worker":
        return _on_workers(workers, kind, config.xla)
    if name == "one_device":
        return Devices(tf.distribute.OneDeviceStrategy(f"/{kind}:0"), name, kind, config.xla)
    return Devices(_mirrored(replicas or gpus or 1, gpus), name, kind, config.xla)


def _mirrored(replicas: int, gpus: int) -> Any:
    if gpus:
        if replicas > gpus:
            raise ShardmillError(
                f"--num_replicas is {replicas}, but there are {gpus} GPUs. Lower it."
            )
        return tf.distribute.MirroredStrategy([f"/GPU:{n}" for n in range(replicas)])
    parts = [tf.config.LogicalDeviceConfiguration()] * replicas
    try:
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    except RuntimeError:
        if len(tf.config.list_logical_devices("CPU")) < replicas:
            raise _too_late(f"divide the CPU into {replicas} devices") from None
    names = [f"/CPU:{n}" for n in range(replicas)]
    return tf.distribute.MirroredStrategy(names, tf.distribute.ReductionToOneDevice())


def _workers_in_tf_config() -> int:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return 0
        cluster, task = config["cluster"], config["task"]
        if cluster.keys() <= {"chief", "worker"} and cluster[task["type"]][int(task["index"])]:
            return sum(map(len, cluster.values()))
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise _bad_tf_config("is not valid")


def _bad_tf_config(state: str) -> ShardmillError:
    example = {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}
    return ShardmillError(
        f"The variable TF_CONFIG {state}. On each worker, set it like {json.dumps(example)}."
    )


@functools.cache  # A process can join a cluster only once.
def _cluster() -> Any:
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError:
        raise _too_late("join other workers") from None


def _on_workers(workers: int, kind: str, xla: bool) -> Devices:
    if not workers:
        raise _bad_tf_config("is not set, and --strategy=multi_worker needs it")
    strategy = _cluster()
    return Devices(
        strategy, "multi_worker", kind, xla, workers, strategy.extended.should_checkpoint
    )


def _on_tpu(config: DeviceConfig) -> Any:
    if not config.tpu:
        raise ShardmillError("--strategy=tpu needs --tpu: a name, an address, or local.")
    if config.precision == "mixed_float16":
        raise ShardmillError("A TPU has no float16. Pass --precision=mixed_bfloat16.")
    try:
        return tf.distribute.TPUStrategy(
            tf.distribute.cluster_resolver.TPUClusterResolver.connect(config.tpu)
        )
    except (tf.errors.OpError, ValueError, RuntimeError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise MachineError(f"The TPU {config.tpu} cannot be used: {cause}. Check --tpu.") from error


def _too_late(wish: str) -> ShardmillError:
    return ShardmillError(
        f"TensorFlow has already started in this process, so it cannot {wish}. Call shardmill "
        "before any other use of TensorFlow."
    )
