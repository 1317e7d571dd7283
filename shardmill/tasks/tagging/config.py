"""The settings of `prepare_tagging`, and the one that tagging adds to the shared commands."""

import dataclasses
from typing import ClassVar

from shardmill.config.inference import InferenceConfig
from shardmill.config.prepare import LabelledRowsConfig
from shardmill.config.settings import Configs, Names, TaskOptions, setting
from shardmill.errors import ShardmillError

MAX_TAGS = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggingConfig(LabelledRowsConfig):
    """Turns CoNLL files, or rows of tokens and tags or of text and spans, into tagged examples."""

    token_column: str | None = setting(
        None,
        help="The column of the words or of the text, by name or by number from 0. By default, "
        "this is detected.",
    )
    tag_column: str | None = setting(
        None,
        help="The column of the tags or of the spans, by name or by number from 0. In CoNLL files, "
        "the default is the one with the most tags such as B-PER.",
    )
    labels: Names | None = setting(
        None,
        help="Comma-separated tags, in the order of their ids. They also name tags that the files "
        "give as numbers. By default, those of the files.",
    )
    merge_labels: bool = setting(
        False,
        help="Make one tag of those that differ only in case, spacing or a final full stop, and of "
        "0 and O. It is spelt as in --labels, or else in capitals.",
    )
    stride: int | None = setting(
        None,
        help="Tokens that two windows of a long sentence share. By default a quarter of a window.",
        minimum=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 2 * (self.stride or 0) > self.max_seq_length:
            raise ShardmillError("--stride is over half of --max_seq_length. Lower it.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AggregationOptions(TaskOptions):
    extends: ClassVar[Configs] = (InferenceConfig,)

    aggregation_strategy: str = setting(
        "first",
        help="For tagging raw text, as in transformers: first gives each word the tag of its first "
        "token, and simple lets each token have its own.",
        choices=("first", "simple"),
    )
