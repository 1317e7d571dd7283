"""`distill`: a run whose objective is to imitate a teacher."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

from shardmill import files
from shardmill.config.distillation import DistillConfig
from shardmill.errors import explaining_os_errors
from shardmill.evaluation.scores import mean_over_splits
from shardmill.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from shardmill.models.layers import dtype_policy
from shardmill.training.distillation import comparison as comparing
from shardmill.training.distillation.loss import DistillationLoss
from shardmill.training.distillation.plan import DistillationPlan, layers_named
from shardmill.training.distillation.teacher import (
    cut_to,
    distillable_class,
    load_teacher,
)
from shardmill.training.inference import ModelRunner
from shardmill.training.model_loading import require_readable, require_trained
from shardmill.training.plan import TrainingPlan
from shardmill.training.run import Trainer
from shardmill.training.run_context import RunContext
from shardmill.training.run_folder import COMPARISON
from shardmill.training.task_model import DistillableModel, TaskModel
from shardmill.training.training_setup import TrainingSetup

_log = logging.getLogger(__name__)


@explaining_os_errors()
def distill(config: DistillConfig) -> dict[str, Any]:
    """Returns the contents of `eval_results.json`, with those of `comparison.json` beside them."""
    teacher = open_checkpoint(config.teacher, config.teacher_config)
    copied = layers_named("teacher_layers", config.teacher_layers, teacher.spec.encoder)
    context = RunContext(config, teacher=config.teacher)
    model = distillable_class(context.dataset)
    require_readable(teacher, context.dataset)
    if copied:
        # The student keeps any spare rows that the teacher's embeddings have.
        spec = model.spec_for(context.dataset.manifest, cut_to(teacher.spec.encoder, len(copied)))
    else:
        spec = context.spec()
    spec = model.student_spec(spec, uses_labels=bool(config.label_weight))
    distillation_plan = DistillationPlan.make(config, spec, teacher.spec.encoder)
    plan = context.plan(spec, distillation_plan.first_phase)
    make_setup = functools.partial(_make_setup, context, plan, distillation_plan, teacher, copied)
    results = Trainer(context, plan).finish(make_setup)
    comparison = files.read_json(context.folder.path(COMPARISON))
    if comparison and context.engine.chief:
        for line in comparing.lines_of(comparison):
            _log.info(line)
    return results | {"comparison": comparison}


def _make_setup(
    context: RunContext,
    plan: TrainingPlan,
    distillation_plan: DistillationPlan,
    checkpoint: Checkpoint,
    copied: Sequence[int],
    student: TaskModel,
) -> TrainingSetup:
    assert isinstance(student, DistillableModel)
    config, teacher = context.config, load_teacher(checkpoint, plan.spec, context.config.precision)
    if "logits" in distillation_plan.losses:
        require_trained(checkpoint, teacher.lacking)
    with dtype_policy(config.precision):
        distillation = DistillationLoss(student, teacher.task, distillation_plan, plan.first_phase)
    for sentence in distillation_plan.sentences():
        _log.info(sentence)

    def start() -> None:
        distillation.start_projections(config.random_seed)
        if copied:
            teacher.copy_layers(copied, student.weights())

    if distillation_plan.teaches_heads:
        setup = TrainingSetup.of_labels(context, student)
    else:
        setup = _of_layers(context, student, distillation)
    conclude = functools.partial(comparing.compare, context, student, setup.kept_weights, teacher)
    return dataclasses.replace(setup, objective=distillation, start=start, conclude=conclude)


def _of_layers(
    context: RunContext, student: TaskModel, distillation: DistillationLoss
) -> TrainingSetup:
    """Heads that have learnt nothing are left out, so that nobody predicts with them."""
    kept = {name: one for name, one in student.weights().items() if name.startswith("encoder.")}
    size, advance = context.config.eval_batch_size, context.display.examples
    read = [*distillation.weights().values(), *distillation.fixed_weights().values()]
    inference = ModelRunner(
        student, context.engine, size, advance, distillation.layer_outputs, read
    )

    def score(*_: Any) -> dict[str, Any]:
        by_split = {
            split.name: {"examples": split.examples}
            | distillation.layer_scores(inference.run(context.dataset, split))
            for split in context.scored_splits
        }
        return mean_over_splits(by_split)

    return TrainingSetup(distillation, kept, score)
