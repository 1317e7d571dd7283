"""A model's weights under another format's names: the tables that read it, used backwards."""

import dataclasses
from typing import Any

import numpy as np

from shardmill.errors import ShardmillError
from shardmill.training.tasks import make_task
from shardmill.training.weights.archives import Array
from shardmill.training.weights.loading import load
from shardmill.training.weights.names import NAMINGS
from shardmill.training.weights.sources import CARRIED, Source

_POOLER = ("pooler.dense.kernel", "pooler.dense.bias")


def renamed(source: Source, style: str) -> dict[str, tuple[str, Array]]:
    """Returns each weight's new name and value, by our name. A head that is absent stays so."""
    encoder, weights = source.spec.encoder, make_task(source.spec).weights()
    load(weights, source.spec, source, quietly=True)  # It refuses a config that does not fit.
    if not (naming := NAMINGS[style].get(encoder.family)):
        raise ShardmillError(f"{style}'s format has no {encoder.family}. Choose another --format.")
    found = {}
    for name in dict.fromkeys([*weights, *_POOLER]):
        if (value := source.read(name)) is None:
            continue
        if not (theirs := naming.find(name, encoder)):
            raise ShardmillError(
                f"{style}'s {encoder.family} has no place for {name}. Choose another --format."
            )
        found[name] = theirs[0], np.array(value.T if theirs[1] else value, order="C")
    return found


def carried(source: Source) -> dict[str, Any]:
    """Returns the keys that a config needs for the model to be the same when it is read back."""
    spec = dataclasses.asdict(source.spec)
    own: dict[str, Any] = {"shardmill": {key: spec[key] for key in ("task", *CARRIED)}}
    if labels := source.spec.labels:
        own["id2label"] = {str(number): label for number, label in enumerate(labels)}
    return own
