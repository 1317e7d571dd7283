"""Starts a run, or goes on with the one in the output folder."""

import contextlib
import dataclasses
import functools
import logging
import math
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from shardmill import files
from shardmill.config.training import TrainConfig
from shardmill.dataset.folder import RUN
from shardmill.dataset.reading import Dataset, open_dataset
from shardmill.errors import ShardmillError
from shardmill.training.devices import choose_devices
from shardmill.training.display import Display
from shardmill.training.failures import explaining_failures
from shardmill.training.feeding.batches import batches
from shardmill.training.inference import Inference
from shardmill.training.model.architecture import Architecture, architecture_named
from shardmill.training.model.freezing import trainable
from shardmill.training.model.spec import ModelSpec
from shardmill.training.models import as_asked, spec_to_train
from shardmill.training.optimizers import OPTIMIZERS
from shardmill.training.running.checkpoints import Progress
from shardmill.training.running.defaults import defaults_for
from shardmill.training.running.folder import RESULTS, EarlierRun, RunFolder
from shardmill.training.running.journal import Journal
from shardmill.training.running.loop import Loop, is_over
from shardmill.training.running.plan import Plan
from shardmill.training.tasks import make_task
from shardmill.training.tasks.base import Objective, Task
from shardmill.training.updates import Updater
from shardmill.training.weights.loading import initialize, load
from shardmill.training.weights.locating import MODEL
from shardmill.training.weights.model_folder import (
    save_model,
    save_spec,
    spec_from_json,
    spec_to_json,
    step_of,
)
from shardmill.training.weights.sources import Source, open_source
from shardmill.version import VERSION

_log = logging.getLogger(__name__)


Scorer = Callable[..., dict[str, Any]]
"""Scores the dev split. It may be given the size of a sample, and what to call between batches."""


class Run:
    """Making one checks everything that can be checked, and writes nothing."""

    inputs: ClassVar[tuple[str, ...]] = ("init_checkpoint",)
    """The settings that name models which the run reads."""

    def __init__(self, config: TrainConfig) -> None:
        self.dataset = open_dataset(config.data_dir)
        self.config = config = _with_defaults(config, self.dataset)
        _require_shapes(config, self.dataset)
        self.splits = [
            self.dataset.splits(name)[0]
            for name in ("train", "dev")
            if name == "train" or self.dataset.names_like(name)
        ]
        self.digests = {split.name: split.digest for split in self.splits}
        self.folder = RunFolder(files.locate(config.output_dir))
        _require_own_folder(self.folder, {name: getattr(config, name) for name in self.inputs})
        self.devices = choose_devices(config)
        self.earlier: EarlierRun | None = None
        self.checkpoints_seen = self.folder.checkpoints.paths()
        if config.overwrite:
            self.folder.require_replaceable()
        else:
            self.earlier = self.folder.earlier_run(config.recorded(), self.digests)
        self.progress = self.earlier.progress if self.earlier else Progress()
        self.source: Source | None = None
        self.plan = Plan.make(config, self._spec(), self.splits[0], self.devices.replicas)
        self.plan = self.plan.in_phases(self._first_phase(), self.earlier)

    def _encoder(self) -> Architecture:
        if self.source:
            return self.source.spec.encoder
        return architecture_named(self.config.model_config or "")

    def _first_phase(self) -> float:
        return 0.0

    def _objective(self, task: Task) -> Objective:
        return task

    def _start(self, task: Task) -> None:
        """Gives a new run its first weights."""
        spec = task.spec
        initialize(task.random_weights(), spec.encoder.initializer_range, self.config.random_seed)
        if self.source:
            task.warm_start(load(task.weights(), spec, self.source))

    def _kept_weights(self, task: Task) -> dict[str, Any]:
        return task.weights()

    def _scorer(self, task: Task, display: Display) -> Scorer:
        inference = Inference(task, self.devices, self.config.eval_batch_size, display.examples)
        return functools.partial(inference.score, self.dataset, self.splits[-1])

    def _conclude(self, task: Task, results: Mapping[str, Any]) -> None:
        """Writes whatever else a finished run has."""

    def _spec(self) -> ModelSpec:
        config = self.config
        if self.earlier:
            return spec_from_json(self.earlier.description["model"], self.folder.path(RUN))
        if config.init_checkpoint:
            self.source = open_source(config.init_checkpoint, config.model_config)
        by_cell = config.reset_position_index_per_cell
        return as_asked(spec_to_train(self.dataset, self._encoder(), self.source, by_cell), config)

    def finish(self) -> dict[str, Any]:
        plan, earlier, devices = self.plan, self.earlier, self.devices
        if earlier and earlier.results and is_over(plan, earlier.progress):
            return self._already_finished(earlier, earlier.results)
        if self.progress.step > plan.updates:
            raise ShardmillError(
                f"The run has made {self.progress.step:,} updates, and now only {plan.updates:,} "
                "are asked for. Raise --num_train_steps."
            )
        for sentence in plan.sentences(self.dataset, devices):
            _log.info(sentence)
        for warning in plan.warnings(devices):
            _log.warning(warning)
        with explaining_failures(self.splits, plan.to_save_memory), contextlib.ExitStack() as stack:
            task, updater = self._build()
            if devices.agree(self.progress.step) != [self.progress.step]:
                raise ShardmillError(
                    "The workers see different checkpoints. Put --output_dir where all can read it."
                )
            journal = None
            if devices.chief:
                stack.enter_context(files.locked(self.folder.root))
                if self.folder.checkpoints.paths() != self.checkpoints_seen:
                    raise self.folder.another_run("it was saved while this one was starting")
                self.folder.claim(self._description(), self.progress.step)
                journal = stack.enter_context(contextlib.closing(Journal(self.folder)))
            display = Display(self.config.progress and devices.chief)
            stack.enter_context(display.showing())
            return self._train(task, updater, journal, display)

    def _already_finished(self, earlier: EarlierRun, results: dict[str, Any]) -> dict[str, Any]:
        if changes := list(earlier.changes(self.config.recorded(), fixed=False)):
            raise self.folder.another_run(f"it is finished, and {'; '.join(changes)}")
        step = earlier.progress.step
        way = "--early_stopping_patience" if step < self.plan.updates else "the steps or epochs"
        _log.info(f"This run is finished, after {step:,} updates. To go on, raise {way}.")
        return results

    def _build(self) -> tuple[Task, Updater]:
        config, spec = self.config, self.plan.spec
        if config.dropout is not None:
            spec = dataclasses.replace(spec, encoder=spec.encoder.with_dropout(config.dropout))
        if (rate := config.classifier_dropout) is not None:
            encoder = dataclasses.replace(spec.encoder, classifier_dropout_prob=rate)
            spec = dataclasses.replace(spec, encoder=encoder)
        with self.devices.strategy.scope():
            task = make_task(spec, config.precision)
            objective, weights = self._objective(task), task.weights()
            free = trainable(objective.weights(), config.freeze, spec.encoder)
            optimizer = OPTIMIZERS[config.optimizer](free, config.weight_decay, config.adam_epsilon)
            updater = Updater(task, optimizer, self.devices, config, objective)
        task.encoder.recompute = config.gradient_checkpointing
        parts = (weights.keys(), weights.keys() & free.keys())
        sizes = [sum(math.prod(weights[name].shape) for name in names) for names in parts]
        _log.info(
            f"Model: {spec.encoder.family}, {spec.encoder.num_hidden_layers} layers of width "
            f"{spec.encoder.hidden_size}; {sizes[0]:,} parameters, {sizes[1]:,} of them trained."
        )
        for remark in task.remarks_on_plan(
            self.dataset, self.plan.updates, config.train_batch_size
        ):
            _log.info(remark)
        if self.earlier:
            self.folder.checkpoints.restore(self.progress, updater.state())
            self._announce_resuming(self.earlier)
        else:
            self._start(task)
        return task, updater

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
            "data": self.digests,
            "model": spec_to_json(self.plan.spec),
        }

    def _train(
        self, task: Task, updater: Updater, journal: Journal | None, display: Display
    ) -> dict[str, Any]:
        config, devices, progress = self.config, self.devices, self.progress
        train, *dev = self.splits
        tokenizer, folder = self.dataset.tokenizer, self.folder.path(MODEL)

        def spec_after(scores: dict[str, Any] | None) -> ModelSpec:
            return task.spec_after(self.plan.spec, scores or {})

        def save() -> None:
            if devices.chief:
                weights = {name: one.numpy() for name, one in self._kept_weights(task).items()}
                save_model(folder, spec_after(progress.best), tokenizer, weights, progress.step)

        stream = functools.partial(
            batches,
            train,
            (*task.token_features, *task.other_features),
            config.train_batch_size // devices.replicas,
            seed=config.random_seed,
            start=progress.step * config.train_batch_size,
        )
        score = self._scorer(task, display)
        judged = dev and self.plan.first_phase < self.plan.updates
        Loop(
            plan=self.plan,
            progress=progress,
            devices=devices,
            updater=updater,
            checkpoints=self.folder.checkpoints,
            journal=journal,
            display=display,
            evaluate=functools.partial(score, config.max_eval_examples) if judged else None,
            goal=task.goal(self.dataset),
            save_model=save,
        ).run(iter(devices.distribute(stream)))

        if progress.best is None:  # There is no dev split, or the run was cut before its first use.
            save()
        devices.agree(0)
        results = progress.best or {"step": progress.step, "examples": 0}
        step = step_of(folder)  # It differs if a checkpoint was lost.
        if dev and (results["examples"], results["step"]) != (dev[0].examples, step):
            load(self._kept_weights(task), self.plan.spec, open_source(folder))
            results = {"step": step, **score()}
        self._conclude(task, results)
        if devices.chief:
            save_spec(folder, spec_after(results))
            files.publish(self.folder.path(RESULTS), files.json_bytes(results))
        devices.agree(0)
        _log.info(f"The model of update {results['step']:,} is in {folder}.")
        return results


def _with_defaults(config: TrainConfig, dataset: Dataset) -> TrainConfig:
    usual = defaults_for(dataset.manifest.get("task_name"))
    names = ("warmup_proportion", "max_grad_norm")
    unset = {name: getattr(usual, name) for name in names if getattr(config, name) is None}
    return dataclasses.replace(config, **unset)


def _require_shapes(config: TrainConfig, dataset: Dataset) -> None:
    for name in ("max_seq_length", "max_predictions_per_seq"):
        asked, actual = getattr(config, name), dataset.manifest.get(name)
        if asked not in (None, actual):
            raise ShardmillError(
                f"The records in {dataset.root} have {name}={actual}, but the trainer was told "
                f"{asked}. Prepare them again, or leave --{name} out."
            )


def _require_own_folder(folder: RunFolder, inputs: Mapping[str, str | None]) -> None:
    if files.exists(folder.root) and not files.is_folder(folder.root):
        raise ShardmillError(f"--output_dir names the file {folder.root}. Name a folder.")
    root = os.path.realpath(folder.root)
    for flag, name in inputs.items():
        start = os.path.realpath(files.locate(name)) if name else ""
        if start == root or f"{start}/".startswith(files.join(root, MODEL, "")):
            raise ShardmillError(
                f"--output_dir holds --{flag}, which the run would replace. Choose another "
                "folder or, to go on with that run, repeat its own command."
            )
