"""The settings of `prepare_nq`."""

import dataclasses

from shardmill.config.prepare import sequence_length
from shardmill.config.settings import setting
from shardmill.config.windows import WindowsConfig

MAX_CONTEXTS = 48


@dataclasses.dataclass(frozen=True, kw_only=True)
class NqConfig(WindowsConfig):
    """Turns Natural Questions, original or simplified, into windows."""

    max_seq_length: int = sequence_length(512)
    include_unknowns: float = setting(
        0.02,
        help="Fraction to keep of the training windows that hold no answer.",
        minimum=0,
        maximum=1,
    )
    max_contexts: int = setting(
        MAX_CONTEXTS,
        help="Maximum long-answer candidates to read from a page, including the one that stands "
        "for no answer.",
        minimum=2,
    )
