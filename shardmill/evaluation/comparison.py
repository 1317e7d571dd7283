"""Compares runs. Those that differ only in their seed form a group."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.errors import printable
from shardmill.evaluation.scores import is_lower_better
from shardmill.evaluation.summary import TextTable

SEED = "random_seed"


@dataclasses.dataclass(frozen=True)
class Run:
    folder: str
    settings: Mapping[str, Any]
    scores: Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Group:
    """`settings` are those in which the groups differ."""

    settings: Mapping[str, Any]
    runs: list[Run]

    @property
    def title(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items()) or "all runs"

    def values(self, metric: str) -> list[float]:
        return [run.scores[metric] for run in self.runs if metric in run.scores]

    def shown(self, metric: str) -> str:
        if len(values := self.values(metric)) < 2:
            return "".join(f"{value:.4f}" for value in values)
        return f"{statistics.mean(values):.4f} ± {statistics.stdev(values):.4f}"


def ranked_groups(runs: Sequence[Run], metric: str) -> list[Group]:
    """Returns the groups from the best mean to the worst, each with its best run first."""
    names = dict.fromkeys(name for run in runs for name in run.settings if name != SEED)
    differing = [n for n in names if len({repr(run.settings.get(n)) for run in runs}) > 1]
    sign, groups = 1 if is_lower_better(metric) else -1, dict[str, Group]()

    def rank(values: Sequence[float]) -> tuple[bool, float]:
        return not values, sign * statistics.mean(values or [0])

    for run in sorted(runs, key=lambda run: rank(Group({}, [run]).values(metric))):
        own = {name: run.settings.get(name) for name in differing}
        groups.setdefault(repr(own), Group(own, [])).runs.append(run)
    return sorted(groups.values(), key=lambda group: rank(group.values(metric)))


def groups_table(groups: Sequence[Group], metrics: Sequence[str]) -> TextTable:
    """Gives each metric's mean and standard deviation over a group's seeds."""
    rows = ([printable(g.title), str(len(g.runs)), *map(g.shown, metrics)] for g in groups)
    return [["", "runs", *metrics], *rows]
