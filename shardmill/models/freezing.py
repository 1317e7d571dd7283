"""Which weights a run leaves as they are."""

from collections.abc import Mapping
from typing import Any

from shardmill.errors import ShardmillError
from shardmill.models.config import EncoderConfig


def trainable(weights: Mapping[str, Any], freeze: str, encoder: EncoderConfig) -> dict[str, Any]:
    """Returns the weights that `--freeze` leaves free."""
    total = encoder.num_hidden_layers
    layers = {"none": None, "embeddings": 0, "encoder": total}.get(freeze, freeze)
    if layers is None:
        return dict(weights)
    if (count := int(layers)) > total:
        raise ShardmillError(
            f"--freeze is {count}, but the last layer is number {total}. Lower it."
        )
    frozen = set(encoder.blocks_of(range(count)))
    if frozen & set(encoder.blocks_of(range(count, total))):
        raise ShardmillError(
            f"--freeze is {count}, but those layers share their weights with later ones. "
            "Pass --freeze=embeddings or --freeze=encoder."
        )
    fixed = (
        *["encoder."] * (count == total),
        "encoder.embeddings.",
        "encoder.projection.",
        *(f"encoder.blocks.{n}." for n in frozen),
    )
    return {name: weight for name, weight in weights.items() if not name.startswith(fixed)}
