"""Beam transforms that build datasets, for use in a pipeline of your own."""

from shardmill import beam_runner as _beam_runner  # noqa: F401  It imports Beam without noise.
from shardmill.pipelines.classification import PrepareClassification
from shardmill.pipelines.glue import PrepareGlue
from shardmill.pipelines.headlines import PrepareHeadlines
from shardmill.pipelines.natural_questions import PrepareNq
from shardmill.pipelines.pretraining import PreparePretraining
from shardmill.pipelines.squad import PrepareSquad
from shardmill.pipelines.tables import PrepareTables

__all__ = [
    "PrepareClassification",
    "PrepareGlue",
    "PrepareHeadlines",
    "PrepareNq",
    "PreparePretraining",
    "PrepareSquad",
    "PrepareTables",
]
