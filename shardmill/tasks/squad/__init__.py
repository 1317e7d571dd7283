"""SQuAD 1.1 and 2.0: the answer to a question is a span of its context, or there is none."""

from shardmill.config.windows import SpanSearchOptions
from shardmill.tasks.registry import PrepareCommand, Task
from shardmill.tasks.squad.config import NullAnswerOptions, SquadConfig

TASKS = (
    Task(
        name="squad",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_squad",
                config=SquadConfig,
                example="--train_file=train-v2.0.json --dev_file=dev-v2.0.json "
                "--tokenizer=albert/albert-base-v2 --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:SquadRecords",
        model=f"{__name__}.model:SquadModel",
        predictor=f"{__name__}.predictor:SquadPredictor",
        options=(
            SpanSearchOptions,
            NullAnswerOptions,
        ),
        checkpoint_heads=f"{__name__}.checkpoints:SquadHeads",
        legacy_records=f"{__name__}.legacy:LegacySquadRecords",
    ),
)
