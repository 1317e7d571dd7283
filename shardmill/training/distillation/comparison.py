"""Sets a student beside its teacher: in score, size and speed."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

from shardmill import files
from shardmill.dataset.reading import Split
from shardmill.training.distillation.teacher import Teacher
from shardmill.training.inference import ModelRunner
from shardmill.training.run_context import RunContext
from shardmill.training.run_folder import COMPARISON
from shardmill.training.task_model import EvalSubset, TaskModel

_TIMED_ON_CPU, _TIMED_ON_ACCELERATOR = 128, 512

_log = logging.getLogger(__name__)


def compare(
    context: RunContext,
    student: TaskModel,
    kept_weights: Mapping[str, Any],
    teacher: Teacher,
    results: Mapping[str, Any],
) -> None:
    """Writes `comparison.json`. `results` are the student's."""
    split, size = context.scored_splits[0], context.config.eval_batch_size
    metric = student.comparison_metric(context.dataset)
    own, theirs = (ModelRunner(task, context.engine, size) for task in (student, teacher.task))
    _log.info("Comparing the student with its teacher.")
    scored = split.name != "train" and not teacher.lacking
    their_score = (
        theirs.score_splits(context.dataset, context.scored_splits)[metric] if scored else None
    )
    comparison = {
        "metric": metric,
        "student": _measure(own, context, kept_weights, split, results.get(metric)),
        "teacher": _measure(theirs, context, teacher.trained_weights(), split, their_score),
    }
    if context.engine.chief:
        files.publish(context.folder.path(COMPARISON), files.json_bytes(comparison))


def _measure(
    inference: ModelRunner,
    context: RunContext,
    weights: Mapping[str, Any],
    split: Split,
    score: float | None,
) -> dict[str, Any]:
    """The speed is that of the best of three passes, since the first one compiles."""
    most = _TIMED_ON_CPU if context.engine.kind == "CPU" else _TIMED_ON_ACCELERATOR
    sample, seconds = EvalSubset(min(most, split.examples)), math.inf
    for _ in range(3):
        started = time.perf_counter()
        for _ in inference.run(context.dataset, split, sample):
            pass
        seconds = min(seconds, time.perf_counter() - started)
    return {
        "score": score,
        "parameters": sum(math.prod(weight.shape) for weight in weights.values()),
        "examples_per_second": sample.examples / seconds,
    }


def lines_of(comparison: Mapping[str, Any]) -> Iterator[str]:
    rows = (
        ("score", f"dev {comparison['metric']}", ".4f"),
        ("parameters", "parameters", ","),
        ("examples_per_second", "examples a second", ",.0f"),
    )
    yield f"{'':24}{'student':>14}{'teacher':>14}{'ratio':>8}"
    for key, title, style in rows:
        own, theirs = (comparison[model][key] for model in ("student", "teacher"))
        cells = ("-" if value is None else format(value, style) for value in (own, theirs))
        ratio = f"{own / theirs:.2f}" if own is not None and theirs else "-"
        yield f"{title:24}{''.join(f'{cell:>14}' for cell in cells)}{ratio:>8}"
