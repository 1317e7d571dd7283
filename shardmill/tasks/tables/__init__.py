"""TAPAS: answering questions about a table, judging statements about one, and pretraining."""

from shardmill.tasks.registry import PrepareCommand, Task
from shardmill.tasks.tables.config import (
    ConversationOptions,
    PositionOptions,
    TableFileOptions,
    TablesConfig,
)

TASKS = (
    Task(
        name="table_qa",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_tables",
                config=TablesConfig,
                example="--task_name=sqa --data_dir=sqa "
                "--tokenizer=google-bert/bert-base-uncased --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:TableQaRecords",
        model=f"{__name__}.model:TableQaModel",
        predictor=f"{__name__}.predictor:TablePredictor",
        options=(
            PositionOptions,
            ConversationOptions,
            TableFileOptions,
        ),
        checkpoint_heads=f"{__name__}.checkpoints:TableHeads",
        encoder_families=(f"{__name__}.tapas:TAPAS",),
    ),
    Task(
        name="table_entailment",
        records=f"{__name__}.records:TableEntailmentRecords",
        model=f"{__name__}.model:TableEntailmentModel",
        predictor=f"{__name__}.predictor:TablePredictor",
        options=(
            PositionOptions,
            TableFileOptions,
        ),
        checkpoint_heads=f"{__name__}.checkpoints:TableHeads",
    ),
    Task(
        name="table_pretraining",
        records=f"{__name__}.records:TablePretrainingRecords",
        model=f"{__name__}.model:TablePretrainingModel",
        predictor="shardmill.tasks.pretraining.predictor:PretrainingPredictor",
        options=(PositionOptions,),
        checkpoint_heads=f"{__name__}.checkpoints:TableHeads",
    ),
)
