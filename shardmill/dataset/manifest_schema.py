"""Checks the keys and types that readers of a manifest rely on. Other keys may be anything."""

import math
import re
from typing import Annotated, Any, Literal

import msgspec

from shardmill.config.masking import MAX_NGRAM
from shardmill.dataset.folder import SHARDED_NAME
from shardmill.dataset.manifest import DYNAMIC_AND_PACKED, PADDED, Manifest, feature_entries
from shardmill.features.layout import sequence_suffixes
from shardmill.features.masked_lm import pretraining_schema

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

_Checksum = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{8}\Z")]
_FileName = Annotated[str, msgspec.Meta(pattern=rf"\A(?:{SHARDED_NAME.pattern})\Z")]
_SPLIT_NAME = re.compile(r"(train|dev|test)(_\w+)?")
_MAX_VALUES = 1 << 24


class _SourceStats(msgspec.Struct):
    documents: Count
    documents_used: Count
    tokens_available: Count
    tokens: Count
    examples: Count
    target_share: float
    achieved_share: float
    unknown_rate: float
    formats: list[str]
    dropped: dict[str, Count]
    passes: float | None = None


class _Stats(msgspec.Struct):
    tokens: Count
    input_tokens: Count
    unknown_rate: float
    padding_rate: float
    label_counts: dict[str, Count] = {}
    sources: dict[str, _SourceStats] = {}


class _Feature(msgspec.Struct):
    dtype: Literal["int64", "float32", "string"]
    shape: list[Count]
    padded: bool = True


class _File(msgspec.Struct):
    file: _FileName
    bytes: Count
    crc32c: _Checksum


class _Shard(_File):
    index: _FileName
    examples: Count
    uncompressed_bytes: Count
    seek_table: _File | None = None


class _Split(msgspec.Struct):
    examples: Count
    inputs_read: Count
    inputs_used: Count
    dropped: dict[str, Count]
    repaired: dict[str, Count]
    features: dict[str, _Feature]
    shards: list[_Shard]
    stats: _Stats
    sidecars: list[_File] = []


class _Masking(msgspec.Struct):
    masked_lm_prob: float
    ngram: Count
    do_whole_word_mask: bool


class _Tokenizer(msgspec.Struct):
    kind: str
    vocab_size: Count
    do_lower_case: bool
    strip_accents: bool


class _Origin(msgspec.Struct):
    name: str
    examples: dict[str, Count]
    fingerprints: dict[str, str]


class _FunnelRow(msgspec.Struct):
    source: str
    language: str | None
    documents: Count
    dropped: dict[str, Count]
    kept: Count


class _TextShard(_File):
    examples: Count


class _TextStats(msgspec.Struct):
    text_bytes: Count


class _TextSplit(msgspec.Struct):
    examples: Count
    inputs_read: Count
    inputs_used: Count
    dropped: dict[str, Count]
    repaired: dict[str, Count]
    shards: list[_TextShard]
    stats: _TextStats


class _TextSplits(msgspec.Struct, forbid_unknown_fields=True):
    train: _TextSplit
    dev: _TextSplit | msgspec.UnsetType = msgspec.UNSET
    test: _TextSplit | msgspec.UnsetType = msgspec.UNSET


class CorpusManifest(msgspec.Struct):
    format_version: int
    output_format: Literal["parquet", "jsonl"]
    config: dict[str, Any]
    funnel: list[_FunnelRow]
    edits: dict[str, Count]
    warnings: list[str]
    splits: _TextSplits


class _Manifest(msgspec.Struct):
    task: str
    max_seq_length: Count
    compression: Literal["none", "gzip"]
    record_layout: Literal["padded", "packed", "dynamic", "dynamic_packed"]
    tokenizer: _Tokenizer
    config: dict[str, Any]
    warnings: list[str]
    splits: Annotated[dict[str, Any], msgspec.Meta(min_length=1)]
    task_name: str = ""
    masking: _Masking | msgspec.UnsetType = msgspec.UNSET
    sources: list[str] = []
    merged: list[_Origin] = []
    funnel: list[_FunnelRow] = []
    edits: dict[str, Count] = {}


def first_invalid_key(manifest: Manifest) -> str | None:
    """Returns the first key that is missing or has no usable value, such as `splits.dev.stats`."""
    if invalid := invalid_key(manifest, _Manifest):
        return invalid
    for name, split in manifest["splits"].items():
        place = f"splits.{name}"
        if not _SPLIT_NAME.fullmatch(name):
            return place
        if invalid := invalid_key(split, _Split, place):
            return invalid
        for key in split["stats"].keys() - _Stats.__struct_fields__:
            if invalid := invalid_key(split["stats"][key], float, f"{place}.stats.{key}"):
                return invalid
        if not _features_fit(manifest, split["features"]):
            return f"{place}.features"
    return None


def invalid_key(value: Any, kind: Any, place: str = "") -> str | None:
    """Returns the path of the first key that does not fit the type `kind`, or None if all do."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        missing = re.findall(r"missing required field `(\w+)`", cause)
        return ".".join(
            filter(None, [place, *re.findall(r"[\w*]+", path.replace("...", "*")), *missing])
        )
    return None


def _features_fit(manifest: Manifest, features: dict[str, Any]) -> bool:
    shapes = {name: entry["shape"] for name, entry in features.items()}
    sizes = [math.prod(shape) for shape in shapes.values()]
    plain = "masking" not in manifest and not any("padded" in one for one in features.values())
    if plain and manifest["record_layout"] == PADDED:
        whole = _token_slots(shapes) == manifest["max_seq_length"] > 0
    else:
        whole = _fits_layout(manifest, features)
    return whole and min(sizes) > 0 and sum(sizes) <= _MAX_VALUES


def _fits_layout(manifest: Manifest, features: dict[str, Any]) -> bool:
    """Says whether a dynamic or packed dataset has valid settings and exactly the MLM features."""
    dynamic, packed = DYNAMIC_AND_PACKED[manifest["record_layout"]]
    sizes = (manifest["max_seq_length"], manifest.get("max_predictions_per_seq"))
    masking = manifest.get("masking", {"masked_lm_prob": 0, "ngram": 1})
    return (
        (dynamic or packed)
        and isinstance(manifest.get("objective"), str)
        and dynamic == ("masking" in manifest)
        and (0 <= masking["masked_lm_prob"] <= 1 <= masking["ngram"] <= MAX_NGRAM)
        and (type(sizes[1]) is int and 0 < sizes[1] <= sizes[0])
        and features == feature_entries(pretraining_schema(sizes[0], sizes[1], dynamic, packed))
    )


def _token_slots(shapes: dict[str, list[int]]) -> int | None:
    """Adds up the lengths of a record's sequences, if each has its three features.

    A feature may have a row for each of several sequences, which then count once.
    """
    total = 0
    for suffix in sequence_suffixes(shapes):
        own = shapes[f"input_mask{suffix}"]
        if len(own) not in (1, 2) or any(
            shapes.get(n + suffix) != own for n in ("input_ids", "segment_ids")
        ):
            return None
        total += own[-1]
    return total
