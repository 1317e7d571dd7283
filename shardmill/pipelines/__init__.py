"""The Beam stages that every task shares, and each task's transform for a pipeline of your own."""

from typing import TYPE_CHECKING

from shardmill import beam_runner as _beam_runner  # noqa: F401  It imports Beam without noise.
from shardmill.lazy import lazy_attributes

if TYPE_CHECKING:
    from shardmill.pipelines.corpus.command import PrepareCorpus
    from shardmill.tasks.choice.pipeline import PrepareChoice
    from shardmill.tasks.classification.glue_pipeline import PrepareGlue
    from shardmill.tasks.classification.pipeline import PrepareClassification
    from shardmill.tasks.headlines.pipeline import PrepareHeadlines
    from shardmill.tasks.nq.pipeline import PrepareNq
    from shardmill.tasks.pairs.pipeline import PreparePairs
    from shardmill.tasks.pretraining.pipeline import PreparePretraining
    from shardmill.tasks.squad.pipeline import PrepareSquad
    from shardmill.tasks.tables.pipeline import PrepareTables
    from shardmill.tasks.tagging.pipeline import PrepareTagging

__all__ = [
    "PrepareChoice",
    "PrepareClassification",
    "PrepareCorpus",
    "PrepareGlue",
    "PrepareHeadlines",
    "PrepareNq",
    "PreparePairs",
    "PreparePretraining",
    "PrepareSquad",
    "PrepareTables",
    "PrepareTagging",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "shardmill.pipelines.corpus.command": "PrepareCorpus",
        "shardmill.tasks.choice.pipeline": "PrepareChoice",
        "shardmill.tasks.classification.glue_pipeline": "PrepareGlue",
        "shardmill.tasks.classification.pipeline": "PrepareClassification",
        "shardmill.tasks.headlines.pipeline": "PrepareHeadlines",
        "shardmill.tasks.nq.pipeline": "PrepareNq",
        "shardmill.tasks.pairs.pipeline": "PreparePairs",
        "shardmill.tasks.pretraining.pipeline": "PreparePretraining",
        "shardmill.tasks.squad.pipeline": "PrepareSquad",
        "shardmill.tasks.tables.pipeline": "PrepareTables",
        "shardmill.tasks.tagging.pipeline": "PrepareTagging",
    },
)
