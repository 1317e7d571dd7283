"""Reads the kinds of file that hold weights. None of them can run code."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import h5py
import numpy as np
import safetensors
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.framework import import_tensorflow
from shardmill.models.families import all_families

Array = NDArray[Any]

# Optimizers' state, buffers, and second names of tied weights.
_NO_WEIGHT = re.compile(
    r"(/adam_[mv]|global_step|position_ids|(predictions|lm_head)\.decoder\.\w+"
    r"|(vocab_projector|^decoder)\.weight)$"
)
_TIED_BIASES = ("predictions.decoder.bias", "lm_head.decoder.bias")


@dataclasses.dataclass(frozen=True)
class Archive:
    """A way to read each weight, under its name without the prefixes that vary."""

    path: str
    readers: dict[str, Callable[[], Array]]

    def read(self, name: str) -> Array:
        with _refusing_damage(self.path):
            return np.asarray(self.readers[name](), np.float32)


@contextlib.contextmanager
def _refusing_damage(path: str, *more: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, OSError, ValueError, *more) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ShardmillError(
            f"The weights in {path} cannot be read: {cause}. Download or copy them again."
        ) from error


def _archive(path: str, readers: dict[str, Callable[[], Array]]) -> Archive:
    return Archive(path, {n: read for n, read in readers.items() if not _NO_WEIGHT.search(n)})


def open_safetensors(paths: Sequence[str], *, ours: bool) -> Archive:
    readers: dict[str, Callable[[], Array]] = {}
    families = "|".join(family.base_model_prefix for family in all_families())
    for path in paths:
        with _refusing_damage(path):
            file = safetensors.safe_open(path, "numpy")
        for name in file.keys():  # noqa: SIM118
            plain = name
            if not ours:
                plain = re.sub(rf"^({families})\.", "", name)
                plain = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", plain))
            readers[plain] = functools.partial(file.get_tensor, name)
    for name in [name for name in readers if name.endswith(_TIED_BIASES)]:
        # It is meant to be tied. Where a file has two values, transformers computes with this one.
        readers[name.replace("decoder.", "")] = readers[name]
    return _archive(paths[0], readers)


def open_tensorflow(prefix: str) -> Archive:
    tf = import_tensorflow(f"{prefix} is a TensorFlow checkpoint, and reading it")

    def read(name: str) -> Array:
        with _refusing_damage(prefix, tf.errors.OpError):
            return np.asarray(reader.get_tensor(name))

    with _refusing_damage(prefix, tf.errors.OpError):
        reader = tf.train.load_checkpoint(prefix)
    names = reader.get_variable_to_shape_map()
    if "_CHECKPOINTABLE_OBJECT_GRAPH" in names:
        raise ShardmillError(
            f"{prefix} is a TensorFlow 2 object checkpoint, whose names do not tell which weight "
            "is which. If it is ALBERT-TF2.0's, convert it there: build the model, restore it "
            "with tf.train.Checkpoint(model=model), call model.save_weights('tf2_model.h5'), and "
            "pass that file."
        )
    plain = {name.removeprefix("module/"): name for name in names}
    return _archive(prefix, {p: functools.partial(read, n) for p, n in plain.items()})


def open_h5(path: str) -> Archive:
    readers: dict[str, Callable[[], Array]] = {}

    def read(name: str) -> Array:
        with h5py.File(path, "r") as file:
            return np.asarray(file[name])

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):  # Keras puts the layer's name before the weight's.
            plain = re.sub(r"^.*albert_model/|^.*/(?=cls/)", "", name).removesuffix(":0")
            readers[plain] = functools.partial(read, name)

    with _refusing_damage(path), h5py.File(path, "r") as file:
        file.visititems(note)
    return _archive(path, readers)
