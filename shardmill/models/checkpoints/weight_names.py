"""How a checkpoint format names the weights that our models have."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Self

from shardmill.models.config import EncoderConfig

GOOGLE, ALBERT_TF2, HUGGING_FACE = "Google", "ALBERT-TF2.0", "Hugging Face"
"""The formats of other libraries' checkpoints."""

_IN_BLOCK = re.compile(r"encoder\.blocks\.(\d+)\.(\w+)")


@dataclasses.dataclass(frozen=True)
class WeightNames:
    """`exact` names whole weights. Any other is its module's name and then its leaf's.

    `block` is the prefix of a block's `parts`, which are the format's names for our `own_parts`. A
    kernel whose name matches `transposed` has its outputs first.

    Two of our modules may share one name. The second is then saved under its name among the
    `spare_modules`, or each exists `only_in` the class of `transformers` whose name ends so.
    """

    exact: Mapping[str, str]
    modules: Mapping[str, str]
    block: str
    parts: str
    leaves: Mapping[str, str]
    transposed: str
    own_parts: str = "query key value mix attention_norm expand contract output_norm"
    spare_modules: Mapping[str, str] = dataclasses.field(default_factory=dict)
    only_in: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def with_spares(self) -> Self:
        return dataclasses.replace(self, modules={**self.modules, **self.spare_modules})

    def for_architecture(self, architecture: str) -> Self:
        own = {k: v for k, v in self.modules.items() if self.only_in.get(k, "") in architecture}
        return dataclasses.replace(self, modules=own)

    def with_exact(self, names: Mapping[str, str]) -> Self:
        return dataclasses.replace(self, exact={**self.exact, **names})

    def find(self, ours: str, config: EncoderConfig) -> tuple[str, bool] | None:
        """Returns the format's name for a weight, and whether it is transposed there."""
        module, _, leaf = ours.rpartition(".")
        if inside := _IN_BLOCK.fullmatch(module):
            group, inner = divmod(int(inside[1]), config.inner_group_num)
            parts = dict(zip(self.own_parts.split(), self.parts.split(), strict=True))
            if not (part := parts.get(inside[2])):
                return None
            theirs = self.block.format(group=group, inner=inner) + part + self.leaves[leaf]
        elif ours in self.exact:
            theirs = self.exact[ours]
        elif module in self.modules:
            theirs = self.modules[module] + self.leaves[leaf]
        else:
            return None
        return theirs, leaf == "kernel" and bool(re.search(self.transposed, theirs))
