"""Starts a run, or goes on with the one in the output folder."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from shardmill import files
from shardmill.errors import ShardmillError, counted
from shardmill.evaluation.analysis import ANALYSIS_FILE
from shardmill.evaluation.scores import ANALYSIS, require_metric
from shardmill.evaluation.summary import log_scores
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.loading import initialize_weights, load_weights
from shardmill.models.checkpoints.locating import MODEL
from shardmill.models.checkpoints.model_folder import save_model, save_spec, spec_to_json, step_of
from shardmill.models.freezing import trainable
from shardmill.models.spec import ModelSpec
from shardmill.training.carried_weights import carried_weights, save_carried_weights
from shardmill.training.checkpoint_manager import TrainerState
from shardmill.training.feed import Prefetcher, training_batches
from shardmill.training.loop import Loop, is_over
from shardmill.training.metrics_writer import MetricsWriter
from shardmill.training.model_loading import make_model
from shardmill.training.plan import TrainingPlan
from shardmill.training.run_context import RunContext
from shardmill.training.run_folder import RESULTS, EarlierRun
from shardmill.training.task_model import TaskModel
from shardmill.training.train_step import TrainStep
from shardmill.training.training_setup import TrainingSetup
from shardmill.version import VERSION

_log = logging.getLogger(__name__)


class Trainer:
    """`facts` go into `run.json`, beside what every run has there."""

    def __init__(self, context: RunContext, plan: TrainingPlan, **facts: Any) -> None:
        self.context, self.plan, self.config, self._facts = context, plan, context.config, facts
        self.progress = context.earlier.progress if context.earlier else TrainerState()

    def finish(self, make_setup: Callable[[TaskModel], TrainingSetup]) -> dict[str, Any]:
        """Returns the contents of `eval_results.json`. `make_setup` may make variables."""
        context, plan = self.context, self.plan
        earlier, engine = context.earlier, context.engine
        if earlier and earlier.results and is_over(plan, earlier.progress):
            return self._already_finished(earlier, earlier.results)
        if self.progress.step > plan.updates:
            raise ShardmillError(
                f"The run has made {self.progress.step:,} updates, and now only {plan.updates:,} "
                "are asked for. Raise --num_train_steps."
            )
        for sentence in plan.sentences(context.dataset, context.splits[0], engine):
            _log.info(sentence)
        for warning in plan.warnings(engine):
            _log.warning(warning)
        with (
            engine.explaining_failures(plan.to_save_memory),
            contextlib.ExitStack() as stack,
        ):
            task, setup, train_step = self._build(make_setup)
            self._metric = context.best_metric(task)
            if self.config.metric:  # A misspelt name must not show only after the first epoch.
                require_metric(self.config.metric, setup.score(self.config.max_eval_examples))
            if engine.all_mean(self.progress.step) != [self.progress.step]:
                raise ShardmillError(
                    "The workers see different checkpoints. Put --output_dir where all can read it."
                )
            metrics_writer, self._lock = None, files.Lock(context.folder.root)
            if engine.chief:
                self._lock = stack.enter_context(files.locked(context.folder.root))
                if context.folder.checkpoints.paths() != context.checkpoints_seen:
                    raise context.folder.another_run("it was saved while this one was starting")
                context.folder.claim(self._description(), self.progress.step)
                self._carried = carried_weights(task, context.checkpoint, context.folder.root)
                save_carried_weights(self._carried, context.folder.root)
                metrics_writer = stack.enter_context(
                    contextlib.closing(MetricsWriter(context.folder))
                )
            stack.enter_context(context.display.showing())
            return self._train(task, setup, train_step, metrics_writer)

    def _already_finished(self, earlier: EarlierRun, results: dict[str, Any]) -> dict[str, Any]:
        if changes := list(earlier.changes(self.config.recorded(), fixed=False)):
            raise self.context.folder.another_run(f"it is finished, and {'; '.join(changes)}")
        step = earlier.progress.step
        way = "--early_stopping_patience" if step < self.plan.updates else "the steps or epochs"
        _log.info(f"This run is finished, after {step:,} updates. To go on, raise {way}.")
        return results

    def _build(
        self, make_setup: Callable[[TaskModel], TrainingSetup]
    ) -> tuple[TaskModel, TrainingSetup, TrainStep]:
        context, config, spec = self.context, self.config, self.plan.spec
        if config.dropout is not None:
            spec = dataclasses.replace(spec, encoder=spec.encoder.with_dropout(config.dropout))
        if (rate := config.classifier_dropout) is not None:
            encoder = dataclasses.replace(spec.encoder, classifier_dropout_prob=rate)
            spec = dataclasses.replace(spec, encoder=encoder)
        with context.engine.scope():
            task = make_model(spec, config.precision)
            task.use_dataset(context.dataset, config)
            setup, weights = make_setup(task), task.weights()
            trained = trainable(setup.objective.weights(), config.freeze, spec.encoder)
            train_step = TrainStep(setup.objective, trained, config)
        task.encoder.recompute = config.gradient_checkpointing
        parts = (weights.keys(), weights.keys() & trained.keys())
        sizes = [sum(math.prod(weights[name].shape) for name in names) for names in parts]
        _log.info(
            f"Model: {spec.encoder.family}, {counted(spec.encoder.num_hidden_layers, 'layer')} of "
            f"width {spec.encoder.hidden_size}; {sizes[0]:,} parameters, {sizes[1]:,} of them "
            "trained."
        )
        for remark in task.describe_run(
            context.dataset, self.plan.updates, config.train_batch_size
        ):
            _log.info(remark)
        with context.engine.scope():
            if context.earlier:
                context.folder.checkpoints.restore(self.progress, train_step.state)
                self._announce_resuming(context.earlier)
            else:
                initialize_weights(
                    task.random_weights(), spec.encoder.initializer_range, config.random_seed
                )
                task.encoder.scale_fresh_weights()
                if context.checkpoint:
                    task.warm_start(load_weights(weights, spec, context.checkpoint))
                setup.start()
        return task, setup, train_step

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
        """`config` has the values in use, and `defaults` names those that no flag gave."""
        given, encoder = self.config.recorded(), self.plan.spec.encoder
        usual = {
            "learning_rate": self.plan.peak_rate,
            "metric": self._metric.metric,
            "dropout": encoder.hidden_dropout_prob,
            "classifier_dropout": given["dropout"],
        }
        if usual["classifier_dropout"] is None:
            usual["classifier_dropout"] = encoder.classifier_dropout_prob
        chosen = {name: value for name, value in usual.items() if given[name] is None}
        return {
            "shardmill": VERSION,
            "config": given | chosen,
            "defaults": list(chosen),
            "metric": self._metric.metric,
            "updates": self.plan.updates,
            "first_phase_updates": self.plan.first_phase,
            "data": self.context.digests,
            "data_dir": self.context.dataset.root,
            "model": spec_to_json(self.plan.spec),
            **self._facts,
        }

    def _train(
        self,
        task: TaskModel,
        setup: TrainingSetup,
        train_step: TrainStep,
        metrics_writer: MetricsWriter | None,
    ) -> dict[str, Any]:
        context, config, progress = self.context, self.config, self.progress
        engine = context.engine
        train, *dev = context.splits
        train = setup.make_split() if setup.make_split else train
        tokenizer, folder = context.dataset.tokenizer, context.folder.path(MODEL)

        def spec_after(scores: dict[str, Any] | None) -> ModelSpec:
            return task.spec_after(self.plan.spec, scores or {}).with_params(metric=config.metric)

        def save(then: TrainerState, state: Mapping[str, NDArray[Any]]) -> None:
            if engine.chief:
                self._lock.require_held()
                weights = {n: state[f"model/{n}"] for n in setup.kept_weights} | self._carried
                save_model(folder, spec_after(then.best), tokenizer, weights, then.step)

        batches = training_batches(
            context.dataset, train, task, setup.objective, engine, self.plan, progress.step
        )
        judged = dev and self.plan.first_phase < self.plan.updates
        with contextlib.closing(Prefetcher(batches)) as prefetcher:
            Loop(
                plan=self.plan,
                progress=progress,
                engine=engine,
                train_step=train_step,
                run_updates=engine.compile_updates(train_step, task.trimmed_features),
                batches=prefetcher,
                checkpoints=context.folder.checkpoints,
                metrics_writer=metrics_writer,
                display=context.display,
                evaluate=functools.partial(setup.score, config.max_eval_examples)
                if judged
                else None,
                best_metric=self._metric,
                save_model=save,
                lock=self._lock,
            ).run()

        if progress.best is None:  # There is no dev split, or the run was cut before its first use.
            save(progress, engine.fetch(train_step.weights))
        engine.all_mean(0)
        results = progress.best or {"step": progress.step, "examples": 0}
        step = step_of(folder)  # It differs if a checkpoint was lost.
        if dev and (results["examples"], results["step"]) != (
            sum(one.examples for one in dev),
            step,
        ):
            load_weights(setup.kept_weights, self.plan.spec, open_checkpoint(folder))
            results = {"step": step, **setup.score()}
        results = dict(results)
        analysis = results.pop(ANALYSIS, None)
        setup.conclude(results)
        if engine.chief:
            self._lock.require_held()
            save_spec(folder, spec_after(results))
            if analysis:
                files.publish(context.folder.path(ANALYSIS_FILE), files.json_bytes(analysis))
            files.publish(context.folder.path(RESULTS), files.json_bytes(results))
        engine.all_mean(0)
        log_scores(results, self._metric.metric)
        _log.info(f"The model of update {results['step']:,} is in {folder}.")
        return results
