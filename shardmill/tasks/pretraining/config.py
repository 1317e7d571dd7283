"""The settings of `prepare_pretraining`."""

import dataclasses
from typing import Any

from shardmill.config.corpus import CacheConfig
from shardmill.config.hold_out import FractionsConfig
from shardmill.config.masking import MAX_NGRAM, MaskingConfig
from shardmill.config.mixing import MixingConfig
from shardmill.config.prepare import sequence_length
from shardmill.config.settings import setting
from shardmill.errors import ShardmillError

CAUSAL = "causal"
SENTENCE_LABELS = {"sop": ("in_order", "swapped"), "nsp": ("next", "random")}
"""The names of the two sentence labels, for each objective that has them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PretrainingConfig(FractionsConfig, MixingConfig, MaskingConfig, CacheConfig):
    """Turns a corpus into examples for a masked or a causal language model."""

    _takes_collections = True

    max_seq_length: int = sequence_length(512)
    objective: str = setting(
        "sop",
        help="The objective beside masked LM: sop for sentence order, nsp for next sentence, or "
        "mlm for none. causal masks nothing, and joins the documents with the end token, for a "
        "decoder.",
        choices=("sop", "nsp", "mlm", CAUSAL),
    )
    dupe_factor: int = setting(
        10,
        help="Number of passes over the text, each with its own pairs and masks. With weighted "
        "--sampling, it sets the total number of tokens. Dynamic masking and the causal "
        "objective always make one pass.",
        minimum=1,
    )
    masking: str = setting(
        "static",
        help="With static, examples are stored masked, and any BERT trainer can read them. With "
        "dynamic, each is stored once, unmasked and unpadded, and `train` masks it anew in "
        "every epoch.",
        choices=("static", "dynamic"),
    )
    pack: bool = setting(
        False,
        help="Pack several short examples into one sequence. Dataset and batch sizes then count "
        "sequences.",
    )
    ngram: int = setting(
        3, help="Longest run of words (or pieces) masked together.", minimum=1, maximum=MAX_NGRAM
    )
    do_whole_word_mask: bool = setting(True, help="Mask all pieces of a word together.")
    short_seq_prob: float = setting(
        0.1,
        help="Probability that a pass over a document aims at a random length below "
        "--max_seq_length.",
        minimum=0,
        maximum=1,
    )
    truncate_pairs: bool = setting(
        True,
        help="Cut the ends off a pair that is too long, as BERT does. If false, its last sentence "
        "starts the next example instead, so that no token is lost.",
        recorded_if_given=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampling == "unimax" and not self.token_budget:
            raise ShardmillError(
                "--sampling=unimax shares out a number of tokens. Give it as --token_budget."
            )

    def recorded(self) -> dict[str, Any]:
        """These manifests have always ended with `dev_fraction`."""
        own = super().recorded()
        own["dev_fraction"] = own.pop("dev_fraction", 0.0)
        return own

    @property
    def dynamic(self) -> bool:
        return self.masking == "dynamic" and not self.causal

    @property
    def causal(self) -> bool:
        return self.objective == CAUSAL

    @property
    def packed(self) -> bool:
        """Whether a record holds several examples that must not see each other."""
        return self.pack and not self.causal

    @property
    def has_pairs(self) -> bool:
        return self.objective in SENTENCE_LABELS

    @property
    def makes_one_pass(self) -> bool:
        return self.dynamic or self.causal

    @property
    def passes(self) -> int:
        return 1 if self.makes_one_pass else self.dupe_factor

    def warnings(self) -> list[str]:
        found = super().warnings()
        overruling = "--objective=causal" if self.causal else "--masking=dynamic" * self.dynamic
        overruling = "--token_budget" if self.token_budget else overruling
        if overruling and self.dupe_factor not in (1, PretrainingConfig.dupe_factor):
            found.append(f"--dupe_factor has no effect beside {overruling}.")
        unused = ("masking", "pack", "masked_lm_prob", "ngram", "do_whole_word_mask") * self.causal
        changed = (name for name in unused if getattr(self, name) != getattr(type(self), name))
        found += [f"--{name} has no effect beside --objective=causal." for name in changed]
        return found
