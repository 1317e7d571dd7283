"""Turns raw text and labelled files into exactly counted TFRecord shards.

What needs Beam, Numba or TensorFlow is imported at its first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from shardmill import garbage
from shardmill.config.classification import ClassificationConfig, GlueConfig
from shardmill.config.datasets import InspectConfig, MergeConfig, ReportConfig, VerifyConfig
from shardmill.config.distilling import DistillConfig
from shardmill.config.headlines import HeadlinesConfig
from shardmill.config.inference import EvaluateConfig, PredictConfig
from shardmill.config.prepare import RunOptions
from shardmill.config.pretraining import PretrainingConfig
from shardmill.config.questions import NqConfig, SquadConfig
from shardmill.config.serving import ExportConfig, ServeConfig
from shardmill.config.tables import TablesConfig
from shardmill.config.training import TrainConfig
from shardmill.config.vocab import VocabConfig
from shardmill.errors import ShardmillError
from shardmill.version import VERSION as __version__

if TYPE_CHECKING:
    from shardmill.dataset.checking.verify import verify
    from shardmill.dataset.merging.merge import merge
    from shardmill.dataset.viewing.inspection import inspect
    from shardmill.dataset.viewing.report import report
    from shardmill.opening import open_dataset
    from shardmill.pipelines.classification import prepare_classification
    from shardmill.pipelines.glue import prepare_glue
    from shardmill.pipelines.headlines import prepare_headlines
    from shardmill.pipelines.natural_questions import prepare_nq
    from shardmill.pipelines.pretraining import prepare_pretraining
    from shardmill.pipelines.squad import prepare_squad
    from shardmill.pipelines.tables import prepare_tables
    from shardmill.tokenization.loading import load_tokenizer
    from shardmill.training.distilling.run import distill
    from shardmill.training.evaluate import evaluate
    from shardmill.training.exporting.export import export
    from shardmill.training.predict import predict
    from shardmill.training.serving.model import load_model
    from shardmill.training.serving.server import serve
    from shardmill.training.train import train
    from shardmill.vocabulary.command import train_vocab

__all__ = [
    "ClassificationConfig",
    "DistillConfig",
    "EvaluateConfig",
    "ExportConfig",
    "GlueConfig",
    "HeadlinesConfig",
    "InspectConfig",
    "MergeConfig",
    "NqConfig",
    "PredictConfig",
    "PretrainingConfig",
    "ReportConfig",
    "RunOptions",
    "ServeConfig",
    "ShardmillError",
    "SquadConfig",
    "TablesConfig",
    "TrainConfig",
    "VerifyConfig",
    "VocabConfig",
    "__version__",
    "distill",
    "evaluate",
    "export",
    "inspect",
    "load_model",
    "load_tokenizer",
    "merge",
    "open_dataset",
    "predict",
    "prepare_classification",
    "prepare_glue",
    "prepare_headlines",
    "prepare_nq",
    "prepare_pretraining",
    "prepare_squad",
    "prepare_tables",
    "report",
    "serve",
    "train",
    "train_vocab",
    "verify",
]

_LAZY = {
    "export": "shardmill.training.exporting.export",
    "load_model": "shardmill.training.serving.model",
    "serve": "shardmill.training.serving.server",
    "inspect": "shardmill.dataset.viewing.inspection",
    "report": "shardmill.dataset.viewing.report",
    "verify": "shardmill.dataset.checking.verify",
    "merge": "shardmill.dataset.merging.merge",
    "open_dataset": "shardmill.opening",
    "distill": "shardmill.training.distilling.run",
    "evaluate": "shardmill.training.evaluate",
    "predict": "shardmill.training.predict",
    "train": "shardmill.training.train",
    "load_tokenizer": "shardmill.tokenization.loading",
    "prepare_classification": "shardmill.pipelines.classification",
    "prepare_glue": "shardmill.pipelines.glue",
    "prepare_headlines": "shardmill.pipelines.headlines",
    "prepare_nq": "shardmill.pipelines.natural_questions",
    "prepare_pretraining": "shardmill.pipelines.pretraining",
    "prepare_squad": "shardmill.pipelines.squad",
    "prepare_tables": "shardmill.pipelines.tables",
    "train_vocab": "shardmill.vocabulary.command",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with garbage.collecting_rarely():
        return getattr(importlib.import_module(_LAZY[name]), name)
