"""Our own model folder: `config.json`, `model.safetensors` and the tokenizer's files."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from shardmill import files
from shardmill.errors import ShardmillError, require_version
from shardmill.tokenization.base import Tokenizer
from shardmill.training.model.architecture import architecture_from
from shardmill.training.model.selection import Selection
from shardmill.training.model.spec import ModelSpec
from shardmill.training.weights.archives import Array
from shardmill.training.weights.stamps import metadata_of

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"


def save_model(
    folder: str, spec: ModelSpec, tokenizer: Tokenizer, weights: Mapping[str, Array], step: int
) -> None:
    """The weights come last, so a folder that has them is complete."""
    tokenizer.write_to(folder)
    save_spec(folder, spec)
    stored = safetensors.numpy.save(
        {name: np.asarray(one) for name, one in weights.items()}, {"step": str(step)}
    )
    files.publish(files.join(folder, WEIGHTS), stored)


def save_spec(folder: str, spec: ModelSpec) -> None:
    files.publish(files.join(folder, CONFIG), files.json_bytes(spec_to_json(spec)))


def step_of(folder: str) -> int:
    """Returns the update after which a run saved this model."""
    return int(metadata_of(files.join(folder, WEIGHTS))["step"])


def spec_to_json(spec: ModelSpec) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **dataclasses.asdict(spec)}


def spec_from_json(config: Mapping[str, Any], path: str) -> ModelSpec:
    try:
        require_version(config["format_version"], FORMAT_VERSION, path)
        return ModelSpec(
            task=config["task"],
            encoder=architecture_from(config["encoder"], path),
            max_seq_length=config["max_seq_length"],
            labels=tuple(config["labels"] or ()) or None,
            objective=config["objective"],
            num_texts=config["num_texts"],
            text_columns=tuple(config["text_columns"] or ()) or None,
            doc_stride=config.get("doc_stride"),
            max_query_length=config.get("max_query_length"),
            max_contexts=config.get("max_contexts"),
            null_score_diff_threshold=config.get("null_score_diff_threshold"),
            len_title=config.get("len_title"),
            max_num_articles=config.get("max_num_articles"),
            label_smoothing=config.get("label_smoothing"),
            selection=Selection.from_config(config["selection"])
            if config.get("selection")
            else None,
        )
    except (KeyError, TypeError, AttributeError):
        raise ShardmillError(f"{path} is not a whole model's config. Copy it again.") from None
