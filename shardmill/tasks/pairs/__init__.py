"""Embeddings for search, learnt from pairs of a query and a text that answers it."""

from shardmill.config.rows import RawRowOptions
from shardmill.tasks.pairs.config import EmbeddingOptions, PairsConfig, PromptOptions
from shardmill.tasks.registry import PrepareCommand, Task

TASKS = (
    Task(
        name="pairs",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_pairs",
                config=PairsConfig,
                example="--train_file=train.jsonl --dev_file=dev.jsonl "
                "--tokenizer=sentence-transformers/all-MiniLM-L6-v2 --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:PairRecords",
        model=f"{__name__}.model:EmbeddingModel",
        predictor=f"{__name__}.predictor:EmbeddingPredictor",
        options=(RawRowOptions, EmbeddingOptions, PromptOptions),
        checkpoint_heads=f"{__name__}.checkpoints:EmbeddingHeads",
    ),
)
