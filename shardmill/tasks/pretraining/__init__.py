"""Masked language modelling, alone or with sentence-order or next-sentence prediction."""

from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.registry import PrepareCommand, Task

TASKS = (
    Task(
        name="pretraining",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_pretraining",
                config=PretrainingConfig,
                example="--input_file='corpus/*.txt' "
                "--tokenizer=albert/albert-base-v2 --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:PretrainingRecords",
        model=f"{__name__}.model:PretrainingModel",
        predictor=f"{__name__}.predictor:PretrainingPredictor",
        checkpoint_heads=f"{__name__}.checkpoints:PretrainingHeads",
        legacy_records=f"{__name__}.legacy:LegacyPretrainingRecords",
    ),
)
