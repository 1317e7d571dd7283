"""The settings of `prepare_squad`, and those that SQuAD adds to the commands that predict."""

import dataclasses
from typing import ClassVar

from shardmill.config.inference import InferenceConfig
from shardmill.config.prepare import sequence_length
from shardmill.config.settings import Configs, TaskOptions, setting
from shardmill.config.windows import WindowsConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class SquadConfig(WindowsConfig):
    """Turns questions in SQuAD's format, 1.1 or 2.0, into windows."""

    max_seq_length: int = sequence_length(384)
    version_2_with_negative: bool | None = setting(
        None,
        help="Whether questions can be unanswerable, as in SQuAD 2.0. By default, this is "
        "detected. If true, every question with an empty list of answers is unanswerable.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class NullAnswerOptions(TaskOptions):
    extends: ClassVar[Configs] = (InferenceConfig,)

    null_score_diff_threshold: float | None = setting(
        None,
        help="For SQuAD 2.0: give no answer when the null odds are above this. By default, the "
        "threshold that training found, or 0.",
        minimum=-1e30,
        maximum=1e30,
    )
