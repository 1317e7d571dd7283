"""Starts a run, or goes on with the one in the output folder."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable
from typing import Any

from shardmill import files
from shardmill.errors import ShardmillError, counted
from shardmill.training.devices import bucket_width
from shardmill.training.failures import explaining_failures
from shardmill.training.feeding.batches import batches
from shardmill.training.feeding.order import Grouping
from shardmill.training.model.freezing import trainable
from shardmill.training.model.spec import ModelSpec
from shardmill.training.optimizers import OPTIMIZERS
from shardmill.training.running.checkpoints import Progress
from shardmill.training.running.folder import RESULTS, EarlierRun
from shardmill.training.running.journal import Journal
from shardmill.training.running.lesson import Lesson
from shardmill.training.running.loop import Loop, is_over
from shardmill.training.running.plan import Plan
from shardmill.training.running.setting_up import Setup
from shardmill.training.tasks import make_task
from shardmill.training.tasks.base import Task
from shardmill.training.updates import Updater
from shardmill.training.weights.loading import initialize, load
from shardmill.training.weights.locating import MODEL
from shardmill.training.weights.model_folder import save_model, save_spec, spec_to_json, step_of
from shardmill.training.weights.sources import open_source
from shardmill.version import VERSION

_log = logging.getLogger(__name__)


class Run:
    def __init__(self, setup: Setup, plan: Plan) -> None:
        self.setup, self.plan, self.config = setup, plan, setup.config
        self.progress = setup.earlier.progress if setup.earlier else Progress()

    def finish(self, lesson_for: Callable[[Task], Lesson]) -> dict[str, Any]:
        """Returns the contents of `eval_results.json`. `lesson_for` may make variables."""
        setup, plan = self.setup, self.plan
        earlier, devices = setup.earlier, setup.devices
        if earlier and earlier.results and is_over(plan, earlier.progress):
            return self._already_finished(earlier, earlier.results)
        if self.progress.step > plan.updates:
            raise ShardmillError(
                f"The run has made {self.progress.step:,} updates, and now only {plan.updates:,} "
                "are asked for. Raise --num_train_steps."
            )
        for sentence in plan.sentences(setup.dataset, devices):
            _log.info(sentence)
        for warning in plan.warnings(devices):
            _log.warning(warning)
        with (
            explaining_failures(setup.splits, plan.to_save_memory),
            contextlib.ExitStack() as stack,
        ):
            task, lesson, updater = self._build(lesson_for)
            if devices.agree(self.progress.step) != [self.progress.step]:
                raise ShardmillError(
                    "The workers see different checkpoints. Put --output_dir where all can read it."
                )
            journal = None
            if devices.chief:
                stack.enter_context(files.locked(setup.folder.root))
                if setup.folder.checkpoints.paths() != setup.checkpoints_seen:
                    raise setup.folder.another_run("it was saved while this one was starting")
                setup.folder.claim(self._description(), self.progress.step)
                journal = stack.enter_context(contextlib.closing(Journal(setup.folder)))
            stack.enter_context(setup.display.showing())
            return self._train(task, lesson, updater, journal)

    def _already_finished(self, earlier: EarlierRun, results: dict[str, Any]) -> dict[str, Any]:
        if changes := list(earlier.changes(self.config.recorded(), fixed=False)):
            raise self.setup.folder.another_run(f"it is finished, and {'; '.join(changes)}")
        step = earlier.progress.step
        way = "--early_stopping_patience" if step < self.plan.updates else "the steps or epochs"
        _log.info(f"This run is finished, after {step:,} updates. To go on, raise {way}.")
        return results

    def _build(self, lesson_for: Callable[[Task], Lesson]) -> tuple[Task, Lesson, Updater]:
        setup, config, spec = self.setup, self.config, self.plan.spec
        if config.dropout is not None:
            spec = dataclasses.replace(spec, encoder=spec.encoder.with_dropout(config.dropout))
        if (rate := config.classifier_dropout) is not None:
            encoder = dataclasses.replace(spec.encoder, classifier_dropout_prob=rate)
            spec = dataclasses.replace(spec, encoder=encoder)
        with setup.devices.strategy.scope():
            task = make_task(spec, config.precision)
            lesson, weights = lesson_for(task), task.weights()
            free = trainable(lesson.objective.weights(), config.freeze, spec.encoder)
            optimizer = OPTIMIZERS[config.optimizer](free, config.weight_decay, config.adam_epsilon)
            updater = Updater(task, optimizer, setup.devices, config, lesson.objective)
        task.encoder.recompute = config.gradient_checkpointing
        parts = (weights.keys(), weights.keys() & free.keys())
        sizes = [sum(math.prod(weights[name].shape) for name in names) for names in parts]
        _log.info(
            f"Model: {spec.encoder.family}, {counted(spec.encoder.num_hidden_layers, 'layer')} of "
            f"width {spec.encoder.hidden_size}; {sizes[0]:,} parameters, {sizes[1]:,} of them "
            "trained."
        )
        for remark in task.remarks_on_plan(
            setup.dataset, self.plan.updates, config.train_batch_size
        ):
            _log.info(remark)
        if setup.earlier:
            setup.folder.checkpoints.restore(self.progress, updater.state())
            self._announce_resuming(setup.earlier)
        else:
            initialize(task.random_weights(), spec.encoder.initializer_range, config.random_seed)
            if setup.source:
                task.warm_start(load(weights, spec, setup.source))
            lesson.start()
        return task, lesson, updater

    def _announce_resuming(self, earlier: EarlierRun) -> None:
        plan, step, before = self.plan, earlier.progress.step, earlier.description["updates"]
        _log.info(f"Resuming after update {step:,}.")
        changes = list(earlier.changes(self.config.recorded(), fixed=False))
        if before != plan.updates:
            changes.append(f"The run had {before:,} updates and now has {plan.updates:,}")
        if changes and step < plan.updates:
            _log.info(
                f"{'. '.join(changes)}. The learning rate follows the new schedule: it was "
                f"{earlier.progress.rate:.3g} at the last update, and is {plan.rate(step + 1):.3g} "
                "at the next."
            )

    def _description(self) -> dict[str, Any]:
        return {
            "shardmill": VERSION,
            "config": self.config.recorded(),
            "updates": self.plan.updates,
            "first_phase_updates": self.plan.first_phase,
            "data": self.setup.digests,
            "model": spec_to_json(self.plan.spec),
        }

    def _train(
        self, task: Task, lesson: Lesson, updater: Updater, journal: Journal | None
    ) -> dict[str, Any]:
        setup, config, progress = self.setup, self.config, self.progress
        devices = setup.devices
        train, *dev = setup.splits
        tokenizer, folder = setup.dataset.tokenizer, setup.folder.path(MODEL)

        def spec_after(scores: dict[str, Any] | None) -> ModelSpec:
            return task.spec_after(self.plan.spec, scores or {})

        def save() -> None:
            if devices.chief:
                weights = {name: one.numpy() for name, one in lesson.kept_weights.items()}
                save_model(folder, spec_after(progress.best), tokenizer, weights, progress.step)

        width = bucket_width(setup.dataset.manifest["max_seq_length"])
        stream = functools.partial(
            batches,
            train,
            (*task.token_features, *task.other_features),
            config.train_batch_size // devices.replicas,
            seed=config.random_seed,
            grouping=Grouping(config.train_batch_size, width) if config.length_buckets else None,
            start=progress.step * config.train_batch_size,
        )
        judged = dev and self.plan.first_phase < self.plan.updates
        Loop(
            plan=self.plan,
            progress=progress,
            devices=devices,
            updater=updater,
            checkpoints=setup.folder.checkpoints,
            journal=journal,
            display=setup.display,
            evaluate=functools.partial(lesson.score, config.max_eval_examples) if judged else None,
            goal=task.goal(setup.dataset),
            save_model=save,
        ).run(iter(devices.distribute(stream)))

        if progress.best is None:  # There is no dev split, or the run was cut before its first use.
            save()
        devices.agree(0)
        results = progress.best or {"step": progress.step, "examples": 0}
        step = step_of(folder)  # It differs if a checkpoint was lost.
        if dev and (results["examples"], results["step"]) != (dev[0].examples, step):
            load(lesson.kept_weights, self.plan.spec, open_source(folder))
            results = {"step": step, **lesson.score()}
        lesson.conclude(results)
        if devices.chief:
            save_spec(folder, spec_after(results))
            files.publish(setup.folder.path(RESULTS), files.json_bytes(results))
        devices.agree(0)
        _log.info(f"The model of update {results['step']:,} is in {folder}.")
        return results
