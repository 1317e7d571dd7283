"""Natural Questions: a long and a short answer from a Wikipedia page, as in BERT-joint."""

from shardmill.config.windows import SpanSearchOptions
from shardmill.tasks.nq.config import NqConfig
from shardmill.tasks.registry import PrepareCommand, Task

TASKS = (
    Task(
        name="nq",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_nq",
                config=NqConfig,
                example="--train_file='train/*.jsonl.gz' --dev_file='dev/*.jsonl.gz' "
                "--tokenizer=albert/albert-base-v2 --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:NqRecords",
        model=f"{__name__}.model:NqModel",
        predictor=f"{__name__}.predictor:NqPredictor",
        options=(SpanSearchOptions,),
        checkpoint_heads=f"{__name__}.checkpoints:NqHeads",
        legacy_records=f"{__name__}.legacy:LegacyNqRecords",
    ),
)
