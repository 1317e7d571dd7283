"""The outer loop: when to log, evaluate, save and stop. It knows no task."""

import contextlib
import copy
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import Interrupted, ShardmillError
from shardmill.evaluation.scores import is_detail
from shardmill.files import Lock
from shardmill.training.background_writer import BackgroundWriter
from shardmill.training.checkpoint_manager import CheckpointManager, TrainerState
from shardmill.training.display import ProgressDisplay
from shardmill.training.engines.accelerators import peak_flops
from shardmill.training.engines.base import Engine, RunUpdates, Update
from shardmill.training.feed import Prefetcher
from shardmill.training.loss_monitor import LossMonitor
from shardmill.training.metrics_writer import MetricsWriter
from shardmill.training.plan import TrainingPlan
from shardmill.training.task_model import BestMetric
from shardmill.training.throughput import Throughput, describe_rates
from shardmill.training.train_step import TrainStep

_CALL_SECONDS = 1.0  # Long enough to hide Python, and short enough to answer a signal.
_MAX_UPDATES_IN_A_CALL = 100
_KEPT_LINES, _SHOWN_SCORES = 10, 7

_log = logging.getLogger(__name__)


class Diverged(ShardmillError):
    """A loss, a gradient or a weight is no longer finite."""


def is_over(plan: TrainingPlan, progress: TrainerState) -> bool:
    patience = plan.config.early_stopping_patience or math.inf
    return not progress.pending and (progress.step >= plan.updates or progress.stale >= patience)


@dataclasses.dataclass
class Loop:
    """Only the chief writes metrics and saves. Without a dev split there is no `evaluate`."""

    plan: TrainingPlan
    progress: TrainerState
    engine: Engine
    train_step: TrainStep
    run_updates: RunUpdates
    batches: Prefetcher
    checkpoints: CheckpointManager
    metrics_writer: MetricsWriter | None
    display: ProgressDisplay
    evaluate: Callable[[Callable[[], None]], dict[str, Any]] | None
    best_metric: BestMetric
    lock: Lock
    save_model: Callable[[TrainerState, Mapping[str, NDArray[Any]]], None]
    """Takes the progress and the values of the state at one moment."""

    def run(self) -> None:
        plan, progress, engine = self.plan, self.progress, self.engine
        peak = 1e12 * (plan.config.peak_tflops or 0) or peak_flops(engine.model)
        self._throughput = Throughput(peak and peak * engine.replicas, engine.workers)
        self._saved, self._rates, pace = progress.step, dict[str, float](), 1
        with _noting_signals() as self._signals, BackgroundWriter() as self._writer:
            if progress.step and self._is_kept_model():  # A kill may have come before the model.
                self.save_model(progress, engine.fetch(self.train_step.weights))
            if progress.pending:
                self._pause(progress.step, progress.pending)
            while not is_over(plan, progress):
                self._stop_if_asked()
                first, started = progress.step, time.monotonic()
                steps = range(first, self._next_pause(pace))
                rows = self.run_updates(map(self._next_update, steps)).tolist()
                self._throughput.seconds += (elapsed := time.monotonic() - started)
                (seconds,) = engine.all_mean(elapsed / len(steps))
                pace = max(1, min(int(_CALL_SECONDS / seconds), _MAX_UPDATES_IN_A_CALL))
                for row in rows:
                    self._note(report := dict(zip(self.train_step.report_names, row, strict=True)))
                self._pause(first, report)
        if progress.step < plan.updates:
            _log.info("Stopping early: %d evaluations brought no better score.", progress.stale)

    def _next_update(self, done: int) -> Update:
        started, batch = time.monotonic(), self.batches.next()
        self._throughput.waiting_seconds += time.monotonic() - started
        self._throughput.tokens += batch.tokens
        self._throughput.flops += batch.flops
        return batch.on_devices, done, self.plan.rate(done + 1)

    def _stop_if_asked(self) -> None:
        if self.engine.all_mean(len(self._signals)) != [0]:
            self._save()
            self._writer.wait()
            self.engine.all_mean(0)
            raise Interrupted(
                f"Stopped, with update {self.progress.step:,} saved. Run the same command again "
                "to go on.",
                self._signals[0] if self._signals else signal.SIGTERM,
            )

    def _next_pause(self, pace: int) -> int:
        config, step = self.plan.config, self.progress.step
        periods = (config.log_steps, config.save_checkpoints_steps, self.plan.eval_steps)
        return min(step + pace, self.plan.updates, *((step // n + 1) * n for n in periods))

    def _note(self, report: Mapping[str, float]) -> None:
        progress, loss = self.progress, report["loss"]
        overflowed = report.get("loss_scale", 1) > 1  # Then a lower scale will be tried.
        if not (math.isfinite(loss) and (overflowed or math.isfinite(report["gradient_norm"]))):
            raise self._diverged("gradient" if math.isfinite(loss) else "loss", progress.step + 1)
        progress.step, progress.rate = progress.step + 1, self.plan.rate(progress.step + 1)
        progress.unlogged_steps += 1
        for name in (name for name in report if name.endswith("loss")):
            progress.unlogged[name] = progress.unlogged.get(name, 0.0) + report[name]
        if warning := progress.loss_monitor.add(loss):
            _log.warning("At update %d: %s", progress.step, warning)
        if progress.step == self.plan.first_phase:
            progress.loss_monitor = LossMonitor()  # From here on it is another loss.

    def _diverged(self, what: str, step: int) -> Diverged:
        self._writer.wait()
        kept = "No checkpoint was saved yet"
        if self._saved:
            kept = f"The checkpoint of update {self._saved:,} is intact"
        precision = " or another --precision" * (self.plan.config.precision == "mixed_float16")
        return Diverged(
            f"The {what} is not finite at update {step:,}. {kept}. Run the command again with a "
            f"--learning_rate below {self.plan.peak_rate:g}{precision}."
        )

    def _pause(self, since: int, report: dict[str, float]) -> None:
        """Does what is due after a call."""
        plan, progress, step = self.plan, self.progress, self.progress.step

        def due(period: int) -> bool:
            return step % period == 0 or step == plan.updates

        scores, progress.pending = None, report
        if self.evaluate and step > plan.first_phase and due(plan.eval_steps):
            whole = self._update_best(self.evaluate(self._stop_if_asked))
            scores = {
                name: value
                for name, value in whole.items()
                if name == self.best_metric.metric
                or not (is_detail(name) or isinstance(value, str))
            }
        progress.pending = None
        means = {name: total / progress.unlogged_steps for name, total in progress.unlogged.items()}
        if scores or due(plan.config.log_steps):
            progress.unlogged, progress.unlogged_steps = {}, 0
            self._rates = self._throughput.take()
            if self.metrics_writer:
                self.metrics_writer.write(
                    step, report | means | {"learning_rate": progress.rate} | self._rates, scores
                )
        self.display.advance(
            "Update",
            step,
            plan.updates,
            f"loss {means['loss']:.4f}",
            *describe_rates(self._rates),
            examples=plan.config.train_batch_size,
            keep=not since
            or step * _KEPT_LINES // plan.updates > since * _KEPT_LINES // plan.updates,
        )
        if scores:
            names = [name for name in scores if isinstance(scores[name], float)][:_SHOWN_SCORES]
            names += [self.best_metric.metric] * (self.best_metric.metric not in names)
            shown = ", ".join(f"{name} {scores[name]:.4f}" for name in names)
            self.display.say(f"Dev at {step:,}: {shown}{'' if progress.stale else ' (best)'}")
        if scores or due(plan.config.save_checkpoints_steps):
            self._save()

    def _update_best(self, scores: dict[str, Any]) -> dict[str, Any]:
        progress, metric = self.progress, self.best_metric.metric
        if not math.isfinite(scores["loss"]):
            raise self._diverged("dev loss", progress.step)
        if progress.best is None or self.best_metric.prefers(scores[metric], progress.best[metric]):
            progress.best, progress.stale = {"step": progress.step, **scores}, 0
        else:
            progress.stale += 1
        return scores

    def _is_kept_model(self) -> bool:
        best = self.progress.best
        return self.evaluate is None or (best is not None and best["step"] == self.progress.step)

    def _save(self) -> None:
        """Only the copy to the host holds the updates up. The files are written meanwhile."""
        self._writer.wait()
        values = self.engine.fetch(self.train_step.state)
        # A loss would show this only at the next update.
        if not all(np.isfinite(values[name]).all() for name in self.train_step.weights):
            raise self._diverged("model", self.progress.step)
        self._saved, is_kept = self.progress.step, self._is_kept_model()
        if not self.metrics_writer:
            return
        self.metrics_writer.flush()
        progress = copy.deepcopy(self.progress)

        def write() -> None:
            self.lock.require_held()
            self.checkpoints.save(progress, self.train_step.stored(values))
            if is_kept:
                self.save_model(progress, values)

        self._writer.start(write)


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Lists SIGTERM and Ctrl-C instead of obeying them. A second Ctrl-C is obeyed."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    allowed = threading.current_thread() is threading.main_thread()
    previous = {n: signal.signal(n, note) for n in (signal.SIGTERM, signal.SIGINT) if allowed}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
