"""A TF1 checkpoint with the variable names and the config of Google's BERT, ALBERT and TAPAS."""

import dataclasses
import logging
from typing import Any

import tensorflow as tf

from shardmill import files
from shardmill.training.exporting.renaming import carried, renamed
from shardmill.training.model.architecture import ONLY_ALBERT, TAPAS_TYPES
from shardmill.training.weights.sources import Source

_log = logging.getLogger(__name__)


def write_tf1(source: Source, folder: str) -> None:
    write_checkpoint(source, folder, "model.ckpt")
    if source.tokenizer:
        source.tokenizer.write_to(folder)


def write_checkpoint(source: Source, folder: str, name: str, step: int | None = None) -> None:
    """Writes the weights, the file that names them as the latest, and the config."""
    weights: dict[str, Any] = dict(renamed(source, "Google").values())
    if source.spec.task == "nq":
        weights = {n.replace("cls/squad/", "cls/nq/"): value for n, value in weights.items()}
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
    family = "albert" if source.spec.encoder.family == "albert" else "bert"
    files.publish(files.join(folder, f"{family}_config.json"), files.json_bytes(_config(source)))


def _config(source: Source) -> dict[str, Any]:
    """Google's gelu is the one with tanh. Only beside a `model_type` do we read it as exact."""
    encoder = source.spec.encoder
    config = dataclasses.asdict(encoder) | carried(source)
    if encoder.hidden_act == "gelu":
        _log.warning(
            "The model uses the exact GELU, which Google's code approximates. Its outputs will "
            "differ slightly there."
        )
    else:
        del config["model_type"]
        config["hidden_act"] = encoder.hidden_act.removesuffix("_new")
    if encoder.model_type != "albert":
        for name in ONLY_ALBERT:
            del config[name]
    if config.pop("table_embeddings"):
        config["type_vocab_size"] = TAPAS_TYPES
    else:
        del config["reset_position_index_per_cell"]
    return config
