"""`prepare_glue`: the GLUE tasks and XNLI."""

import dataclasses
import logging

from shardmill import files
from shardmill.config.prepare import RunOptions
from shardmill.config.settings import items_of
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.prepare import require_folder
from shardmill.readers.tabular.columns import LANGUAGE
from shardmill.readers.tabular.row_files import open_rows
from shardmill.tasks.classification import glue
from shardmill.tasks.classification.config import GlueConfig
from shardmill.tasks.classification.pipeline import PrepareRows
from shardmill.tasks.classification.targets import targets_for
from shardmill.tasks.classification.tokenizing import RowTask

_log = logging.getLogger(__name__)


class PrepareGlue(PrepareRows[GlueConfig]):
    """Builds the dataset of one task, and outputs a collection of one manifest."""

    _command = "prepare_glue"

    @explaining_os_errors()
    def __init__(self, config: GlueConfig) -> None:
        if config.several_tasks:
            raise ShardmillError("PrepareGlue builds one task. Make a transform for each.")
        task = glue.task_named(items_of(config.task_name)[0])
        languages = glue.languages_named(items_of(config.xnli_languages))
        paths = glue.find_files(task, _folder_of(task, config), languages)
        paths = {s: own for s, own in paths.items() if s.partition("_")[0] not in config.held_out()}
        inputs = files.describe_splits(paths, config.encoding)
        sources = [open_rows(file, task.wanted(file.split)) for file in inputs]
        for source in sources if task is glue.XNLI and len(languages) > 1 else ():
            if source.file.split != "train" and LANGUAGE not in source.names:
                raise ShardmillError(
                    f"{source.file.path} has no language column. Name one language as "
                    "--xnli_languages."
                )
        splits = tuple(config.splits_with(paths))
        kept = {split: split.partition("_")[2] or languages[0] for split in splits}
        resolved = {
            "task_name": task.name,
            "xnli_languages": list(languages) if task is glue.XNLI else None,
        }
        row_task = RowTask(task.processor_type, splits, targets_for(task.rules), kept)
        super().__init__(config, row_task, sources, resolved)


@explaining_os_errors()
def prepare_glue(config: GlueConfig, options: RunOptions | None = None) -> dict[str, Manifest]:
    """Turns GLUE's files into shards, and returns each task's manifest under the task's name."""
    # All transforms are constructed before any runs, so that a missing file is found at once.
    transforms = {name: PrepareGlue(one) for name, one in _by_task(config).items()}
    manifests = {}
    for name, transform in transforms.items():
        if config.several_tasks:
            _log.info("Task %s", name)
        manifests[name] = run_build(transform, options)
    return manifests


def _by_task(config: GlueConfig) -> dict[str, GlueConfig]:
    names = items_of(config.task_name)
    tasks = [glue.task_named(name) for name in names if name.lower() != "all"]
    if not config.several_tasks:
        return {tasks[0].name: config}
    data_dir = require_folder(config, "data_dir", config.data_dir)
    present = [task for task in glue.TASKS if glue.own_folder(task, data_dir)]
    absent = ", ".join(t.name for t in tasks or glue.TASKS[:-1] if t not in present)
    if not present or (tasks and absent):
        raise ShardmillError(
            f"{data_dir} has no folder for {absent}. For several tasks, --data_dir is the parent "
            "of their folders."
        )
    if absent:
        _log.warning("Left out, because %s has no folder for them: %s.", data_dir, absent)
    return {
        task.name: dataclasses.replace(
            config, task_name=task.name, output_dir=config.output_dir_of(task.name)
        )
        for task in (tasks if len(tasks) == len(names) else present)
    }


def _folder_of(task: glue.GlueTask, config: GlueConfig) -> str:
    data_dir = require_folder(config, "data_dir", config.data_dir)
    folder = glue.own_folder(task, data_dir)
    if not folder and (other := glue.task_of_folder(data_dir)):
        raise ShardmillError(
            f"--task_name is {task.name}, but --data_dir is the folder of {other.name}. "
            "Change one of them."
        )
    return folder or data_dir
