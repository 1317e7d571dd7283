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
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.layers import dtype_policy
from shardmill.models.spec import ModelSpec
from shardmill.training.distillation import comparison as comparing
from shardmill.training.distillation.loss import DistillationLoss
from shardmill.training.distillation.output_losses import SimilarityLoss, StoredLogitsLoss
from shardmill.training.distillation.plan import DistillationPlan, layers_named
from shardmill.training.distillation.teacher import (
    Teacher,
    cut_to,
    distillable_class,
    load_teacher,
)
from shardmill.training.distillation.transfer_set import TRANSFER_SET, TransferSet
from shardmill.training.inference import TO_SAVE_MEMORY, ModelRunner
from shardmill.training.model_loading import model_class, require_readable, require_trained
from shardmill.training.plan import TrainingPlan
from shardmill.training.run import Trainer
from shardmill.training.run_context import RunContext
from shardmill.training.run_folder import COMPARISON
from shardmill.training.task_model import (
    ContrastiveObjective,
    DistillableModel,
    Objective,
    TaskModel,
)
from shardmill.training.training_setup import TrainingSetup

_log = logging.getLogger(__name__)


@explaining_os_errors()
def distill(config: DistillConfig) -> dict[str, Any]:
    """Returns the contents of `eval_results.json`, with those of `comparison.json` beside them."""
    checkpoint = open_checkpoint(config.teacher, config.teacher_config)
    copied = layers_named("teacher_layers", config.teacher_layers, checkpoint.spec.encoder)
    context = RunContext(config, teacher=config.teacher)
    model = distillable_class(context.dataset)
    require_readable(checkpoint, context.dataset)
    if copied:
        # The student keeps any spare rows that the teacher's embeddings have.
        spec = model.spec_for(
            context.dataset.manifest, cut_to(checkpoint.spec.encoder, len(copied))
        )
        spec = model.like_teacher(spec, checkpoint.spec)
    else:
        spec = context.spec()
    spec = model.student_spec(spec, uses_labels=bool(config.label_weight))
    distillation_plan = DistillationPlan.make(config, spec, checkpoint.spec.encoder)
    with context.engine.explaining_failures(TO_SAVE_MEMORY), context.engine.scope():
        teacher = load_teacher(checkpoint, spec, config.precision)
    if "logits" in distillation_plan.losses:
        require_trained(checkpoint, teacher.lacking)
    transfer_set = None
    if _needs_transfer_set(context, config, spec, distillation_plan):
        keeps_outputs = distillation_plan.needs_only_outputs
        transfer_set = TransferSet(context, config, checkpoint, teacher.task, keeps_outputs)
    facts = {TRANSFER_SET: transfer_set.digest} if transfer_set else {}
    if context.earlier and context.earlier.description.get(TRANSFER_SET) != facts.get(TRANSFER_SET):
        raise context.folder.another_run(
            "its teacher, its unlabelled text or its augmentation was another", undoable=True
        )
    examples = transfer_set.examples if transfer_set else None
    plan = context.plan(spec, distillation_plan.first_phase, examples)
    make_setup = functools.partial(
        _make_setup, context, plan, distillation_plan, teacher, copied, transfer_set
    )
    results = Trainer(context, plan, **facts).finish(make_setup)
    comparison = files.read_json(context.folder.path(COMPARISON))
    if comparison and context.engine.chief:
        for line in comparing.lines_of(comparison):
            _log.info(line)
    return results | {"comparison": comparison}


def _needs_transfer_set(
    context: RunContext, config: DistillConfig, spec: ModelSpec, distillation_plan: DistillationPlan
) -> bool:
    """For a run of less than an epoch, it is cheaper to ask the teacher at each update."""
    model = model_class(spec.task)
    if config.adds_examples or issubclass(model, ContrastiveObjective):
        return True
    if model.is_pretraining or not distillation_plan.needs_only_outputs:
        return False
    if context.earlier:
        return TRANSFER_SET in context.earlier.description
    seen = context.plan(spec).updates * config.train_batch_size
    return bool(config.cache_dir) or seen >= context.splits[0].examples


def _make_setup(
    context: RunContext,
    plan: TrainingPlan,
    distillation_plan: DistillationPlan,
    teacher: Teacher,
    copied: Sequence[int],
    transfer_set: TransferSet | None,
    student: TaskModel,
) -> TrainingSetup:
    with dtype_policy(context.config.precision):
        objective = _objective(student, teacher.task, plan, distillation_plan, transfer_set)
    for sentence in distillation_plan.sentences():
        _log.info(sentence)
    if transfer_set:
        _log.info(transfer_set.describe())

    def start() -> None:
        if isinstance(objective, DistillationLoss):
            objective.start_projections(context.config.random_seed)
        if copied:
            teacher.copy_layers(copied, student.weights())

    if isinstance(objective, DistillationLoss) and not distillation_plan.teaches_heads:
        setup = _of_layers(context, student, objective)
    else:
        setup = TrainingSetup.of_labels(context, student)
    conclude = functools.partial(comparing.compare, context, student, setup.kept_weights, teacher)
    make_split = transfer_set.write if transfer_set else None
    return dataclasses.replace(
        setup, objective=objective, start=start, conclude=conclude, make_split=make_split
    )


def _objective(
    student: TaskModel,
    teacher: TaskModel,
    plan: TrainingPlan,
    distillation_plan: DistillationPlan,
    transfer_set: TransferSet | None,
) -> Objective:
    if isinstance(student, ContrastiveObjective):
        return SimilarityLoss(student, distillation_plan.temperature)
    assert isinstance(student, DistillableModel) and isinstance(teacher, DistillableModel)
    if transfer_set and transfer_set.outputs:
        return StoredLogitsLoss(student, teacher, distillation_plan, transfer_set.outputs)
    return DistillationLoss(student, teacher, distillation_plan, plan.first_phase)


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
