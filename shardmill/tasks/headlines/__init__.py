"""Writing a headline for a news story, with BERT2BERT or NHNet."""

from shardmill.tasks.headlines.config import (
    BeamSearchOptions,
    DecodingRuleOptions,
    HeadlinesConfig,
    HeadlineTrainingOptions,
)
from shardmill.tasks.registry import PrepareCommand, Task

TASKS = (
    Task(
        name="headlines",
        commands=(
            PrepareCommand(
                function=f"{__name__}.pipeline:prepare_headlines",
                config=HeadlinesConfig,
                example="--train_file=train.json --crawled_articles=crawl "
                "--tokenizer=google-bert/bert-base-uncased --output_dir=out",
            ),
        ),
        records=f"{__name__}.records:HeadlineRecords",
        model=f"{__name__}.model:HeadlineModel",
        predictor=f"{__name__}.predictor:HeadlinePredictor",
        options=(
            HeadlineTrainingOptions,
            BeamSearchOptions,
            DecodingRuleOptions,
        ),
    ),
)
