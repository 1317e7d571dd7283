"""How a model selects cells and is trained to, with TAPAS's settings for each task."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shardmill.models.spec import ModelSpec
from shardmill.tasks.tables.config import SQA, SUPERVISED, WIKISQL, WTQ

NO_AGGREGATION, WEAK, LABELLED = "none", "weak", "supervised"


@dataclasses.dataclass(frozen=True, kw_only=True)
class CellSelectionConfig:
    """The cell selection settings, named as in Hugging Face's `TapasConfig`.

    `aggregation` is our own field, and says how aggregation is supervised, if at all.
    """

    aggregation: str = NO_AGGREGATION
    temperature: float = 1.0
    select_one_column: bool = True
    allow_empty_column_selection: bool = False
    init_cell_selection_weights_to_zero: bool = False
    positive_label_weight: float = 10.0
    cell_selection_preference: float = 0.0
    huber_loss_delta: float = 1.0
    answer_loss_cutoff: float | None = None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "CellSelectionConfig":
        names = (field.name for field in dataclasses.fields(cls))
        return cls(**{name: config[name] for name in names if config.get(name) is not None})


CELL_SELECTION = {
    SQA: CellSelectionConfig(),
    WTQ: CellSelectionConfig(
        aggregation=WEAK,
        temperature=0.0352513,
        init_cell_selection_weights_to_zero=True,
        cell_selection_preference=0.207951,
        huber_loss_delta=0.121194,
        answer_loss_cutoff=0.664694,
    ),
    WIKISQL: CellSelectionConfig(
        aggregation=WEAK,
        temperature=0.107515,
        select_one_column=False,
        cell_selection_preference=0.611754,
        huber_loss_delta=1265.74,
        answer_loss_cutoff=0.185567,
    ),
    SUPERVISED: CellSelectionConfig(
        aggregation=LABELLED,
        temperature=0.763141,
        allow_empty_column_selection=True,
        init_cell_selection_weights_to_zero=True,
    ),
}


@dataclasses.dataclass(frozen=True)
class _Params:
    selection: CellSelectionConfig | None = None


def cell_selection_of(spec: ModelSpec) -> CellSelectionConfig | None:
    return spec.params(_Params).selection
