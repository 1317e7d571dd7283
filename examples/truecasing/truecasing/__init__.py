"""A task for shardmill: restoring the capital letters of lower-cased text."""

import dataclasses

from shardmill.tasks import PrepareCommand, SplitFilesConfig, Task


@dataclasses.dataclass(frozen=True, kw_only=True)
class TruecasingConfig(SplitFilesConfig):
    """Turns JSON Lines of well-written text into examples for restoring capital letters."""


TASK = Task(
    name="truecasing",
    commands=(
        PrepareCommand(
            function="truecasing.pipeline:prepare_truecasing",
            config=TruecasingConfig,
            example="--train_file=train.jsonl --tokenizer=vocab --output_dir=out",
        ),
    ),
    model="truecasing.model:TruecasingModel",
    predictor="truecasing.predictor:TruecasingPredictor",
)
