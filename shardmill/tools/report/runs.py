"""Builds the report's section on a training run: its settings, scores and curves."""

import collections
import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from shardmill import files
from shardmill.dataset.folder import MANIFEST, RUN, RUN_METRICS, RUN_RESULTS
from shardmill.dataset.reading import Dataset
from shardmill.evaluation.analysis import ANALYSIS_FILE
from shardmill.evaluation.scores import is_detail
from shardmill.evaluation.summary import classes_table, metrics_table, warnings_about
from shardmill.tools.report import charts
from shardmill.tools.report.mistakes import mistakes_section

NOT_SCORES = {"step", "examples", "questions", "queries", "texts", "classes_predicted"}
_SETTINGS = ("init_checkpoint", "model_config", "train_batch_size", "learning_rate", "optimizer")


def runs_in(folder: str) -> list[str]:
    """Returns the folder if it is a run, or else the runs just inside it, as in a sweep."""
    if _holds_run(folder):
        return [folder]
    if files.exists(files.join(folder, MANIFEST)) or not files.is_folder(folder):
        return []
    inside = (files.join(folder, name) for name in sorted(files.list_folder(folder)))
    return [one for one in inside if files.is_folder(one) and _holds_run(one)]


def _holds_run(folder: str) -> bool:
    return any(files.size(files.join(folder, name)) is not None for name in (RUN, RUN_METRICS))


def run_section(folder: str, dataset: Dataset | None) -> dict[str, Any]:
    described, results = (object_in(files.join(folder, name)) for name in (RUN, RUN_RESULTS))
    by_metric: dict[str, dict[str, list[tuple[int, float]]]] = collections.defaultdict(dict)
    last = 0
    for last, split, name, value in points_in(files.join(folder, RUN_METRICS)):
        metric, _, source = name.partition("/")
        by_metric[metric].setdefault(f"{split} {source}".strip(), []).append((last, value))
    settings, scores = described.get("config") or {}, dict(numbers_in(results))
    own = dataset and {one.name: dataset.digest_of(one) for one in dataset.listed_splits()}
    return {
        "last": last,
        "planned": described.get("updates"),
        "other_data": own and any(own.get(n) != d for n, d in described.get("data", {}).items()),
        "settings": {name: settings[name] for name in _SETTINGS if settings.get(name) is not None},
        "results": {
            name: f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
            for name, value in scores.items()
            if f"ci_low/{name}" not in results
        },
        "tables": list(filter(None, (metrics_table(results), classes_table(results)))),
        "warnings": list(warnings_about(results, str(described.get("metric")))),
        "mistakes": mistakes_section(object_in(files.join(folder, ANALYSIS_FILE))),
        "curves": {name: charts.curves(by_metric[name]) for name in sorted(by_metric, key=_rank)},
    }


def _rank(metric: str) -> int:
    """Returns a sort key that puts the loss first, and the optimizer's metrics last."""
    return {"loss": 0, "learning_rate": 2, "gradient_norm": 2, "loss_scale": 2}.get(metric, 1)


def object_in(path: str) -> dict[str, Any]:
    found = files.read_json(path)
    return found if isinstance(found, dict) else {}


def points_in(path: str) -> Iterator[tuple[int, str, str, float]]:
    if not files.size(path):
        return
    with files.open_file(path) as lines:
        for line in lines:
            # If the trainer was killed, the last line may be incomplete.
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
                entry = json.loads(line)
                for split, values in (("train", entry), ("dev", entry.get("eval", {}))):
                    for name, value in numbers_in(values):
                        if name.partition("/")[0] not in NOT_SCORES:
                            yield int(entry["step"]), split, name, value


def numbers_in(values: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Leaves out the details of scores, such as their intervals."""
    plain = ((name, value) for name, value in values.items() if not is_detail(name))
    return ((n, v) for n, v in plain if isinstance(v, int | float) and math.isfinite(v))
