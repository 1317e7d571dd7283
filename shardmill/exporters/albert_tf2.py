"""ALBERT-TF2.0's `tf2_model.h5`. Keras reads such a file by the order of its weights."""

import h5py
import numpy as np

from shardmill.errors import ShardmillError
from shardmill.exporters.renaming import renamed
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.weight_names import ALBERT_TF2

_ORDER = (
    *(f"encoder.embeddings.{part}" for part in ("words", "segments", "positions", "norm")),
    *("encoder.projection", "encoder.blocks", "pooler", "masked_lm", "sentence_order"),
)


def write_h5(checkpoint: Checkpoint, path: str, heads: bool) -> None:
    """With `heads`, it has those of pretraining too, as far as the model has them."""
    encoder = checkpoint.spec.encoder
    if encoder.family != "albert" or encoder.num_hidden_groups * encoder.inner_group_num > 1:
        raise ShardmillError(
            f"ALBERT-TF2.0's format holds only an ALBERT with one shared layer, which "
            f"{checkpoint.name} is not. Use `shardmill export`."
        )
    weights, layers = renamed(checkpoint, ALBERT_TF2), dict[str, list[tuple[str, np.ndarray]]]()
    for part in _ORDER if heads else _ORDER[:-2]:
        for name, value in (pair for ours, pair in weights.items() if ours.startswith(part)):
            layer = "cls" if name.startswith("cls/") else "albert_model"
            layers.setdefault(layer, []).append((f"{layer}/{name.removeprefix('cls/')}:0", value))
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = np.array(list(layers), "S")
        file.attrs["backend"], file.attrs["keras_version"] = (
            np.bytes_("tensorflow"),
            np.bytes_("2.2.4-tf"),
        )
        for layer, own in layers.items():
            group = file.create_group(layer)
            group.attrs["weight_names"] = np.array([name for name, _ in own], "S")
            for name, value in own:
                group[name] = value
