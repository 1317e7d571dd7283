"""How a checkpoint format names the weights that our models have."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Self

from shardmill.models.config import EncoderConfig

GOOGLE, ALBERT_TF2, HUGGING_FACE = "Google", "ALBERT-TF2.0", "Hugging Face"
"""The formats of other libraries' checkpoints."""

_IN_BLOCK = re.compile(r"encoder\.blocks\.(\d+)\.(\w+)")
_BLOCK_PARTS = "query key value mix attention_norm expand contract output_norm"


@dataclasses.dataclass(frozen=True)
class WeightNames:
    """`exact` names whole weights. Any other is its module's name and then its leaf's.

    `block` is where a block's `parts` lie. Names that match `transposed` have a kernel's
    outputs first.
    """

    exact: Mapping[str, str]
    modules: Mapping[str, str]
    block: str
    parts: str
    leaves: Mapping[str, str]
    transposed: str

    def with_exact(self, names: Mapping[str, str]) -> Self:
        return dataclasses.replace(self, exact={**self.exact, **names})

    def find(self, ours: str, config: EncoderConfig) -> tuple[str, bool] | None:
        """Returns the format's name for a weight, and whether it is transposed there."""
        module, _, leaf = ours.rpartition(".")
        if inside := _IN_BLOCK.fullmatch(module):
            group, inner = divmod(int(inside[1]), config.inner_group_num)
            part = dict(zip(_BLOCK_PARTS.split(), self.parts.split(), strict=True))[inside[2]]
            theirs = self.block.format(group=group, inner=inner) + part + self.leaves[leaf]
        elif ours in self.exact:
            theirs = self.exact[ours]
        elif module in self.modules:
            theirs = self.modules[module] + self.leaves[leaf]
        else:
            return None
        return theirs, leaf == "kernel" and bool(re.search(self.transposed, theirs))
