"""The table of tasks, by the name that a manifest gives."""

from shardmill.config.settings import Config
from shardmill.errors import ShardmillError
from shardmill.training.model.layers import in_precision
from shardmill.training.model.spec import ModelSpec
from shardmill.training.tasks.base import Task
from shardmill.training.tasks.classification import Classification, Regression
from shardmill.training.tasks.headlines import Headlines
from shardmill.training.tasks.natural_questions import NaturalQuestions
from shardmill.training.tasks.pretraining import Pretraining
from shardmill.training.tasks.squad import Squad
from shardmill.training.tasks.tables import TableEntailment, TablePretraining, TableQa

TASKS: dict[str, type[Task]] = {
    "pretraining": Pretraining,
    "classification": Classification,
    "regression": Regression,
    "squad": Squad,
    "headlines": Headlines,
    "nq": NaturalQuestions,
    "table_qa": TableQa,
    "table_entailment": TableEntailment,
    "table_pretraining": TablePretraining,
}


def task_type(spec: ModelSpec) -> type[Task]:
    if spec.task not in TASKS:
        raise ShardmillError(f"This shardmill knows no task {spec.task!r}. Upgrade shardmill.")
    return TASKS[spec.task]


def refuse_other_tasks_flags(config: Config, task: str) -> None:
    for flag in config.settings():
        takers = [name for name, kind in TASKS.items() if flag.name in kind.own_flags]
        if takers and task not in takers and getattr(config, flag.name) != flag.default:
            raise ShardmillError(
                f"--{flag.name} is only for {' or '.join(takers)}, but the model is for {task}. "
                "Leave it out."
            )


def make_task(spec: ModelSpec, precision: str = "float32") -> Task:
    with in_precision(precision):
        return task_type(spec)(spec)
