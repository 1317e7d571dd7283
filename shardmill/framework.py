"""Chooses Keras's backend, and imports it without a change to the caller's environment.

Keras fixes its backend for the whole process when it is first imported.
"""

import contextlib
import functools
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.process import environment

ENGINES = ("tensorflow", "jax")
_SHARED = ("keras", "h5py", "safetensors", "tensorboard", "rouge_score", "sacrebleu")
_EXTRAS = {"tensorflow": "train", "jax": "jax"}

_log = logging.getLogger(__name__)


def engine_in_use() -> str | None:
    """Returns the backend of Keras, if that has been imported."""
    return sys.modules["keras"].backend.backend() if "keras" in sys.modules else None


def choose_engine(asked: str | None) -> str:
    """Unless one is asked for, it is the one in use, or else the first that is installed."""
    in_use = engine_in_use()
    installed = (name for name in ENGINES if importlib.util.find_spec(name))
    return asked or (in_use if in_use in ENGINES else None) or next(installed, ENGINES[0])


def load_framework(asked: str | None = None) -> str:
    """Imports Keras on an engine, and returns the engine's name."""
    name = choose_engine(asked)
    if engine_in_use() not in (None, name):
        raise ShardmillError(
            f"Keras already runs on {engine_in_use()} in this process, and cannot change to "
            f"{name}. Load this model in a process of its own."
        )
    _load(name)
    return name


@functools.cache
def _load(name: str) -> None:
    require_engine(name)
    wanted = os.environ.get("KERAS_BACKEND")
    with environment(KERAS_BACKEND=name), _quiet_tensorflow():  # Keras imports it if it is there.
        importlib.import_module(name)
        importlib.import_module("keras")
    if wanted and wanted != name:
        _log.warning("KERAS_BACKEND is %s, but in this process Keras now runs on %s.", wanted, name)


def require_engine(name: str) -> None:
    require_installed((name, *_SHARED), _EXTRAS[name])


def require_installed(modules: Sequence[str], extra: str, who: str = "This") -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise ShardmillError(
            f"{who} needs {', '.join(missing)}. Install shardmill with its extra `{extra}`: in its "
            f"checkout, pip install '.[{extra}]'."
        )


def import_tensorflow(who: str = "This") -> Any:
    require_installed(["tensorflow"], "train", who)
    with _quiet_tensorflow():
        return importlib.import_module("tensorflow")


@contextlib.contextmanager
def _quiet_tensorflow() -> Iterator[None]:
    """Silences TensorFlow if it is imported meanwhile, unless the user has set its log level."""
    wanted = "TF_CPP_MIN_LOG_LEVEL" not in os.environ and importlib.util.find_spec("tensorflow")
    if not wanted or "tensorflow" in sys.modules:
        yield
        return
    with environment(TF_CPP_MIN_LOG_LEVEL="3"), _without_stderr():
        yield
    if "tensorflow" in sys.modules:
        sys.modules["tensorflow"].get_logger().setLevel("CRITICAL")


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    """Silences TensorFlow's libraries as they load, which no setting does."""
    sys.stderr.flush()
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
