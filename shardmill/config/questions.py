"""The settings of `prepare_squad` and `prepare_nq`."""

import dataclasses

from shardmill.config.prepare import SplitFilesConfig, sequence_length
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

DOC_STRIDE, MAX_CONTEXTS = 128, 48
_MAX_QUERY_LENGTH = 64
_BESIDE_THE_QUESTION = 4  # [CLS], [SEP] twice, and at least one token of the passage.


def query_length_for(max_seq_length: int) -> int:
    return min(_MAX_QUERY_LENGTH, max_seq_length // 2, max_seq_length - _BESIDE_THE_QUESTION)


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuestionsConfig(SplitFilesConfig):
    """How a question and a long passage become windows."""

    doc_stride: int = setting(
        DOC_STRIDE, help="Tokens from the start of one window to the next.", minimum=1
    )
    max_query_length: int | None = setting(
        None,
        help="Tokens to keep of a question. By default 64, or half of a shorter example.",
        minimum=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.query_length > (most := self.max_seq_length - _BESIDE_THE_QUESTION):
            raise ShardmillError(
                f"--max_query_length={self.query_length} leaves no room for the passage in "
                f"--max_seq_length={self.max_seq_length}. Make it {most} or less."
            )

    @property
    def query_length(self) -> int:
        return self.max_query_length or query_length_for(self.max_seq_length)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SquadConfig(QuestionsConfig):
    """Turns questions in SQuAD's format, 1.1 or 2.0, into windows."""

    max_seq_length: int = sequence_length(384)
    version_2_with_negative: bool | None = setting(
        None,
        help="Whether questions can be unanswerable. By default, as the data shows. If true, "
        "so is each one whose list of answers is empty.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class NqConfig(QuestionsConfig):
    """Turns Natural Questions, original or simplified, into windows."""

    max_seq_length: int = sequence_length(512)
    include_unknowns: float = setting(
        0.02, help="Share of the training windows without an answer to keep.", minimum=0, maximum=1
    )
    max_contexts: int = setting(
        MAX_CONTEXTS,
        help="Candidates to read of a page, counting the one that stands for no answer.",
        minimum=2,
    )
