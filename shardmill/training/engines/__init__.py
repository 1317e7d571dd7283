"""The engines that run a model: TensorFlow and JAX. The rest of the trainer does not know which."""

from shardmill.config.devices import DeviceConfig
from shardmill.framework import load_framework
from shardmill.lazy import resolve
from shardmill.process import keep_freed_memory
from shardmill.training.engines.base import Engine


def start_engine(config: DeviceConfig) -> Engine:
    """Sets up the devices on the framework that this process has loaded."""
    name = load_framework(config.engine)
    engine: Engine = resolve(f"{__name__}.{name}.devices:start")(config)
    if engine.kind == "CPU":
        keep_freed_memory()
    return engine
