"""How a corpus's sources are mixed. `prepare_pretraining` and `train_vocab` share these."""

import dataclasses

from shardmill.config.reading import ReadingConfig
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

_DEFAULT_ALPHA = 0.3


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixingConfig(ReadingConfig):
    sampling: str = setting(
        "natural",
        help="How the sources are weighted: natural by size, temperature by size to the power of "
        "--sampling_alpha, and unimax as equally as --max_epochs allows.",
        choices=("natural", "temperature", "unimax"),
    )
    sampling_alpha: float = setting(
        _DEFAULT_ALPHA,
        help="Exponent for --sampling=temperature: 1 weights the sources by size, and 0 weights "
        "them equally.",
        minimum=0,
        maximum=1,
    )
    token_budget: int | None = setting(
        None,
        help="Number of training tokens to write, such as 2e9. It replaces --dupe_factor.",
        minimum=1,
    )
    max_epochs: float | None = setting(
        None,
        help="Maximum number of passes over any one source. The other sources make up the "
        "shortfall.",
        minimum=0.001,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampling == "unimax" and not self.max_epochs:
            raise ShardmillError(
                "--sampling=unimax limits how often a source repeats. Give that as --max_epochs."
            )
        if self.split_by_language and self.weights():
            raise ShardmillError(
                "With --split_by_language the languages are mixed, so a source's weight would have "
                "no effect. Leave out one of the two."
            )

    @property
    def alpha(self) -> float:
        """The exponent of a source's size that gives its sampling weight, up to `max_epochs`."""
        return {"natural": 1.0, "temperature": self.sampling_alpha, "unimax": 0.0}[self.sampling]

    def warnings(self) -> list[str]:
        if self.sampling_alpha == _DEFAULT_ALPHA or self.sampling == "temperature":
            return super().warnings()
        return [
            *super().warnings(),
            "--sampling_alpha has no effect without --sampling=temperature.",
        ]
