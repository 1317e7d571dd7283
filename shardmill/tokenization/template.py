"""The special tokens that a tokenizer puts around a text, or around a pair of texts."""

import dataclasses
from typing import Any, Self

NO_TOKEN = -1
"""The id of a special token that a tokenizer does not have."""


@dataclasses.dataclass(frozen=True)
class Template:
    """One text becomes `prefix A suffix`, and a pair `prefix A middle B pair_suffix`.

    The first segment is as long as A would be alone. The rest has the segment id `second_segment`.
    """

    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    middle: tuple[int, ...] = ()
    pair_suffix: tuple[int, ...] = ()
    second_segment: int = 0
    pad_id: int = 0

    @classmethod
    def of_bert(cls, cls_id: int, sep_id: int, pad_id: int = 0) -> Self:
        return cls((cls_id,), (sep_id,), (sep_id,), (sep_id,), 1, pad_id)

    @classmethod
    def of_roberta(cls, cls_id: int, sep_id: int, pad_id: int) -> Self:
        return cls((cls_id,), (sep_id,), (sep_id, sep_id), (sep_id,), 0, pad_id)

    @property
    def single_size(self) -> int:
        """The number of special tokens around one text."""
        return len(self.prefix) + len(self.suffix)

    @property
    def before_b(self) -> int:
        """The number of special tokens that precede the second text of a pair."""
        return len(self.prefix) + len(self.middle)

    @property
    def pair_size(self) -> int:
        return self.before_b + len(self.pair_suffix)

    @property
    def b_prefix_size(self) -> int:
        """The number of special tokens that open the second segment: 1 for RoBERTa, 0 for BERT."""
        return max(0, len(self.middle) - len(self.suffix))

    @property
    def encloses_texts(self) -> bool:
        """Whether one token opens an example, and one closes each of its texts."""
        closings = {self.suffix, self.middle[:1], self.pair_suffix}
        return len(self.prefix) == len(self.suffix) == len(closings) == 1

    @property
    def special_ids(self) -> frozenset[int]:
        return frozenset((*self.prefix, *self.suffix, *self.middle, *self.pair_suffix))

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items()}
