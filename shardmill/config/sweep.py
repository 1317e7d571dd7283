"""The settings of `sweep`."""

import dataclasses
import itertools
import math
from typing import Any

from shardmill.config.settings import Names, paths_of, setting
from shardmill.config.training import TrainConfig, TrainerConfig
from shardmill.errors import ShardmillError

MAX_RUNS = 1000
_FIXED = ("output_dir", "overwrite", "engine", "grid", "metric")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepConfig(TrainConfig):
    """Trains a run for each combination of some settings, and names the best."""

    output_dir: str = setting(help="Folder for the runs: local, s3:// or gs://.", recorded=False)
    grid: Names = setting(
        help="A flag of train and its values, as in learning_rate=1e-4,3e-4 or random_seed=1,2,3. "
        "Repeat it for more flags.",
        prose=True,
        recorded=False,
    )

    def __post_init__(self) -> None:
        if any("init_checkpoint" in one or "model_config" in one for one in self.points()):
            TrainerConfig.__post_init__(self)
        else:
            super().__post_init__()

    def points(self) -> list[dict[str, Any]]:
        """Returns the settings that differ between the runs, for each run."""
        known = {one.name: one for one in self.settings() if one.name not in _FIXED}
        axes: dict[str, list[Any]] = {}
        for given in paths_of(self.grid):
            flag, _, values = given.partition("=")
            if (name := flag.strip().lstrip("-")) not in known or name in axes or not values:
                raise ShardmillError(
                    f"--grid is {given!r}. Give one of train's flags once, with its values, as in "
                    f"--grid=learning_rate=1e-4,3e-4. It cannot be {', '.join(_FIXED)}."
                )
            parsed = (
                known[name].check(known[name].parse(one.strip())) for one in values.split(",")
            )
            axes[name] = list(dict.fromkeys(parsed))
        if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
            raise ShardmillError(
                f"The grid has {count:,} runs, and the limit is {MAX_RUNS:,}. Give fewer values."
            )
        return [
            dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
        ]
