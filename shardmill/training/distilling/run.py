"""`distill`: a run whose objective is to imitate a teacher."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any, cast

from shardmill import files
from shardmill.config.distilling import DistillConfig
from shardmill.errors import explaining_os_errors
from shardmill.training.distilling import comparing
from shardmill.training.distilling.curriculum import Curriculum, layers_named
from shardmill.training.distilling.imitation import Imitation
from shardmill.training.distilling.teacher import cut_to, load_teacher, require_fit
from shardmill.training.inference import Inference
from shardmill.training.model.layers import in_precision
from shardmill.training.model.spec import spec_for
from shardmill.training.models import require_trained
from shardmill.training.running.folder import COMPARISON
from shardmill.training.running.lesson import Lesson
from shardmill.training.running.plan import Plan
from shardmill.training.running.run import Run
from shardmill.training.running.setting_up import Setup
from shardmill.training.tasks.base import Distillable, Task
from shardmill.training.weights.sources import Source, open_source

_log = logging.getLogger(__name__)


@explaining_os_errors()
def distill(config: DistillConfig) -> dict[str, Any]:
    """Returns the contents of `eval_results.json`, with those of `comparison.json` beside them."""
    teacher = open_source(config.teacher, config.teacher_config)
    copied = layers_named("teacher_layers", config.teacher_layers, teacher.spec.encoder)
    setup = Setup(config, teacher=config.teacher)
    require_fit(teacher, setup.dataset)
    if copied:
        # The student keeps any spare rows that the teacher's embeddings have.
        spec = spec_for(setup.dataset.manifest, cut_to(teacher.spec.encoder, len(copied)))
    else:
        spec = setup.spec()
    if spec.task == "pretraining" and not config.label_weight:
        spec = dataclasses.replace(spec, objective="mlm")
    curriculum = Curriculum.make(config, spec, teacher.spec.encoder)
    plan = setup.plan(spec, curriculum.first_phase)
    lesson_for = functools.partial(_lesson, setup, plan, curriculum, teacher, copied)
    results = Run(setup, plan).finish(lesson_for)
    comparison = files.read_json(setup.folder.path(COMPARISON))
    if comparison and setup.devices.chief:
        for line in comparing.lines_of(comparison):
            _log.info(line)
    return results | {"comparison": comparison}


def _lesson(
    setup: Setup,
    plan: Plan,
    curriculum: Curriculum,
    source: Source,
    copied: Sequence[int],
    student: Task,
) -> Lesson:
    config, teacher = setup.config, load_teacher(source, plan.spec, setup.config.precision)
    if "logits" in curriculum.losses:
        require_trained(source, teacher.lacking)
    with in_precision(config.precision):
        imitation = Imitation(
            cast(Distillable, student), teacher.task, curriculum, plan.first_phase
        )
    for sentence in curriculum.sentences():
        _log.info(sentence)

    def start() -> None:
        imitation.start_projections(config.random_seed)
        if copied:
            teacher.copy_layers(copied, student.weights())

    if curriculum.teaches_heads:
        lesson = Lesson.of_labels(setup, student)
    else:
        lesson = _of_layers(setup, student, imitation)
    conclude = functools.partial(comparing.compare, setup, student, lesson.kept_weights, teacher)
    return dataclasses.replace(lesson, objective=imitation, start=start, conclude=conclude)


def _of_layers(setup: Setup, student: Task, imitation: Imitation) -> Lesson:
    """Heads that have learnt nothing are left out, so that nobody predicts with them."""
    kept = {name: one for name, one in student.weights().items() if name.startswith("encoder.")}
    size, split, advance = setup.config.eval_batch_size, setup.splits[-1], setup.display.examples
    inference = Inference(student, setup.devices, size, advance, imitation.layer_outputs)

    def score(*_: Any) -> dict[str, Any]:
        return {"examples": split.examples, **imitation.layer_scores(inference.run(split))}

    return Lesson(imitation, kept, score)
