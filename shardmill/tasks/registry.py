"""Finds the tasks: the built-in ones, and those that installed packages add.

A task names its classes as `package.module:name`, and each is imported when a command needs it. As
a result, `--help` imports neither Beam nor a framework, and shared code never imports a task.
"""

import collections
import dataclasses
import functools
import importlib.metadata
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from shardmill.config.prepare import PrepareConfig
from shardmill.config.settings import Config, TaskOptions
from shardmill.errors import ShardmillError
from shardmill.lazy import resolve

if TYPE_CHECKING:
    from shardmill.models.checkpoints.heads import CheckpointHeads
    from shardmill.prediction.predictor import Predictor
    from shardmill.tasks.legacy import LegacyRecords
    from shardmill.tasks.records import TaskRecords
    from shardmill.training.task_model import TaskModel

ENTRY_POINT_GROUP = "shardmill.tasks"
# If several tasks could recognize a file or a checkpoint, the later one is tried first.
_BUILT_IN = (
    *("pretraining", "pairs", "classification", "multi_label", "tagging", "choice"),
    *("squad", "nq", "tables", "headlines"),
)
_PLAIN_RECORDS = "shardmill.tasks.records:TaskRecords"

AnyConfig = TypeVar("AnyConfig", bound=Config)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrepareCommand:
    """A `prepare_*` command. It has the name of its `function`, and the flags of its `config`.

    The function takes that config and `RunOptions`. `--help` shows the `example` arguments.
    """

    function: str
    config: type[PrepareConfig]
    example: str

    @property
    def name(self) -> str:
        return self.function.rpartition(":")[2]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """Declares a task. Its `name` is the value of `task` in its manifests and model configs."""

    name: str
    commands: tuple[PrepareCommand, ...] = ()
    model: str
    """A subclass of `TaskModel`: the heads, the losses and the metrics."""
    predictor: str
    """A subclass of `Predictor`, for `predict`, `serve` and `load_model`."""
    records: str = _PLAIN_RECORDS
    """A subclass of `TaskRecords`, for `inspect`, `verify`, `report` and `merge`."""
    options: tuple[type[TaskOptions], ...] = ()
    """The flags that this task adds to shared commands."""
    checkpoint_heads: str = "shardmill.models.checkpoints.heads:CheckpointHeads"
    """How the task's heads appear in other libraries' checkpoints, for loading and `export`."""
    legacy_records: str | None = None
    """A subclass of `LegacyRecords`, if `merge` can adopt records that an older script wrote."""
    encoder_families: tuple[str, ...] = ()
    """The `EncoderFamily` objects that this task adds."""

    def model_class(self) -> "type[TaskModel]":
        return cast("type[TaskModel]", resolve(self.model))

    def predictor_class(self) -> "type[Predictor[Any, Any]]":
        return cast("type[Predictor[Any, Any]]", resolve(self.predictor))

    def records_class(self) -> "type[TaskRecords]":
        return cast("type[TaskRecords]", resolve(self.records))

    def heads(self) -> "CheckpointHeads":
        return cast("CheckpointHeads", resolve(self.checkpoint_heads)())

    def legacy(self) -> "LegacyRecords | None":
        return resolve(self.legacy_records)() if self.legacy_records else None


@functools.cache
def all_tasks() -> tuple[Task, ...]:
    """Returns every task. A package that cannot be loaded is skipped with a warning."""
    tasks = [task for name in _BUILT_IN for task in resolve(f"shardmill.tasks.{name}:TASKS")]
    for entry in sorted(importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)):
        try:
            tasks += _declared_by(entry, tasks)
        except Exception as error:
            _log.warning(
                "The task %s is left out, because %s cannot be loaded: %s. Mend or uninstall its "
                "package.",
                *(entry.name, entry.value, error),
            )
    return tuple(tasks)


def _declared_by(entry: importlib.metadata.EntryPoint, known: Sequence[Task]) -> Sequence[Task]:
    declared = entry.load()
    tasks = declared if isinstance(declared, list | tuple) else [declared]
    if not all(isinstance(task, Task) for task in tasks):
        raise TypeError("it is neither a Task nor a list of them")
    if taken := _names_of(tasks) & _names_of(known):
        raise ValueError(f"another task already has the name {min(taken)}")
    return tasks


def _names_of(tasks: Sequence[Task]) -> set[str]:
    return {task.name for task in tasks} | {one.name for task in tasks for one in task.commands}


def task_named(name: str) -> Task:
    for task in all_tasks():
        if task.name == name:
            return task
    raise ShardmillError(
        f"This shardmill knows no task {name!r}. Install the package that adds it, or upgrade "
        "shardmill."
    )


def command_named(name: str) -> PrepareCommand:
    for command in (one for task in all_tasks() for one in task.commands):
        if command.name == name:
            return command
    raise ShardmillError(
        f"There is no command {name}. Prepare a dataset, and pass it as --data_dir."
    )


def records_for(header: Mapping[str, Any]) -> "TaskRecords":
    """Returns the `TaskRecords` for a manifest. An unknown task gets the base class."""
    own = (task.records for task in all_tasks() if task.name == header["task"])
    return cast("TaskRecords", resolve(next(own, _PLAIN_RECORDS))(header))


@functools.cache
def with_task_options(config: type[AnyConfig]) -> type[AnyConfig]:
    """Returns a subclass of a shared command's config that also has every task's options."""
    options = dict.fromkeys(own for task in all_tasks() for own in task.options)
    bases = (*(own for own in reversed(options) if issubclass(config, own.extends)), config)
    if len(bases) == 1:
        return config
    # `shardmill` exports the class under this name, which is where pickle looks for it.
    about = {"__doc__": config.__doc__, "__module__": "shardmill"}
    return dataclasses.make_dataclass(
        config.__name__, (), bases=bases, namespace=about, frozen=True, kw_only=True
    )


def refuse_other_tasks_options(config: Config, name: str) -> None:
    """Raises if a flag was given that belongs only to tasks other than `name`."""
    owners = collections.defaultdict(list)
    for task in all_tasks():
        for options in task.options:
            for flag in options.settings() if isinstance(config, options) else ():
                if getattr(config, flag.name) != flag.default:
                    owners[flag.name].append(task.name)
    for flag_name, names in owners.items():
        if name not in names:
            raise ShardmillError(
                f"--{flag_name} is only for {' or '.join(names)}, but the model is for {name}. "
                "Leave it out."
            )
