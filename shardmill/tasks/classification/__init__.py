"""A label or a score for each text or pair of texts: GLUE, XNLI and users' own files."""

from shardmill.config.rows import LabelColumnOptions, RawRowOptions
from shardmill.tasks.classification.config import ClassificationConfig, ClassOptions, GlueConfig
from shardmill.tasks.registry import PrepareCommand, Task

TASKS = (
    Task(
        name="classification",
        commands=(
            PrepareCommand(
                function=f"{__name__}.glue_pipeline:prepare_glue",
                config=GlueConfig,
                example="--task_name=MRPC --data_dir=glue_data "
                "--tokenizer=albert/albert-base-v2 --output_dir=out",
            ),
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_classification",
                config=ClassificationConfig,
                example="--train_file=train.csv --dev_file=dev.csv "
                "--tokenizer=albert/albert-base-v2 --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:ClassificationRecords",
        model=f"{__name__}.model:ClassificationModel",
        predictor=f"{__name__}.predictor:RowPredictor",
        options=(RawRowOptions, LabelColumnOptions, ClassOptions),
        checkpoint_heads=f"{__name__}.checkpoints:ClassifierHeads",
        legacy_records=f"{__name__}.legacy:LegacyClassificationRecords",
    ),
    Task(
        name="regression",
        records=f"{__name__}.records:RegressionRecords",
        model=f"{__name__}.model:RegressionModel",
        predictor=f"{__name__}.predictor:RowPredictor",
        options=(RawRowOptions, LabelColumnOptions),
        checkpoint_heads=f"{__name__}.checkpoints:ClassifierHeads",
        legacy_records=f"{__name__}.legacy:LegacyRegressionRecords",
    ),
)
