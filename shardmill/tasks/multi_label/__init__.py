"""Any number of labels for each text or pair. `prepare_classification --multi_label` builds it."""

from shardmill.config.rows import LabelColumnOptions, RawRowOptions
from shardmill.tasks.classification.config import ClassOptions
from shardmill.tasks.registry import Task

TASKS = (
    Task(
        name="multi_label",
        records=f"{__name__}.records:MultiLabelRecords",
        model=f"{__name__}.model:MultiLabelModel",
        predictor=f"{__name__}.predictor:MultiLabelPredictor",
        options=(RawRowOptions, LabelColumnOptions, ClassOptions),
        checkpoint_heads=f"{__name__}.checkpoints:MultiLabelHeads",
    ),
)
