"""Our own model folder: `config.json`, `model.safetensors` and the tokenizer's files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from shardmill import files
from shardmill.errors import ShardmillError, require_version
from shardmill.models.checkpoints.archives import Array
from shardmill.models.checkpoints.metadata import metadata_of
from shardmill.models.config_files import parse_encoder_config
from shardmill.models.spec import ModelSpec
from shardmill.tokenization.base import Tokenizer

FORMAT_VERSION = 1
# Format version 1 has these parameters in every config, as null where the task has no such thing.
EXPORTED_PARAMS = (
    *("doc_stride", "max_query_length", "max_contexts", "null_score_diff_threshold", "selection"),
)
_LISTED_PARAMS = (*EXPORTED_PARAMS, "len_title", "max_num_articles", "label_smoothing")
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
    shared = {name: value for name, value in vars(spec).items() if name != "task_params"}
    return {
        "format_version": FORMAT_VERSION,
        **shared,
        "encoder": spec.encoder.to_json(),
        **dict.fromkeys(_LISTED_PARAMS),
        **spec.task_params,
    }


def spec_from_json(config: Mapping[str, Any], path: str) -> ModelSpec:
    try:
        require_version(config["format_version"], FORMAT_VERSION, path)
        spec = ModelSpec(
            task=config["task"],
            encoder=parse_encoder_config(config["encoder"], path),
            max_seq_length=config["max_seq_length"],
            labels=tuple(config["labels"] or ()) or None,
            objective=config["objective"],
            num_texts=config["num_texts"],
            text_columns=tuple(config["text_columns"] or ()) or None,
        )
    except (KeyError, TypeError, AttributeError):
        raise ShardmillError(f"{path} is not a whole model's config. Copy it again.") from None
    shared = ("format_version", *vars(spec))
    return spec.with_params(**{key: value for key, value in config.items() if key not in shared})


def exported_keys(spec: ModelSpec) -> list[str]:
    """Returns what the weights do not show, which an export keeps under its key `shardmill`."""
    shared = ("max_seq_length", "objective", "num_texts", "text_columns")
    return list(dict.fromkeys([*shared, *EXPORTED_PARAMS, *spec.task_params]))
