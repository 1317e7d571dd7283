"""`distill`: a run whose objective is to imitate a teacher."""

import dataclasses
import logging
from collections.abc import Collection, Mapping
from typing import Any, cast

from shardmill import files
from shardmill.config.distilling import DistillConfig
from shardmill.errors import explaining_os_errors
from shardmill.training.display import Display
from shardmill.training.distilling import comparing
from shardmill.training.distilling.curriculum import Curriculum, layers_named
from shardmill.training.distilling.imitation import Imitation
from shardmill.training.distilling.teacher import copy_layers, cut_to, require_fit, teacher_spec
from shardmill.training.inference import Inference
from shardmill.training.model.architecture import Architecture
from shardmill.training.model.layers import in_precision
from shardmill.training.model.spec import ModelSpec
from shardmill.training.models import require_trained
from shardmill.training.running.folder import COMPARISON
from shardmill.training.running.run import Run, Scorer
from shardmill.training.tasks import make_task
from shardmill.training.tasks.base import Distillable, Objective, Task
from shardmill.training.weights.loading import load
from shardmill.training.weights.sources import open_source

_log = logging.getLogger(__name__)


@explaining_os_errors()
def distill(config: DistillConfig) -> dict[str, Any]:
    """Returns the contents of `eval_results.json`, with those of `comparison.json` beside them."""
    run = _Distillation(config)
    results, comparison = run.finish(), files.read_json(run.folder.path(COMPARISON))
    if comparison and run.devices.chief:
        for line in comparing.lines_of(comparison):
            _log.info(line)
    return results | {"comparison": comparison}


class _Distillation(Run):
    config: DistillConfig
    inputs = ("init_checkpoint", "teacher")

    def __init__(self, config: DistillConfig) -> None:
        self._source = open_source(config.teacher, config.teacher_config)
        self._architecture = self._source.spec.encoder
        self._copied = layers_named("teacher_layers", config.teacher_layers, self._architecture)
        super().__init__(config)

    def _encoder(self) -> Architecture:
        if self._copied:
            return cut_to(self._architecture, len(self._copied))
        return super()._encoder()

    def _spec(self) -> ModelSpec:
        require_fit(self._source, self.dataset)
        spec = super()._spec()
        if self._copied:  # With any spare rows that the teacher's embeddings have.
            spec = dataclasses.replace(spec, encoder=self._encoder())
        if spec.task == "pretraining" and not self.config.label_weight:
            spec = dataclasses.replace(spec, objective="mlm")
        self._curriculum = Curriculum.make(self.config, spec, self._architecture)
        return spec

    def _first_phase(self) -> float:
        return self._curriculum.first_phase

    def _objective(self, task: Task) -> Objective:
        curriculum, spec = self._curriculum, teacher_spec(self._source, self.plan.spec)
        self._teacher = cast(Distillable, make_task(spec, self.config.precision))
        self._lacking = load(self._teacher.weights(), spec, self._source)
        if "logits" in curriculum.losses:
            require_trained(self._source, self._lacking)
        with in_precision(self.config.precision):
            self._imitation = Imitation(
                cast(Distillable, task), self._teacher, curriculum, self.plan.first_phase
            )
        pairs = (f"{own} to {theirs}" for own, theirs in enumerate(curriculum.layer_map, 1))
        _log.info(f"The student imitates the teacher's {', '.join(curriculum.losses)}.")
        if {"hidden", "attention"} & set(curriculum.losses):
            _log.info(f"Its layers follow the teacher's: {', '.join(pairs)}.")
        return self._imitation

    def _start(self, task: Task) -> None:
        super()._start(task)
        self._imitation.start_projections(self.config.random_seed)
        if self._copied:
            trained = _without(self._teacher.weights(), self._lacking)
            copy_layers(task.weights(), trained, self._architecture, self._copied)

    def _kept_weights(self, task: Task) -> dict[str, Any]:
        """Heads that have learnt nothing are left out, so that nobody predicts with them."""
        weights, whole = task.weights(), self._curriculum.teaches_heads
        return {name: one for name, one in weights.items() if whole or name.startswith("encoder.")}

    def _scorer(self, task: Task, display: Display) -> Scorer:
        if self._curriculum.teaches_heads:
            return super()._scorer(task, display)
        size, imitation = self.config.eval_batch_size, self._imitation
        inference = Inference(task, self.devices, size, display.examples, imitation.layer_outputs)
        split = self.splits[-1]
        return lambda *_: {
            "examples": split.examples,
            **imitation.layer_scores(inference.run(split)),
        }

    def _conclude(self, task: Task, results: Mapping[str, Any]) -> None:
        split, size = self.splits[-1], self.config.eval_batch_size
        general = task.spec.task == "pretraining"
        metric = "masked_lm_accuracy" if general else task.goal(self.dataset).metric
        student, teacher = (Inference(one, self.devices, size) for one in (task, self._teacher))
        _log.info("Comparing the student with its teacher.")
        scored = split.name != "train" and not self._lacking
        theirs = teacher.score(self.dataset, split)[metric] if scored else None
        trained = _without(self._teacher.weights(), self._lacking)
        comparison = {
            "metric": metric,
            "student": comparing.measure(
                student, self._kept_weights(task), split, results.get(metric)
            ),
            "teacher": comparing.measure(teacher, trained, split, theirs),
        }
        if self.devices.chief:
            files.publish(self.folder.path(COMPARISON), files.json_bytes(comparison))


def _without(weights: Mapping[str, Any], parts: Collection[str]) -> dict[str, Any]:
    return {name: one for name, one in weights.items() if name.partition(".")[0] not in parts}
