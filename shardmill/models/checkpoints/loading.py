"""Fills a model's weights, strictly, and says where each came from."""

import logging
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from shardmill.errors import ShardmillError, quoted_list
from shardmill.models.checkpoints.archives import Array
from shardmill.models.checkpoints.checkpoint import WORDS, Checkpoint
from shardmill.models.families import family_named
from shardmill.models.spec import ModelSpec, match_labels
from shardmill.philox import truncated_normal
from shardmill.rng import key_for

_BY_PIECE = (WORDS, "masked_lm.bias")

_log = logging.getLogger(__name__)


def initialize_weights(weights: Mapping[str, Any], deviation: float, seed: int) -> None:
    """Draws fresh weights. Each depends on its name and the seed, and so is the same anywhere."""
    for name, weight in weights.items():
        if name.endswith(("kernel", "embeddings")):
            values = truncated_normal(math.prod(weight.shape), key_for(seed, name))
            weight.assign(values.reshape(weight.shape) * np.float32(deviation))


def load_weights(
    weights: Mapping[str, Any], spec: ModelSpec, checkpoint: Checkpoint, quietly: bool = False
) -> list[str]:
    """Loads the whole encoder and any heads that the checkpoint has. Returns those it lacks."""
    loaded, fresh = set(), set()
    is_extended = spec.encoder.family != checkpoint.spec.encoder.family
    added = family_named(spec.encoder.family).added_weights if is_extended else {}
    for name, weight in weights.items():
        value = checkpoint.read(name)
        if value is not None and name.startswith("classifier."):
            value = _for_labels(value, spec, checkpoint.spec)
        if value is None:
            new = next((title for start, title in added.items() if name.startswith(start)), None)
            if name.startswith("encoder.") and not new:
                raise ShardmillError(
                    f"{checkpoint.name} lacks the encoder's weight {name}. Check that the config "
                    "is this checkpoint's own, and that the checkpoint is whole."
                )
            fresh.add(new or name.partition(".")[0])
            continue
        grows = name in _BY_PIECE and len(value) < weight.shape[0]
        if grows and value.shape[1:] == tuple(weight.shape[1:]):
            value = np.concatenate([value, weight.numpy()[len(value) :]])
        if value.shape != tuple(weight.shape):
            raise ShardmillError(
                f"In {checkpoint.name}, {checkpoint.own_name(name)} has the shape {value.shape}, "
                f"but the config asks for {tuple(weight.shape)}. Use the checkpoint's own config."
            )
        weight.assign(value)
        loaded.add(checkpoint.own_name(name))
    unused = checkpoint.archive.readers.keys() - loaded
    blocks = spec.encoder.num_hidden_groups * spec.encoder.inner_group_num
    last, beyond = (f"encoder.blocks.{number}." for number in (blocks - 1, blocks))
    further = (name.replace(last, beyond) for name in weights if name.startswith(last))
    if not unused.isdisjoint(map(checkpoint.own_name, further)):
        raise ShardmillError(
            f"{checkpoint.name} has more layers than its config says. Use the checkpoint's own "
            "config."
        )
    _log.log(
        logging.DEBUG if quietly else logging.INFO,
        "Loaded %d weights from %s. Fresh: %s. Unused: %s.",
        len(loaded),
        checkpoint.name,
        ", ".join(sorted(fresh)) or "none",
        quoted_list(_modules(unused), 6) or "none",
    )
    return sorted(fresh)


def _modules(names: Collection[str]) -> list[str]:
    """Shortens weights' names to those of their modules, three levels deep at most."""
    modules = (re.sub(r"[./][^./]*$", "", name) for name in names)
    return sorted({"".join(re.split(r"([./])", module)[:5]) for module in modules})


def _for_labels(value: Array, spec: ModelSpec, theirs: ModelSpec) -> Array | None:
    """Returns a classifier's weight in our labels' order, or None if it is for other labels."""
    if spec == theirs:
        return value
    places = match_labels(spec.labels, theirs.labels) if spec.labels and theirs.labels else [0]
    if spec.task != theirs.task or places is None:
        _log.info("The checkpoint's classifier is for other labels, so it starts fresh.")
        return None
    matched = tuple(theirs.labels[place] for place in places) if theirs.labels else None
    if matched and spec.labels and matched != spec.labels and value.ndim == 1:
        _log.info("The head for %s serves for %s.", quoted_list(matched), quoted_list(spec.labels))
    return value[..., places]
