"""Turns raw text and labelled files into exactly counted TFRecord shards.

What needs Beam or Numba is imported at its first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from shardmill.config.classification import ClassificationConfig, GlueConfig
from shardmill.config.prepare import RunOptions
from shardmill.config.pretraining import PretrainingConfig
from shardmill.config.vocab import VocabConfig
from shardmill.errors import ShardmillError
from shardmill.version import VERSION as __version__

if TYPE_CHECKING:
    from shardmill.pipelines.classification import prepare_classification
    from shardmill.pipelines.glue import prepare_glue
    from shardmill.pipelines.pretraining import prepare_pretraining
    from shardmill.tokenization.loading import load_tokenizer
    from shardmill.vocabulary import train_vocab

__all__ = [
    "ClassificationConfig",
    "GlueConfig",
    "PretrainingConfig",
    "RunOptions",
    "ShardmillError",
    "VocabConfig",
    "__version__",
    "load_tokenizer",
    "prepare_classification",
    "prepare_glue",
    "prepare_pretraining",
    "train_vocab",
]

_LAZY = {
    "load_tokenizer": "shardmill.tokenization.loading",
    "prepare_classification": "shardmill.pipelines.classification",
    "prepare_glue": "shardmill.pipelines.glue",
    "prepare_pretraining": "shardmill.pipelines.pretraining",
    "train_vocab": "shardmill.vocabulary",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
