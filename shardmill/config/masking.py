"""The settings shared by all masked language modelling datasets."""

import dataclasses
import math

from shardmill.config.prepare import PrepareConfig
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

MAX_NGRAM = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskingConfig(PrepareConfig):
    """How much of an example a masked language model predicts."""

    masked_lm_prob: float = setting(
        0.15, help="Fraction of the tokens to mask and predict.", minimum=0, maximum=1
    )
    max_predictions_per_seq: int | None = setting(
        None,
        help="Maximum masked tokens in a sequence. By default, --max_seq_length times "
        "--masked_lm_prob, rounded up.",
        minimum=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.predictions > self.max_seq_length:
            raise ShardmillError(
                f"--max_predictions_per_seq is {self.predictions}, but an example has only "
                f"--max_seq_length={self.max_seq_length} tokens. Lower it, or leave it out."
            )

    @property
    def predictions_needed(self) -> int:
        """The number of predictions that a full-length example needs to reach `masked_lm_prob`."""
        # Rounding first keeps 100 x 0.07 = 7.000000000000001 from becoming 8.
        return max(1, math.ceil(round(self.max_seq_length * self.masked_lm_prob, 6)))

    @property
    def predictions(self) -> int:
        """The maximum number of masked-LM predictions in each example."""
        return self.max_predictions_per_seq or self.predictions_needed

    def warnings(self) -> list[str]:
        reachable = self.predictions / self.max_seq_length
        if reachable >= 0.95 * self.masked_lm_prob:
            return super().warnings()
        return [
            *super().warnings(),
            f"--max_predictions_per_seq={self.predictions} masks only about {reachable:.0%} of a "
            f"full example, not {self.masked_lm_prob:.0%}. That takes {self.predictions_needed}; "
            "leave the flag out to get it.",
        ]
