"""Sets a student beside its teacher: in score, size and speed."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

from shardmill import files
from shardmill.dataset.reading import Split
from shardmill.training.distilling.teacher import Teacher
from shardmill.training.inference import Inference
from shardmill.training.running.folder import COMPARISON
from shardmill.training.running.setting_up import Setup
from shardmill.training.tasks.base import Sample, Task

_TIMED_EXAMPLES = 512

_log = logging.getLogger(__name__)


def compare(
    setup: Setup,
    student: Task,
    kept_weights: Mapping[str, Any],
    teacher: Teacher,
    results: Mapping[str, Any],
) -> None:
    """Writes `comparison.json`. `results` are the student's."""
    split, size = setup.splits[-1], setup.config.eval_batch_size
    general = student.spec.task == "pretraining"
    metric = "masked_lm_accuracy" if general else student.goal(setup.dataset).metric
    own, theirs = (Inference(task, setup.devices, size) for task in (student, teacher.task))
    _log.info("Comparing the student with its teacher.")
    scored = split.name != "train" and not teacher.lacking
    their_score = theirs.score(setup.dataset, split)[metric] if scored else None
    comparison = {
        "metric": metric,
        "student": _measure(own, kept_weights, split, results.get(metric)),
        "teacher": _measure(theirs, teacher.trained_weights(), split, their_score),
    }
    if setup.devices.chief:
        files.publish(setup.folder.path(COMPARISON), files.json_bytes(comparison))


def _measure(
    inference: Inference, weights: Mapping[str, Any], split: Split, score: float | None
) -> dict[str, Any]:
    """The speed is that of the best of three passes, since the first one compiles."""
    sample, seconds = Sample(min(_TIMED_EXAMPLES, split.examples)), math.inf
    for _ in range(3):
        started = time.perf_counter()
        for _ in inference.run(split, sample):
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
