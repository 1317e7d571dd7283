"""The settings of `prepare_pretraining`."""

import dataclasses

from shardmill.config.corpus import CorpusConfig
from shardmill.config.masking import MOST_NGRAM, MaskingConfig
from shardmill.config.prepare import sequence_length
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

SENTENCE_LABELS = {"sop": ("in_order", "swapped"), "nsp": ("next", "random")}
"""The names of the two sentence labels, for each objective that has them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PretrainingConfig(CorpusConfig, MaskingConfig):
    """Turns a corpus into examples for a masked language model."""

    max_seq_length: int = sequence_length(512)
    objective: str = setting(
        "sop",
        help="Sentence order, next sentence, or masked LM alone.",
        choices=("sop", "nsp", "mlm"),
    )
    dupe_factor: int = setting(
        10,
        help="Passes over the text, each with its own pairs and masks. A mix writes as many "
        "tokens as these would. Dynamic masking always makes one.",
        minimum=1,
    )
    masking: str = setting(
        "static",
        help="Store masked examples, which any BERT trainer reads, or store each once, unmasked "
        "and unpadded, for `train` to mask afresh in every epoch.",
        choices=("static", "dynamic"),
    )
    pack: bool = setting(
        False, help="Put several short examples into one sequence. Sizes then count sequences."
    )
    ngram: int = setting(
        3, help="Longest run of words (or pieces) masked together.", minimum=1, maximum=MOST_NGRAM
    )
    do_whole_word_mask: bool = setting(True, help="Mask all of a word's pieces, or none.")
    short_seq_prob: float = setting(
        0.1,
        help="Chance that a pass over a document aims at a shorter length.",
        minimum=0,
        maximum=1,
    )
    dev_fraction: float = setting(
        0.0, help="Share of documents held out as the dev split.", minimum=0, maximum=0.99
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampling == "unimax" and not self.token_budget:
            raise ShardmillError(
                "--sampling=unimax shares out a number of tokens. Give it as --token_budget."
            )

    @property
    def dynamic(self) -> bool:
        return self.masking == "dynamic"

    @property
    def passes(self) -> int:
        return 1 if self.dynamic else self.dupe_factor

    def warnings(self) -> list[str]:
        found = super().warnings()
        overruling = "--token_budget" if self.token_budget else "--masking=dynamic" * self.dynamic
        if overruling and self.dupe_factor not in (1, PretrainingConfig.dupe_factor):
            found.append(f"--dupe_factor has no effect beside {overruling}.")
        return found
