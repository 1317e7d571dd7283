"""A TF1 checkpoint with the variable names and the config of Google's own code."""

import logging
from typing import Any

from shardmill import files
from shardmill.exporters.renaming import renamed, round_trip_keys
from shardmill.framework import import_tensorflow
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.weight_names import GOOGLE
from shardmill.models.families import family_named

_log = logging.getLogger(__name__)


def write_tf1(checkpoint: Checkpoint, folder: str) -> None:
    write_checkpoint(checkpoint, folder, "model.ckpt")
    if checkpoint.tokenizer:
        checkpoint.tokenizer.write_to(folder)


def write_checkpoint(
    checkpoint: Checkpoint, folder: str, name: str, step: int | None = None
) -> None:
    """Writes the weights, the file that names them as the latest, and the config."""
    tf = import_tensorflow("A TF1 checkpoint")
    weights: dict[str, Any] = dict(renamed(checkpoint, GOOGLE).values())
    if step is not None:
        weights["global_step"] = tf.constant(step, tf.int64)
    tf.raw_ops.SaveV2(
        prefix=files.join(folder, name),
        tensor_names=list(weights),
        shape_and_slices=[""] * len(weights),
        tensors=list(weights.values()),
    )
    latest = f'model_checkpoint_path: "{name}"\nall_model_checkpoint_paths: "{name}"\n'
    files.publish(files.join(folder, "checkpoint"), latest.encode())
    family = "albert" if checkpoint.spec.encoder.family == "albert" else "bert"
    files.publish(
        files.join(folder, f"{family}_config.json"), files.json_bytes(_config(checkpoint))
    )


def _config(checkpoint: Checkpoint) -> dict[str, Any]:
    """Google's gelu is the one with tanh. Only beside a `model_type` do we read it as exact."""
    encoder = checkpoint.spec.encoder
    config = family_named(encoder.family).google_config(encoder) | round_trip_keys(checkpoint)
    if encoder.hidden_act == "gelu":
        _log.warning(
            "The model uses the exact GELU, which Google's code approximates. Its outputs will "
            "differ slightly there."
        )
    else:
        del config["model_type"]
        config["hidden_act"] = encoder.hidden_act.removesuffix("_new")
    return config
