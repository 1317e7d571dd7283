"""The hyperparameters of an encoder."""

import dataclasses
import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

ALBERT_KEYS = ("embedding_size", "num_hidden_groups", "inner_group_num")
TABLE_KEYS = ("table_embeddings", "reset_position_index_per_cell")
DROPOUT_RATES = ("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout_prob")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """Named as in Hugging Face's configs, where `gelu` is exact and `gelu_new` uses tanh.

    The layers are divided among `num_hidden_groups`, and those of one group share their weights.
    Each layer applies `inner_group_num` blocks. The first token has the position `position_offset`.
    """

    model_type: str
    vocab_size: int
    embedding_size: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_hidden_layers: int
    num_hidden_groups: int
    inner_group_num: int = 1
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    hidden_act: str = "gelu_new"
    layer_norm_eps: float = 1e-12
    initializer_range: float = 0.02
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    classifier_dropout_prob: float = 0.1
    position_offset: int = 0

    @property
    def family(self) -> str:
        """The name of the `EncoderFamily` that builds this encoder and names its weights."""
        return self.model_type

    @property
    def max_length(self) -> int:
        return self.max_position_embeddings - self.position_offset

    @property
    def pools_by_mean(self) -> bool:
        """Whether a classifier reads the mean of all tokens, instead of the first."""
        return False

    def forward_flops(self, lengths: NDArray[Any]) -> float:
        """Returns the operations of the matrix products on examples of these lengths."""
        width, blocks = self.hidden_size, self.num_hidden_layers * self.inner_group_num
        dense = width * (4 * width + 2 * self.intermediate_size) * lengths.sum(dtype=float)
        return float(2 * blocks * (dense + 2 * width * np.square(lengths, dtype=float).sum()))

    def to_json(self) -> dict[str, Any]:
        """Every stored config has the `TABLE_KEYS`, just before `hidden_act`."""
        values = dataclasses.asdict(self)
        if not self.position_offset:
            del values["position_offset"]
        earlier = itertools.takewhile(lambda pair: pair[0] != "hidden_act", values.items())
        return dict(earlier) | dict.fromkeys(TABLE_KEYS, False) | values

    def layer_type(self, layer: int) -> str:
        """Returns a layer's kind of attention, as `transformers` names it. Layers count from 0."""
        return "full_attention"

    def blocks_of(self, layers: range) -> list[int]:
        """Returns the numbers of the blocks that these layers apply, in order."""
        groups = (layer * self.num_hidden_groups // self.num_hidden_layers for layer in layers)
        inner = self.inner_group_num
        return [group * inner + place for group in groups for place in range(inner)]

    def same_shape_as(self, other: "EncoderConfig") -> bool:
        """Says whether both have the same family and sizes. The vocabulary's size may differ."""
        names = (field.name for field in dataclasses.fields(self) if field.type is int)
        counts = (getattr(self, n) == getattr(other, n) for n in names if n != "vocab_size")
        return (self.family, self.model_type) == (other.family, other.model_type) and all(counts)

    def with_dropout(self, rate: float) -> Self:
        rates: dict[str, Any] = dict.fromkeys(DROPOUT_RATES, rate)
        return dataclasses.replace(self, **rates)
