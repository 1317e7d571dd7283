"""The optimizer's settings where a run gives none: BERT's, or TAPAS's for each of its tasks."""

import dataclasses

from shardmill.config import tables
from shardmill.config.headlines import MODEL_TYPES


@dataclasses.dataclass(frozen=True)
class Defaults:
    """The rate is for fine-tuning a model of the base size with AdamW."""

    learning_rate: float = 2e-5
    warmup_proportion: float = 0.1
    max_grad_norm: float = 1.0


_BY_TASK = {
    tables.SQA: Defaults(1.25e-5, 0.01, 1.0),
    tables.WTQ: Defaults(1.93581e-5, 0.12896, 10.0),
    tables.WIKISQL: Defaults(6.17164e-5, 0.1424, 10.0),
    tables.SUPERVISED: Defaults(4.12331e-5, 0.168479, 10.0),
    **dict.fromkeys(MODEL_TYPES, Defaults(learning_rate=5e-5)),
    tables.TABFACT: Defaults(2e-5, 0.05, 10.0),
}


def defaults_for(task_name: str | None) -> Defaults:
    return _BY_TASK.get(task_name or "", Defaults())
