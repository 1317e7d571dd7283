"""Renames each weight for another format, with the same table that loading that format uses."""

from typing import Any

import numpy as np

from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.archives import Array
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.models.checkpoints.model_folder import exported_keys, spec_to_json
from shardmill.models.families import family_named
from shardmill.tasks import registry
from shardmill.training.model_loading import make_model

_POOLER = ("pooler.dense.kernel", "pooler.dense.bias")


def renamed(checkpoint: Checkpoint, style: str) -> dict[str, tuple[str, Array]]:
    """Returns each weight's new name and value, by our name. A head that is absent stays so."""
    encoder, model = checkpoint.spec.encoder, make_model(checkpoint.spec)
    weights = model.weights()
    load_weights(
        weights, checkpoint.spec, checkpoint, quietly=True
    )  # It refuses a config that does not fit.
    family = family_named(encoder.family)
    if not (naming := family.weight_names(encoder, style)):
        raise ShardmillError(f"{style}'s format has no {encoder.family}. Choose another --format.")
    heads = registry.task_named(checkpoint.spec.task).heads()
    naming = naming.with_exact(heads.names_in(style, family))
    found: dict[str, tuple[str, Array]] = {}
    pooler = _POOLER * ("pooler." in family.base_model_parts)
    for name in dict.fromkeys([*weights, *pooler, *model.carried_weight_names()]):
        if (value := checkpoint.read(name)) is None:
            continue
        theirs = naming.find(name, encoder)
        if theirs and any(theirs[0] == taken for taken, _ in found.values()):
            theirs = naming.with_spares().find(name, encoder)
        if not theirs:
            raise ShardmillError(
                f"{style}'s {encoder.family} has no place for {name}. Choose another --format."
            )
        value = family.exported_weight(name, value)
        found[name] = theirs[0], np.array(value.T if theirs[1] else value, order="C")
    return found


def round_trip_keys(checkpoint: Checkpoint) -> dict[str, Any]:
    """Returns the keys that a config needs for the model to be the same when it is read back."""
    spec, keys = spec_to_json(checkpoint.spec), ("task", *exported_keys(checkpoint.spec))
    own: dict[str, Any] = {"shardmill": {key: spec[key] for key in keys}}
    if labels := checkpoint.spec.labels:
        own["id2label"] = {str(number): label for number, label in enumerate(labels)}
    return own
