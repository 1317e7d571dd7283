"""Multiple choice: which of a question's options fits its context."""

from shardmill.config.rows import LabelColumnOptions
from shardmill.tasks.choice.config import ChoiceConfig
from shardmill.tasks.registry import PrepareCommand, Task

TASKS = (
    Task(
        name="choice",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_choice",
                config=ChoiceConfig,
                example="--train_file=train.jsonl --dev_file=dev.jsonl "
                "--tokenizer=albert/albert-base-v2 --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:ChoiceRecords",
        model=f"{__name__}.model:ChoiceModel",
        predictor=f"{__name__}.predictor:ChoicePredictor",
        options=(LabelColumnOptions,),
        checkpoint_heads=f"{__name__}.checkpoints:ChoiceHeads",
    ),
)
