"""One folder for each task, and the registry through which shared code finds them.

The names in `__all__` are what another package needs to add a task. Each is imported at its first
use, so that declaring a task loads neither Beam nor a framework.
"""

from typing import TYPE_CHECKING

from shardmill.lazy import lazy_attributes

if TYPE_CHECKING:
    from shardmill.config.prepare import SplitFilesConfig
    from shardmill.config.settings import TaskOptions, setting
    from shardmill.errors import BadInput
    from shardmill.features.layout import base_schema
    from shardmill.features.schema import Feature
    from shardmill.models.checkpoints.heads import CheckpointHeads
    from shardmill.models.families.base import EncoderFamily
    from shardmill.models.layers import Dense
    from shardmill.pipelines.driver import run_build
    from shardmill.pipelines.read.json_lines import PrepareJsonLines
    from shardmill.prediction.predictor import Predictor
    from shardmill.tasks.legacy import LegacyRecords
    from shardmill.tasks.records import TaskRecords
    from shardmill.tasks.registry import PrepareCommand, Task
    from shardmill.training.task_model import BestMetric, DistillableModel, TaskModel

__all__ = [
    "BadInput",
    "BestMetric",
    "CheckpointHeads",
    "Dense",
    "DistillableModel",
    "EncoderFamily",
    "Feature",
    "LegacyRecords",
    "Predictor",
    "PrepareCommand",
    "PrepareJsonLines",
    "SplitFilesConfig",
    "Task",
    "TaskModel",
    "TaskOptions",
    "TaskRecords",
    "base_schema",
    "run_build",
    "setting",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "shardmill.config.prepare": "SplitFilesConfig",
        "shardmill.config.settings": "TaskOptions setting",
        "shardmill.errors": "BadInput",
        "shardmill.features.layout": "base_schema",
        "shardmill.features.schema": "Feature",
        "shardmill.models.checkpoints.heads": "CheckpointHeads",
        "shardmill.models.families.base": "EncoderFamily",
        "shardmill.models.layers": "Dense",
        "shardmill.pipelines.driver": "run_build",
        "shardmill.pipelines.read.json_lines": "PrepareJsonLines",
        "shardmill.prediction.predictor": "Predictor",
        "shardmill.tasks.legacy": "LegacyRecords",
        "shardmill.tasks.records": "TaskRecords",
        "shardmill.tasks.registry": "PrepareCommand Task",
        "shardmill.training.task_model": "BestMetric DistillableModel TaskModel",
    },
)
