"""Joins JAX's processes, and chooses the devices of the mesh."""

import contextlib
import dataclasses
import os
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.errors import MachineError, ShardmillError
from shardmill.process import may_tune, user_cache
from shardmill.training.engines.accelerators import accelerator_present, warn_unusable
from shardmill.training.engines.base import require_enough, too_late
from shardmill.training.engines.cluster import cluster_in_jax_variables, cluster_in_tf_config
from shardmill.training.engines.jax.engine import AXIS, JaxEngine
from shardmill.training.engines.jax.kernels import JaxKernels

_EXTRAS = {"GPU": "cuda", "TPU": "tpu"}


def start(config: DeviceConfig) -> JaxEngine:
    if config.tpu not in (None, "local"):
        raise ShardmillError(
            f"JAX cannot reach the TPU {config.tpu} from afar. Run the command on the TPU's own "
            "machines, without --tpu."
        )
    if config.strategy == "one_device" and config.num_replicas not in (None, 1):
        raise ShardmillError("--num_replicas is not for --strategy=one_device. Leave it out.")
    if config.num_replicas and config.num_replicas > 1:
        with contextlib.suppress(RuntimeError):  # Too late, which matters only on a CPU.
            jax.config.update("jax_num_cpu_devices", config.num_replicas)
    if isinstance(config, JobConfig) and config.strategy in ("auto", "multi_worker", "tpu"):
        _join_workers(must=config.strategy == "multi_worker")
    if may_tune() and not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", os.path.join(user_cache(), "shardmill-jax"))
    devices = _chosen_devices(config)
    kind, first = devices[0].platform.upper(), devices[0]
    _check_accelerator(kind, config)
    is_ampere_or_later = "NVIDIA" in first.device_kind and float(first.compute_capability) >= 8
    return JaxEngine(
        kind=kind,
        model=first.device_kind,
        replicas=len(devices),
        workers=jax.process_count(),
        worker=jax.process_index(),
        mesh=Mesh(np.array(devices), (AXIS,)),
        kernels=JaxKernels(fuses=config.fused_kernels and is_ampere_or_later),
        shard_state=config.shard_state,
    )


def _join_workers(must: bool) -> None:
    """If no variable describes the cluster, JAX looks for Slurm, Open MPI or a TPU pod."""
    cluster = cluster_in_jax_variables() or cluster_in_tf_config()
    if jax.distributed.is_initialized() or not (must or (cluster and cluster.workers > 1)):
        return
    jax.config.update("jax_enable_preemption_service", False)  # The loop answers SIGTERM itself.
    try:
        if cluster:  # Otherwise JAX would still ask a scheduler, or a cloud's metadata server.
            place = dataclasses.astuple(cluster)
            jax.distributed.initialize(*place, cluster_detection_method="deactivate")
        else:
            jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        if "before any JAX" in str(error):
            raise too_late("JAX", "join other workers") from None
        raise ShardmillError(
            f"JAX cannot join the other workers: {str(error).strip().rstrip('.')}. Set "
            "JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID on each."
        ) from error


def _chosen_devices(config: DeviceConfig) -> list[Any]:
    """`--num_replicas` counts the devices of each process."""
    try:
        local = jax.local_devices()
    except RuntimeError as error:
        raise MachineError(
            f"JAX cannot start its devices: {str(error).strip().rstrip('.')}. Mend that, or set "
            "JAX_PLATFORMS=cpu."
        ) from error
    count = 1 if config.strategy == "one_device" else config.num_replicas or len(local)
    if local[0].platform == "cpu" and count > len(local):
        raise too_late("JAX", f"divide the CPU into {count} devices")
    require_enough(count, len(local), local[0].platform.upper())
    return [one for n in range(jax.process_count()) for one in jax.local_devices(n)[:count]]


def _check_accelerator(kind: str, config: DeviceConfig) -> None:
    if kind == "TPU" and config.precision == "mixed_float16":
        raise ShardmillError("A TPU has no float16. Pass --precision=mixed_bfloat16.")
    if kind != "TPU" and (config.tpu or config.strategy == "tpu"):
        raise MachineError(f"JAX finds no TPU. {_why_unusable('TPU')}")
    if kind == "CPU" and (present := accelerator_present()):
        warn_unusable(present, "JAX", _why_unusable(present))


def _why_unusable(kind: str) -> str:
    try:
        jax.devices(_EXTRAS[kind])
        cause = "It is not JAX's default platform"
    except RuntimeError as error:
        cause = f"JAX says: {str(error).strip().rstrip('.')}"
    return f"{cause}. Check the driver, and that shardmill has its extra `{_EXTRAS[kind]}`."
