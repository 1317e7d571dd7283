"""The keys and types that readers of a manifest rely on."""

import math
import re
from typing import Any

from shardmill.config.pretraining import MOST_NGRAM
from shardmill.dataset.folder import SHARDED_NAME
from shardmill.dataset.manifest import DYNAMIC_AND_PACKED, PADDED, Manifest, feature_entries
from shardmill.features.layout import suffixes_in
from shardmill.features.pretraining import pretraining_schema

_NUMBER, _MOST_VALUES = (int, float), 1 << 24
_CRC = re.compile("[0-9a-f]{8}")
_SOURCE = {
    **dict.fromkeys(("documents", "documents_used", "tokens_available", "tokens", "examples"), int),
    **dict.fromkeys(("target_share", "achieved_share", "unknown_rate"), _NUMBER),
    "passes": (*_NUMBER, type(None)),
    "formats": [str],
    "dropped": {"*": int},
}
_STATS = {
    **dict.fromkeys(("tokens", "input_tokens", "truncated_tokens?", "masked_tokens?"), int),
    **dict.fromkeys(("unanswerable?", "examples_with_answer?", "also_in_train?"), int),
    **dict.fromkeys(("unknown_rate", "padding_rate", "truncation_rate?", "mask_rate?"), _NUMBER),
    **dict.fromkeys(("passes?", "label_min?", "label_max?", "label_mean?"), _NUMBER),
    **dict.fromkeys(("articles?", "articles_left_out?", "packed_examples?"), int),
    "label_counts?": {"*": int},
    "sources?": {"*": _SOURCE},
}
_FEATURE = {"dtype": re.compile("int64|float32|string"), "shape": [int], "padded?": bool}
_FILE = {"file": SHARDED_NAME, "bytes": int, "crc32c": _CRC}
# A key that ends in "?" may be absent, and "*" stands for every key.
_SHAPE = {
    "task": str,
    "task_name?": str,
    "max_seq_length": int,
    "compression": re.compile("none|gzip"),
    "record_layout": re.compile("|".join(DYNAMIC_AND_PACKED)),
    "masking?": {"masked_lm_prob": _NUMBER, "ngram": int, "do_whole_word_mask": bool},
    "sources?": [str],
    "tokenizer": {"kind": str, "vocab_size": int, "do_lower_case": bool, "strip_accents": bool},
    "config": dict,
    "merged?": [{"name": str, "examples": {"*": int}, "fingerprints": {"*": str}}],
    "warnings": [str],
    "splits": {
        "*": {
            **dict.fromkeys(("examples", "inputs_read", "inputs_used"), int),
            **dict.fromkeys(("dropped", "repaired"), {"*": int}),  # noqa: RUF024
            "features": {"*": _FEATURE},
            "shards": [
                {**_FILE, "index": SHARDED_NAME, "examples": int, "uncompressed_bytes": int}
            ],
            "sidecars?": [_FILE],
            "stats": _STATS,
        }
    },
}
_BY_TASK: dict[str, dict[str, Any]] = {
    "pretraining": {"objective": str},
    "classification": {"labels": [str], "processor_type": str},
    "squad": {"version_2_with_negative": bool},
    "table_entailment": {"labels": [str]},
    "headlines": dict.fromkeys(("len_title", "len_passage", "max_num_articles"), int),
}
_SPLIT_NAME = re.compile(r"(train|dev|test)(_\w+)?")


def flaw_in(manifest: Any) -> str | None:
    """Returns the first key that is missing or has no usable value, such as `splits.dev.stats`."""
    own = _BY_TASK.get(str(manifest.get("task")), {})
    if (path := _flaw(manifest, _SHAPE | own)) is not None:
        return path.removeprefix(".")
    for name, split in manifest["splits"].items():
        if not _SPLIT_NAME.fullmatch(name):
            return f"splits.{name}"
        shapes = {feature: entry["shape"] for feature, entry in split["features"].items()}
        sizes, features = (
            [math.prod(shape) for shape in shapes.values()],
            split["features"].values(),
        )
        plain = "masking" not in manifest and not any("padded" in one for one in features)
        if plain and manifest["record_layout"] == PADDED:
            whole = _token_slots(shapes) == manifest["max_seq_length"] > 0
        else:
            whole = _fits_layout(manifest, split["features"])
        if not whole or min(sizes) < 1 or sum(sizes) > _MOST_VALUES:
            return f"splits.{name}.features"
    return None if manifest["splits"] else "splits"


def _fits_layout(manifest: Manifest, features: dict[str, Any]) -> bool:
    """Dynamic and packed records have pretraining's features and no others."""
    dynamic, packed = DYNAMIC_AND_PACKED[manifest["record_layout"]]
    sizes = (manifest["max_seq_length"], manifest.get("max_predictions_per_seq"))
    recipe = manifest.get("masking", {"masked_lm_prob": 0, "ngram": 1})
    return (
        (dynamic or packed)
        and manifest["task"] == "pretraining"
        and dynamic == ("masking" in manifest)
        and (0 <= recipe["masked_lm_prob"] <= 1 <= recipe["ngram"] <= MOST_NGRAM)
        and (type(sizes[1]) is int and 0 < sizes[1] <= sizes[0])
        and features == feature_entries(pretraining_schema(sizes[0], sizes[1], dynamic, packed))
    )


def _token_slots(shapes: dict[str, list[int]]) -> int | None:
    """Adds up the lengths of a record's sequences, if each has its three features."""
    total = 0
    for suffix in suffixes_in(shapes):
        own = shapes[f"input_mask{suffix}"]
        if len(own) != 1 or any(
            shapes.get(n + suffix) != own for n in ("input_ids", "segment_ids")
        ):
            return None
        total += own[0]
    return total


def _flaw(value: Any, shape: Any) -> str | None:
    if shape is int:
        return None if type(value) is int and 0 <= value < 2**63 else ""
    if isinstance(shape, re.Pattern):
        return None if isinstance(value, str) and shape.fullmatch(value) else ""
    if not isinstance(shape, list | dict):
        return None if isinstance(value, shape) else ""
    if type(value) is not type(shape):
        return ""
    return _flaw_inside(value, shape)


def _flaw_inside(value: Any, shape: Any) -> str | None:
    if isinstance(shape, list):
        parts = ((key, item, shape[0]) for key, item in enumerate(value))
    elif "*" in shape:
        parts = ((key, item, shape["*"]) for key, item in value.items())
    else:
        keys = ((key.rstrip("?"), key, own) for key, own in shape.items())
        parts = (
            (key, value.get(key), own) for key, as_is, own in keys if key in value or key == as_is
        )
    for key, item, own in parts:
        if (path := _flaw(item, own)) is not None:
            return f".{key}{path}"
    return None
