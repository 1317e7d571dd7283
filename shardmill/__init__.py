"""Turns raw text and labelled files into exactly counted TFRecord shards.

What needs Beam, Numba or TensorFlow is imported at its first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from shardmill.config.classification import ClassificationConfig, GlueConfig
from shardmill.config.prepare import RunOptions
from shardmill.config.pretraining import PretrainingConfig
from shardmill.config.questions import NqConfig, SquadConfig
from shardmill.config.tables import TablesConfig
from shardmill.config.training import EvaluateConfig, PredictConfig, TrainConfig
from shardmill.config.vocab import VocabConfig
from shardmill.errors import ShardmillError
from shardmill.version import VERSION as __version__

if TYPE_CHECKING:
    from shardmill.pipelines.classification import prepare_classification
    from shardmill.pipelines.glue import prepare_glue
    from shardmill.pipelines.natural_questions import prepare_nq
    from shardmill.pipelines.pretraining import prepare_pretraining
    from shardmill.pipelines.squad import prepare_squad
    from shardmill.pipelines.tables import prepare_tables
    from shardmill.tokenization.loading import load_tokenizer
    from shardmill.training.evaluate import evaluate
    from shardmill.training.predict import predict
    from shardmill.training.train import train
    from shardmill.vocabulary.command import train_vocab

__all__ = [
    "ClassificationConfig",
    "EvaluateConfig",
    "GlueConfig",
    "NqConfig",
    "PredictConfig",
    "PretrainingConfig",
    "RunOptions",
    "ShardmillError",
    "SquadConfig",
    "TablesConfig",
    "TrainConfig",
    "VocabConfig",
    "__version__",
    "evaluate",
    "load_tokenizer",
    "predict",
    "prepare_classification",
    "prepare_glue",
    "prepare_nq",
    "prepare_pretraining",
    "prepare_squad",
    "prepare_tables",
    "train",
    "train_vocab",
]

_LAZY = {
    "evaluate": "shardmill.training.evaluate",
    "predict": "shardmill.training.predict",
    "train": "shardmill.training.train",
    "load_tokenizer": "shardmill.tokenization.loading",
    "prepare_classification": "shardmill.pipelines.classification",
    "prepare_glue": "shardmill.pipelines.glue",
    "prepare_nq": "shardmill.pipelines.natural_questions",
    "prepare_pretraining": "shardmill.pipelines.pretraining",
    "prepare_squad": "shardmill.pipelines.squad",
    "prepare_tables": "shardmill.pipelines.tables",
    "train_vocab": "shardmill.vocabulary.command",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
