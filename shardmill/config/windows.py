"""The settings of the tasks that find an answer in overlapping windows of a long passage."""

import dataclasses
from typing import ClassVar

from shardmill.config.inference import InferenceConfig
from shardmill.config.prepare import SplitFilesConfig
from shardmill.config.settings import Configs, TaskOptions, setting
from shardmill.errors import ShardmillError

DOC_STRIDE, MAX_ANSWER_LENGTH = 128, 30
_MAX_QUERY_LENGTH = 64
_RESERVED_TOKENS = 4  # [CLS], [SEP] twice, and at least one token of the passage.


def query_length_for(max_seq_length: int) -> int:
    return min(_MAX_QUERY_LENGTH, max_seq_length // 2, max_seq_length - _RESERVED_TOKENS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WindowsConfig(SplitFilesConfig):
    """How a question and a long passage become windows."""

    doc_stride: int = setting(
        DOC_STRIDE, help="Tokens from the start of one window to the next.", minimum=1
    )
    max_query_length: int | None = setting(
        None,
        help="Maximum tokens to keep from a question. By default 64, or half of --max_seq_length "
        "if that is less.",
        minimum=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.query_length > (most := self.max_seq_length - _RESERVED_TOKENS):
            raise ShardmillError(
                f"--max_query_length={self.query_length} leaves no room for the passage in "
                f"--max_seq_length={self.max_seq_length}. Make it {most} or less."
            )

    @property
    def query_length(self) -> int:
        return self.max_query_length or query_length_for(self.max_seq_length)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpanSearchOptions(TaskOptions):
    extends: ClassVar[Configs] = (InferenceConfig,)

    n_best_size: int | None = setting(
        None,
        help="For extractive question answering: how many of the best start and end positions "
        "are combined into answers. By default 20, or 10 for Natural Questions.",
        minimum=1,
        maximum=1000,
    )
    max_answer_length: int | None = setting(
        None,
        help="For extractive question answering: the most tokens in a short answer. By default "
        f"{MAX_ANSWER_LENGTH}.",
        minimum=1,
    )
