"""The settings of `prepare_headlines`, and those that headlines add to the shared commands."""

import dataclasses
from typing import ClassVar

from shardmill.config.inference import InferenceConfig
from shardmill.config.prepare import SplitFilesConfig
from shardmill.config.settings import Configs, TaskOptions, setting
from shardmill.config.training import TrainConfig

MAX_ARTICLES = 25  # Their features have the suffixes b to z.
MODEL_TYPES = BERT2BERT, NHNET = "bert2bert", "nhnet"
BEAM_SIZE, LENGTH_PENALTY, LABEL_SMOOTHING = 5, 0.6, 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeadlinesConfig(SplitFilesConfig):
    """Turns news stories and their articles into examples for writing headlines."""

    crawled_articles: str | None = setting(
        None,
        help="For stories that list URLs: a folder of articles as JSON files, at any depth.",
        recorded=False,
    )
    len_title: int = setting(
        15, help="Maximum tokens in a headline, including [CLS] and [SEP].", minimum=3, maximum=512
    )
    len_passage: int = setting(
        200,
        help="Maximum tokens in each article, including [CLS] and [SEP].",
        minimum=5,
        maximum=8192,
    )
    max_num_articles: int = setting(
        5, help="Maximum articles in an example.", minimum=1, maximum=MAX_ARTICLES
    )
    max_seq_length: int = dataclasses.field(default=0, init=False)
    """The total tokens in an example. It is computed here, and is not a flag."""

    def __post_init__(self) -> None:
        super().__post_init__()
        slots = self.len_title + self.max_num_articles * self.len_passage
        object.__setattr__(self, "max_seq_length", slots)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeadlineTrainingOptions(TaskOptions):
    extends: ClassVar[Configs] = (TrainConfig,)

    model_type: str | None = setting(
        None,
        help="For headlines: bert2bert reads a story's first article, and nhnet reads them all. "
        "By default nhnet, if any story has several articles.",
        choices=MODEL_TYPES,
    )
    label_smoothing: float | None = setting(
        None,
        help="For headlines: the share of the target probability that is spread over the wrong "
        f"tokens. By default {LABEL_SMOOTHING}.",
        minimum=0,
        maximum=0.9,
    )
    copy_attention: bool | None = setting(
        None,
        help="For headlines: the decoder can also copy pieces from the articles, which helps most "
        "with little data. By default only if --init_checkpoint does.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class DecodingRuleOptions(TaskOptions):
    """A model keeps the values that it was trained with, as its defaults."""

    extends: ClassVar[Configs] = (TrainConfig, InferenceConfig)

    no_repeat_ngram_size: int | None = setting(
        None,
        help="For headlines: no run of this many tokens is written twice; 0 allows any. By default "
        "the model's own, or else 0.",
        minimum=0,
        maximum=16,
    )
    min_new_tokens: int | None = setting(
        None,
        help="For headlines: the fewest tokens in one, as far as the dataset's --len_title allows. "
        "By default the model's own, or else 0.",
        minimum=0,
        maximum=512,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class BeamSearchOptions(TaskOptions):
    extends: ClassVar[Configs] = (InferenceConfig,)

    beam_size: int | None = setting(
        None,
        help=f"For headlines: the number of beams; 1 is greedy search. By default {BEAM_SIZE}.",
        minimum=1,
        maximum=64,
    )
    length_penalty: float | None = setting(
        None,
        help=f"For headlines: a higher value favours longer ones. By default {LENGTH_PENALTY}.",
        minimum=0,
        maximum=10,
    )
