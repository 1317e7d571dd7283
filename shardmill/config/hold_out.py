"""The fractions of the input that a command holds out as its dev and test splits."""

import dataclasses
from typing import Any

from shardmill.config.settings import Config, setting
from shardmill.errors import ShardmillError


def _fraction(split: str) -> float:
    field: float = setting(
        0.0,
        help=f"Fraction of the training input to hold out as the {split} split. Copies of a text "
        "stay on one side, and each label gets its share.",
        minimum=0,
        maximum=0.99,
        recorded_if_given=True,
    )
    return field


@dataclasses.dataclass(frozen=True, kw_only=True)
class FractionsConfig(Config):
    dev_fraction: float = _fraction("dev")
    test_fraction: float = _fraction("test")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dev_fraction + self.test_fraction >= 1:
            raise ShardmillError(
                "--dev_fraction and --test_fraction leave nothing to train on. Lower them."
            )

    def held_out(self) -> dict[str, float]:
        fractions = {"dev": self.dev_fraction, "test": self.test_fraction}
        return {split: fraction for split, fraction in fractions.items() if fraction}

    def masks_of_splits(self, draws: Any) -> dict[str, Any]:
        """Takes an array of numbers from 0 to 1. Dev gets the lowest, and test the highest."""
        fractions = self.held_out()
        held = {
            "dev": draws < fractions.get("dev", 0),
            "test": 1 - draws < fractions.get("test", 0),
        }
        return {"train": ~(held["dev"] | held["test"]), **{name: held[name] for name in fractions}}
