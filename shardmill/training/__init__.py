"""Training, evaluation and prediction. No other package imports TensorFlow."""

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator

from shardmill.errors import ShardmillError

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


def _load_tensorflow() -> None:
    if missing := [name for name in _EXTRA if not importlib.util.find_spec(name)]:
        raise ShardmillError(
            f"This needs {', '.join(missing)}. Install shardmill with its extra `train`: in its "
            "checkout, pip install '.[train]'."
        )
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ and "tensorflow" not in sys.modules:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
        with _without_stderr():
            tensorflow = importlib.import_module("tensorflow")
        tensorflow.get_logger().setLevel("CRITICAL")


_load_tensorflow()
