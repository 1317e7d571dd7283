"""Builds the report's section on several runs: how they differ, their scores, and their curves."""

import collections
import os
import statistics
from collections.abc import Sequence
from typing import Any

from shardmill import files
from shardmill.dataset.folder import RUN, RUN_METRICS, RUN_RESULTS
from shardmill.evaluation.comparison import Group, Run, groups_table, ranked_groups
from shardmill.tools.report import charts
from shardmill.tools.report.runs import NOT_SCORES, numbers_in, object_in, points_in

_MAX_CURVES = 8


def comparison_section(folders: Sequence[str]) -> dict[str, Any]:
    """Ranks the runs by the first one's metric. A curve is the mean over a group's seeds."""
    described = [object_in(files.join(folder, RUN)) for folder in folders]
    runs = list(map(_run_of, folders, described))
    metric = str(described[0].get("metric") or "loss")
    groups = ranked_groups(runs, metric)
    others = (name for run in runs for name in run.scores if "/" not in name)
    metrics = [name for name in dict.fromkeys([metric, *others]) if name not in NOT_SCORES]
    table, curves = groups_table(groups, metrics), {}
    for number, row in enumerate(table[1:], 1):
        row[0] = f"{number}. {row[0]}"
    means = {str(n): _mean_curves(group) for n, group in enumerate(groups[:_MAX_CURVES], 1)}
    for key in dict.fromkeys([("dev", metric), ("dev", "loss"), ("train", "loss")]):
        if series := {number: own[key] for number, own in means.items() if key in own}:
            curves[" ".join(key)] = charts.curves(series)
    return {
        "table": table,
        "curves": curves,
        "best": (best := groups[0].runs[0].folder),
        "best_name": os.path.basename(best),
        "unfinished": [os.path.basename(run.folder) for run in runs if not run.scores],
        "other_dev": len({str((one.get("data") or {}).get("dev")) for one in described}) > 1,
    }


def _run_of(folder: str, described: dict[str, Any]) -> Run:
    others = {"updates": described.get("updates"), "data_dir": described.get("data_dir")}
    scores = dict(numbers_in(object_in(files.join(folder, RUN_RESULTS))))
    return Run(folder, (described.get("config") or {}) | others, scores)


def _mean_curves(group: Group) -> dict[tuple[str, str], list[tuple[int, float]]]:
    values = collections.defaultdict[tuple[str, str, int], list[float]](list)
    for run in group.runs:
        for step, split, name, value in points_in(files.join(run.folder, RUN_METRICS)):
            values[split, name, step].append(value)
    curves = collections.defaultdict(list)
    for (split, name, step), own in sorted(values.items()):
        curves[split, name].append((step, statistics.fmean(own)))
    return dict(curves)
