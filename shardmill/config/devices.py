"""The settings of every command that runs a model."""

import dataclasses

from shardmill.config.settings import Config, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceConfig(Config):
    """Where and how a model runs. Beyond rounding, nothing here changes a result."""

    engine: str | None = setting(
        None,
        help="The framework that runs the model. By default the one that is installed, or "
        "tensorflow if both are. On a GPU or a TPU, choose jax.",
        choices=("tensorflow", "jax"),
        recorded=False,
    )
    strategy: str = setting(
        "auto",
        help="How work is shared. auto follows --tpu, the GPUs and --num_replicas.",
        choices=("auto", "one_device", "mirrored", "tpu"),
        recorded=False,
    )
    num_replicas: int | None = setting(
        None,
        help="Devices to use on each machine. By default every GPU or TPU. On a CPU, this many "
        "logical devices are made.",
        minimum=1,
        maximum=1024,
        recorded=False,
    )
    shard_state: bool = setting(
        False,
        help="Divide the weights and the optimizer's state among the devices, to save memory. It "
        "needs --engine=jax.",
        recorded=False,
    )
    tpu: str | None = setting(
        None,
        help="For TensorFlow: a TPU's name or grpc:// address, or local on a TPU VM. JAX "
        "finds its machine's TPU by itself.",
        recorded=False,
    )
    precision: str = setting(
        "float32",
        help="The type of activations. Weights are always float32.",
        choices=("float32", "mixed_float16", "mixed_bfloat16"),
        recorded=False,
    )
    xla: bool = setting(
        False, help="Compile TensorFlow's step with XLA. JAX always does.", recorded=False
    )
    fused_kernels: bool = setting(
        True,
        help="With JAX on an NVIDIA GPU, in half precision, use fused kernels for attention and "
        "layer norms.",
        recorded=False,
    )
    eval_batch_size: int = setting(
        32, help="Examples that each replica evaluates at once.", minimum=1, recorded=False
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobConfig(DeviceConfig):
    """The same for a job that has an end, and that several machines can share."""

    strategy: str = setting(
        "auto",
        help="How work is shared. auto follows --tpu, TF_CONFIG, the GPUs and --num_replicas.",
        choices=("auto", "one_device", "mirrored", "multi_worker", "tpu"),
        recorded=False,
    )
    progress: bool = setting(True, help="Show progress on standard error.", recorded=False)
