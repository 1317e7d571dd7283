"""Chooses TensorFlow's distribution strategy."""

import contextlib
import functools
import logging
import re
from typing import Any

import tensorflow as tf

from shardmill.config.devices import DeviceConfig, JobConfig
from shardmill.errors import MachineError, ShardmillError
from shardmill.training.engines.accelerators import accelerator_present, warn_unusable
from shardmill.training.engines.base import require_enough, too_late
from shardmill.training.engines.cluster import bad_tf_config, cluster_in_tf_config
from shardmill.training.engines.tensorflow.engine import TensorFlowEngine

_NEWEST_GPU = "sm_90"  # For a build that does not list its own, such as TensorFlow 2.22.
_JAX_ADVICE = "Install shardmill's extra `{}`, and pass --engine=jax."

_log = logging.getLogger(__name__)


def start(config: DeviceConfig) -> TensorFlowEngine:
    if config.shard_state:
        raise ShardmillError("--shard_state needs --engine=jax. Pass that, or leave it out.")
    gpus = _usable_gpus(warn=not config.tpu)
    cluster = cluster_in_tf_config() if isinstance(config, JobConfig) else None
    replicas, name = config.num_replicas, config.strategy
    if name == "auto":
        local = "mirrored" if (replicas or len(gpus)) > 1 else "one_device"
        name = "tpu" if config.tpu else "multi_worker" if cluster and cluster.workers > 1 else local
    if config.tpu and name != "tpu":
        raise ShardmillError(f"--tpu needs --strategy=tpu, not {name}. Leave one of them out.")
    if name != "mirrored" and replicas not in (None, 1):
        raise ShardmillError(
            f"--num_replicas is for --strategy=mirrored, not {name}. Leave it out."
        )
    kind, place = "TPU" if name == "tpu" else "GPU" if gpus else "CPU", {}
    if name == "tpu":
        strategy = _on_tpu(config)
    elif name == "multi_worker":
        if not cluster:
            raise bad_tf_config("is not set, and --strategy=multi_worker needs it")
        strategy, place = _on_workers(), {"workers": cluster.workers, "worker": cluster.worker}
    elif name == "one_device":
        strategy = tf.distribute.OneDeviceStrategy(f"/{kind}:0")
    else:
        strategy = _mirrored(replicas or len(gpus) or 1, len(gpus))
    if gpus:
        _log.info(
            "On a GPU, JAX is the faster and better tested engine. " + _JAX_ADVICE.format("cuda")
        )
    details = tf.config.experimental.get_device_details(gpus[0]) if gpus else {}
    return TensorFlowEngine(
        kind=kind,
        model=details.get("device_name", kind),
        replicas=int(strategy.num_replicas_in_sync),
        strategy=strategy,
        xla=config.xla or kind == "TPU",
        **place,
    )


def _usable_gpus(warn: bool) -> list[Any]:
    gpus, build = tf.config.list_physical_devices("GPU"), tf.sysconfig.get_build_info()
    if warn and not gpus and (kind := accelerator_present()):
        cause = "This build has no support for it."
        if kind == "GPU" and build.get("is_cuda_build"):
            cause = (
                "Its CUDA libraries or the driver did not load: TF_CPP_MIN_LOG_LEVEL=0 shows which."
            )
        extra = "cuda" if kind == "GPU" else "tpu"
        warn_unusable(kind, "TensorFlow", f"{cause} {_JAX_ADVICE.format(extra)}")
    for gpu in gpus:
        with contextlib.suppress(RuntimeError, ValueError):  # The caller has set the GPU up.
            tf.config.experimental.set_memory_growth(gpu, True)
    for gpu in gpus[:1]:
        major, minor = tf.config.experimental.get_device_details(gpu).get(
            "compute_capability", (0, 0)
        )
        built = re.findall(r"\d+", str(build.get("cuda_compute_capabilities", _NEWEST_GPU)))
        if major > max(map(int, built), default=0) // 10:
            _log.warning(
                f"TENSORFLOW HAS NO KERNELS FOR THIS GPU, whose compute capability is "
                f"{major}.{minor}. It may compile for half an hour, or fail. "
                + _JAX_ADVICE.format("cuda")
            )
    return list(gpus)


def _mirrored(replicas: int, gpus: int) -> Any:
    if gpus:
        require_enough(replicas, gpus, "GPU")
        return tf.distribute.MirroredStrategy([f"/GPU:{n}" for n in range(replicas)])
    parts = [tf.config.LogicalDeviceConfiguration()] * replicas
    try:
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    except RuntimeError:
        if len(tf.config.list_logical_devices("CPU")) < replicas:
            raise too_late("TensorFlow", f"divide the CPU into {replicas} devices") from None
    names = [f"/CPU:{n}" for n in range(replicas)]
    return tf.distribute.MirroredStrategy(names, tf.distribute.ReductionToOneDevice())


@functools.cache  # A process can join a cluster only once.
def _on_workers() -> Any:
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError:
        raise too_late("TensorFlow", "join other workers") from None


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
        raise MachineError(
            f"The TPU {config.tpu} cannot be used: {cause}. Check --tpu. TensorFlow has no TPU "
            f"build after 2.20. {_JAX_ADVICE.format('tpu')}"
        ) from error
