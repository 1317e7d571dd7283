"""`sweep`: a run for each point of a grid, one after another."""

import logging
import re
import statistics
import zlib
from collections.abc import Mapping
from typing import Any

from shardmill import files
from shardmill.config.sweep import SweepConfig
from shardmill.config.training import TrainConfig
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import RUN, SWEEP
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.evaluation.comparison import Run, groups_table, ranked_groups
from shardmill.evaluation.summary import log_table
from shardmill.tasks import registry
from shardmill.training.loop import Diverged
from shardmill.training.train import train

_MAX_NAME = 200

_log = logging.getLogger(__name__)


@explaining_os_errors()
def sweep(config: SweepConfig) -> dict[str, Any]:
    """Each run resumes as `train` does, so a finished one is only read."""
    root, points = files.locate(config.output_dir), config.points()
    configs = [_config_of(config, point, files.join(root, _name_of(point))) for point in points]
    for data_dir in {one.data_dir for one in configs}:
        open_dataset(data_dir).listed_splits("dev")
    runs, diverged = [], []
    for number, (point, own) in enumerate(zip(points, configs, strict=True), 1):
        _log.info("Run %d of %d: %s", number, len(points), _name_of(point))
        try:
            runs.append(Run(own.output_dir, point, train(own)))
        except Diverged as error:
            _log.warning("%s is left out. %s", _name_of(point), error)
            diverged.append(own.output_dir)
    if not runs:
        raise ShardmillError("Every run diverged. Give lower values of learning_rate.")
    metric = files.read_json(files.join(runs[0].folder, RUN))["metric"]
    best, *_ = groups = ranked_groups(runs, metric)
    log_table(groups_table(groups, [metric]))
    _log.info("The best run is %s.", best.runs[0].folder)
    result = {
        "metric": metric,
        "best_run": best.runs[0].folder,
        "best_settings": dict(best.runs[0].settings),
        "best_mean": statistics.mean(best.values(metric)),
        "runs": [
            {"run": run.folder, "settings": dict(run.settings), metric: run.scores[metric]}
            for run in runs
        ],
        "diverged": diverged,
    }
    files.publish(files.join(root, SWEEP), files.json_bytes(result))
    return result


def _config_of(config: SweepConfig, point: Mapping[str, Any], folder: str) -> TrainConfig:
    kind: type[TrainConfig] = registry.with_task_options(TrainConfig)
    shared = {one.name: getattr(config, one.name, one.default) for one in kind.settings()}
    return kind(**{**shared, **point, "output_dir": folder})


def _name_of(point: Mapping[str, Any]) -> str:
    """Returns a folder's name. If that is not the settings' own text, it ends with a checksum."""
    whole = "_".join(f"{name}-{value}" for name, value in point.items())
    name = re.sub(r"[^\w.+-]", "_", whole, flags=re.ASCII)[:_MAX_NAME]
    return name if name == whole else f"{name}-{zlib.crc32(ascii(whole).encode()):08x}"
