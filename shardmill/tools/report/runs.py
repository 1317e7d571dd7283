"""Builds the report's section on a training run: its settings, scores and curves."""

import collections
import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from shardmill import files
from shardmill.dataset.folder import RUN, RUN_METRICS, RUN_RESULTS
from shardmill.dataset.reading import Dataset
from shardmill.tools.report import charts

_NOT_CURVES = {"step", "examples", "questions"}
_SETTINGS = ("init_checkpoint", "model_config", "train_batch_size", "learning_rate", "optimizer")


def holds_run(folder: str) -> bool:
    return any(files.size(files.join(folder, name)) is not None for name in (RUN, RUN_METRICS))


def run_section(folder: str, dataset: Dataset | None) -> dict[str, Any]:
    described, results = (_object_in(files.join(folder, name)) for name in (RUN, RUN_RESULTS))
    by_metric: dict[str, dict[str, list[tuple[int, float]]]] = collections.defaultdict(dict)
    last = 0
    for last, split, name, value in _points(files.join(folder, RUN_METRICS)):
        metric, _, source = name.partition("/")
        by_metric[metric].setdefault(f"{split} {source}".strip(), []).append((last, value))
    settings = described.get("config") or {}
    own = dataset and {one.name: dataset.digest_of(one) for one in dataset.listed_splits()}
    return {
        "last": last,
        "planned": described.get("updates"),
        "other_data": own and any(own.get(n) != d for n, d in described.get("data", {}).items()),
        "settings": {name: settings[name] for name in _SETTINGS if settings.get(name) is not None},
        "results": {
            name: f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
            for name, value in _numbers(results)
        },
        "curves": {name: charts.curves(by_metric[name]) for name in sorted(by_metric, key=_rank)},
    }


def _rank(metric: str) -> int:
    """Returns a sort key that puts the loss first, and the optimizer's metrics last."""
    return {"loss": 0, "learning_rate": 2, "gradient_norm": 2, "loss_scale": 2}.get(metric, 1)


def _object_in(path: str) -> dict[str, Any]:
    found = files.read_json(path)
    return found if isinstance(found, dict) else {}


def _points(path: str) -> Iterator[tuple[int, str, str, float]]:
    if not files.size(path):
        return
    with files.open_file(path) as lines:
        for line in lines:
            # If the trainer was killed, the last line may be incomplete.
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
                entry = json.loads(line)
                for split, values in (("train", entry), ("dev", entry.get("eval", {}))):
                    for name, value in _numbers(values):
                        if name not in _NOT_CURVES:
                            yield int(entry["step"]), split, name, value


def _numbers(values: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    return ((n, v) for n, v in values.items() if isinstance(v, int | float) and math.isfinite(v))
