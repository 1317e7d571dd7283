"""Imports TensorFlow and Keras quietly, and leaves the caller's environment as it was."""

import contextlib
import functools
import importlib.util
import logging
import os
import sys
from collections.abc import Iterator

from shardmill.errors import ShardmillError
from shardmill.process import environment

_EXTRA = (
    "tensorflow",
    "tensorflow_text",
    "keras",
    "h5py",
    "safetensors",
    "tensorboard",
    "rouge_score",
    "sacrebleu",
)

_log = logging.getLogger(__name__)


@functools.cache
def load_framework() -> None:
    if missing := [name for name in _EXTRA if not importlib.util.find_spec(name)]:
        raise ShardmillError(
            f"This needs {', '.join(missing)}. Install shardmill with its extra `train`: in its "
            "checkout, pip install '.[train]'."
        )
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ and "tensorflow" not in sys.modules:
        with environment(TF_CPP_MIN_LOG_LEVEL="3"), _without_stderr():
            tensorflow = importlib.import_module("tensorflow")
        tensorflow.get_logger().setLevel("CRITICAL")
    _load_keras()


def _load_keras() -> None:
    """Keras chooses its backend once for each process, when it is first imported."""
    wanted = os.environ.get("KERAS_BACKEND")
    with environment(KERAS_BACKEND="tensorflow"):
        backend = importlib.import_module("keras").backend.backend()
    if backend != "tensorflow":
        raise ShardmillError(
            f"Keras already runs on {backend} in this process, and shardmill needs it on "
            "tensorflow. Use shardmill in a process of its own."
        )
    if wanted and wanted != backend:
        _log.warning(
            "KERAS_BACKEND is %s, but in this process Keras now runs on %s.", wanted, backend
        )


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
