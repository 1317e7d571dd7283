"""Reads an encoder's config from a preset, or from our own, Hugging Face's or Google's JSON."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.models.config import EncoderConfig
from shardmill.models.families import all_families

MAX_CONFIG_BYTES = 8 << 20
_MAX_LAYERS, _MAX_WEIGHTS = 256, 2 * 10**10
ACTIVATIONS = ("gelu", "gelu_new", "relu")


def encoder_config_named(name: str) -> EncoderConfig:
    """Returns what `--model_config` stands for."""
    presets = {key: one for family in all_families() for key, one in family.presets.items()}
    if name.lower() in presets:
        return presets[name.lower()]
    path = files.locate(name)
    if not files.exists(path) or files.is_folder(path):
        raise ShardmillError(
            f"--model_config is {name!r}, which is neither a JSON file nor one of "
            f"{', '.join(presets)}."
        )
    return parse_encoder_config(read_config(path), path)


def parse_encoder_config(config: Mapping[str, Any], path: str) -> EncoderConfig:
    """Google's configs have no `model_type`, and their `gelu` is the one with tanh."""
    if isinstance(config.get("encoder"), dict):
        config = config["encoder"]
    given = {name: value for name, value in config.items() if value is not None}
    if "model_type" not in given:
        given["model_type"] = "albert" if "embedding_size" in given else "bert"
        if given.get("hidden_act") == "gelu":
            given["hidden_act"] = "gelu_new"
    family = next((one for one in reversed(all_families()) if one.recognizes(given)), None)
    if family is None:
        raise _not_implemented(path, "model_type", given["model_type"])
    for name, value in family.implemented.items():
        if given.get(name, value) != value:
            raise _not_implemented(path, name, given[name])
    return _checked(family.config_class, family.config_fields(given, path), path)


def _not_implemented(path: str, name: str, value: Any) -> ShardmillError:
    *others, last = (family.title for family in all_families())
    return ShardmillError(
        f"{path} sets {name} to {value!r}, which shardmill does not implement. "
        f"Use a plain {', '.join(others)} or {last} model."
    )


def read_config(path: str) -> dict[str, Any]:
    data = files.read_bytes(path, MAX_CONFIG_BYTES + 1)
    if len(data) > MAX_CONFIG_BYTES:
        raise ShardmillError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MiB. Name a JSON config.")
    try:
        config = json.loads(text_encoding.decode(data, path))
    except json.JSONDecodeError as error:
        raise ShardmillError(f"{path}, line {error.lineno}: {error.msg}. Mend the JSON.") from None
    except (RecursionError, ValueError):
        config = None
    if not isinstance(config, dict):
        raise ShardmillError(f"{path} is not a model's config. Name a file with a JSON object.")
    return config


def _checked(kind: type[EncoderConfig], given: Mapping[str, Any], path: str) -> EncoderConfig:
    values: dict[str, Any] = {}
    derived = ("embedding_size", "num_hidden_groups")  # For BERT, these copy another's fault.
    for field in sorted(dataclasses.fields(kind), key=lambda f: f.name in derived):
        value = given.get(field.name, field.default)
        if field.type is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        values[field.name] = value
        if field.type is int:
            least = int(not field.name.endswith(("vocab_size", "offset")))
            valid, wanted = type(value) is int and value >= least, f"a whole number from {least}"
        elif field.type is bool:
            valid, wanted = type(value) is bool, "true or false"
        elif field.type is float:
            valid, wanted = type(value) in (int, float) and 0 <= value < 1, "a number below 1"
        else:
            valid = field.name != "hidden_act" or value in ACTIVATIONS
            wanted = f"one of {', '.join(ACTIVATIONS)}"
        if not valid:
            state = (
                f"sets {field.name} to {value!r}" if field.name in given else f"lacks {field.name}"
            )
            raise ShardmillError(f"{path} {state}. Give it as {wanted}.")
    made = kind(**values)
    if (
        made.hidden_size % made.num_attention_heads
        or made.num_hidden_layers % made.num_hidden_groups
    ):
        raise ShardmillError(
            f"In {path}, num_attention_heads must divide hidden_size, and num_hidden_groups must "
            "divide num_hidden_layers. Change them."
        )
    rows = made.vocab_size + made.max_position_embeddings + made.type_vocab_size
    block = made.hidden_size * (4 * made.hidden_size + 2 * made.intermediate_size)
    weights = rows * made.embedding_size + made.num_hidden_groups * made.inner_group_num * block
    if made.num_hidden_layers * made.inner_group_num > _MAX_LAYERS or weights > _MAX_WEIGHTS:
        raise ShardmillError(
            f"{path} describes over {_MAX_LAYERS} layers or {_MAX_WEIGHTS:,} weights, which is "
            "the limit. Make the model smaller."
        )
    return made
