"""Turns raw text and labelled files into exactly counted TFRecord shards.

Each name is imported at its first use, since many need Beam, Numba or a framework.
"""

from typing import TYPE_CHECKING

from shardmill.lazy import lazy_attributes
from shardmill.platforms import require_supported_platform
from shardmill.version import VERSION as __version__

require_supported_platform()

if TYPE_CHECKING:
    from shardmill.config.corpus import CorpusConfig
    from shardmill.config.distillation import DistillConfig
    from shardmill.config.inference import EvaluateConfig, PredictConfig, PredictDatasetConfig
    from shardmill.config.prepare import RunOptions
    from shardmill.config.serving import ExportConfig, ServeConfig
    from shardmill.config.sweep import SweepConfig
    from shardmill.config.tools import (
        ExportDatasetConfig,
        InspectConfig,
        MergeConfig,
        ReportConfig,
        VerifyConfig,
    )
    from shardmill.config.training import TrainConfig
    from shardmill.config.vocab import VocabConfig
    from shardmill.dataset_api import open_dataset
    from shardmill.entry_points import (
        distill,
        evaluate,
        export,
        load_model,
        predict,
        predict_dataset,
        serve,
        sweep,
        train,
    )
    from shardmill.errors import ShardmillError
    from shardmill.pipelines.corpus.command import prepare_corpus
    from shardmill.process import tune_process
    from shardmill.tasks.choice.config import ChoiceConfig
    from shardmill.tasks.choice.pipeline import prepare_choice
    from shardmill.tasks.classification.config import ClassificationConfig, GlueConfig
    from shardmill.tasks.classification.glue_pipeline import prepare_glue
    from shardmill.tasks.classification.pipeline import prepare_classification
    from shardmill.tasks.headlines.config import HeadlinesConfig
    from shardmill.tasks.headlines.pipeline import prepare_headlines
    from shardmill.tasks.nq.config import NqConfig
    from shardmill.tasks.nq.pipeline import prepare_nq
    from shardmill.tasks.pairs.config import PairsConfig
    from shardmill.tasks.pairs.pipeline import prepare_pairs
    from shardmill.tasks.pretraining.config import PretrainingConfig
    from shardmill.tasks.pretraining.pipeline import prepare_pretraining
    from shardmill.tasks.squad.config import SquadConfig
    from shardmill.tasks.squad.pipeline import prepare_squad
    from shardmill.tasks.tables.config import TablesConfig
    from shardmill.tasks.tables.pipeline import prepare_tables
    from shardmill.tasks.tagging.config import TaggingConfig
    from shardmill.tasks.tagging.pipeline import prepare_tagging
    from shardmill.tokenization.loading import load_tokenizer
    from shardmill.tools.export_dataset.command import export_dataset
    from shardmill.tools.inspect.command import inspect
    from shardmill.tools.merge.command import merge
    from shardmill.tools.report.command import report
    from shardmill.tools.verify.command import verify
    from shardmill.vocabulary.command import train_vocab

__all__ = [
    "ChoiceConfig",
    "ClassificationConfig",
    "CorpusConfig",
    "DistillConfig",
    "EvaluateConfig",
    "ExportConfig",
    "ExportDatasetConfig",
    "GlueConfig",
    "HeadlinesConfig",
    "InspectConfig",
    "MergeConfig",
    "NqConfig",
    "PairsConfig",
    "PredictConfig",
    "PredictDatasetConfig",
    "PretrainingConfig",
    "ReportConfig",
    "RunOptions",
    "ServeConfig",
    "ShardmillError",
    "SquadConfig",
    "SweepConfig",
    "TablesConfig",
    "TaggingConfig",
    "TrainConfig",
    "VerifyConfig",
    "VocabConfig",
    "__version__",
    "distill",
    "evaluate",
    "export",
    "export_dataset",
    "inspect",
    "load_model",
    "load_tokenizer",
    "merge",
    "open_dataset",
    "predict",
    "predict_dataset",
    "prepare_choice",
    "prepare_classification",
    "prepare_corpus",
    "prepare_glue",
    "prepare_headlines",
    "prepare_nq",
    "prepare_pairs",
    "prepare_pretraining",
    "prepare_squad",
    "prepare_tables",
    "prepare_tagging",
    "report",
    "serve",
    "sweep",
    "train",
    "train_vocab",
    "tune_process",
    "verify",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "shardmill.config.corpus": "CorpusConfig",
        "shardmill.config.distillation": "DistillConfig",
        "shardmill.config.prepare": "RunOptions",
        "shardmill.config.serving": "ExportConfig",
        "shardmill.config.tools": "ExportDatasetConfig InspectConfig MergeConfig ReportConfig "
        "VerifyConfig",
        "shardmill.config.vocab": "VocabConfig",
        "shardmill.dataset_api": "open_dataset",
        "shardmill.entry_points": "distill evaluate export load_model predict predict_dataset "
        "serve sweep train",
        "shardmill.errors": "ShardmillError",
        "shardmill.pipelines.corpus.command": "prepare_corpus",
        "shardmill.process": "tune_process",
        "shardmill.tasks.choice.config": "ChoiceConfig",
        "shardmill.tasks.choice.pipeline": "prepare_choice",
        "shardmill.tasks.classification.config": "ClassificationConfig GlueConfig",
        "shardmill.tasks.classification.glue_pipeline": "prepare_glue",
        "shardmill.tasks.classification.pipeline": "prepare_classification",
        "shardmill.tasks.configs": "EvaluateConfig PredictConfig PredictDatasetConfig "
        "ServeConfig SweepConfig TrainConfig",
        "shardmill.tasks.headlines.config": "HeadlinesConfig",
        "shardmill.tasks.headlines.pipeline": "prepare_headlines",
        "shardmill.tasks.nq.config": "NqConfig",
        "shardmill.tasks.nq.pipeline": "prepare_nq",
        "shardmill.tasks.pairs.config": "PairsConfig",
        "shardmill.tasks.pairs.pipeline": "prepare_pairs",
        "shardmill.tasks.pretraining.config": "PretrainingConfig",
        "shardmill.tasks.pretraining.pipeline": "prepare_pretraining",
        "shardmill.tasks.squad.config": "SquadConfig",
        "shardmill.tasks.squad.pipeline": "prepare_squad",
        "shardmill.tasks.tables.config": "TablesConfig",
        "shardmill.tasks.tables.pipeline": "prepare_tables",
        "shardmill.tasks.tagging.config": "TaggingConfig",
        "shardmill.tasks.tagging.pipeline": "prepare_tagging",
        "shardmill.tokenization.loading": "load_tokenizer",
        "shardmill.tools.export_dataset.command": "export_dataset",
        "shardmill.tools.inspect.command": "inspect",
        "shardmill.tools.merge.command": "merge",
        "shardmill.tools.report.command": "report",
        "shardmill.tools.verify.command": "verify",
        "shardmill.vocabulary.command": "train_vocab",
    },
)
