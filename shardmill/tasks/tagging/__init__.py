"""A tag for each word: named entities, chunks, or parts of speech."""

from shardmill.config.rows import RawRowOptions
from shardmill.tasks.registry import PrepareCommand, Task
from shardmill.tasks.tagging.config import AggregationOptions, TaggingConfig

TASKS = (
    Task(
        name="tagging",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_tagging",
                config=TaggingConfig,
                example="--train_file=train.conll --dev_file=dev.conll "
                "--tokenizer=google-bert/bert-base-cased --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:TaggingRecords",
        model=f"{__name__}.model:TaggingModel",
        predictor=f"{__name__}.predictor:TaggingPredictor",
        options=(RawRowOptions, AggregationOptions),
        checkpoint_heads=f"{__name__}.checkpoints:TaggingHeads",
    ),
)
