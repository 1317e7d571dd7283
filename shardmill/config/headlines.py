"""The settings of `prepare_headlines`."""

import dataclasses

from shardmill.config.prepare import SplitFilesConfig
from shardmill.config.settings import setting

MOST_ARTICLES = 25  # They are lettered from b to z.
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
        15, help="Tokens in a headline, with [CLS] and [SEP].", minimum=3, maximum=512
    )
    len_passage: int = setting(200, help="The same for each article.", minimum=5, maximum=8192)
    max_num_articles: int = setting(
        5, help="Articles in an example.", minimum=1, maximum=MOST_ARTICLES
    )
    max_seq_length: int = dataclasses.field(default=0, init=False)
    """All the tokens of an example. It is no flag here."""

    def __post_init__(self) -> None:
        super().__post_init__()
        slots = self.len_title + self.max_num_articles * self.len_passage
        object.__setattr__(self, "max_seq_length", slots)
