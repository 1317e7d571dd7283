"""Adds up the manifests of a merge's members."""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.builds.funnel import FUNNEL_KEYS, merged_funnel
from shardmill.config.reading import DEFAULT_SOURCE
from shardmill.dataset.manifest import Manifest, format_version_of, split_sizes
from shardmill.features.layout import token_slots
from shardmill.tasks import registry
from shardmill.tools.merge.fingerprints import Digests
from shardmill.tools.merge.members import Member, origins
from shardmill.tools.merge.warnings import merge_warnings

Entry = Mapping[str, Any]

SOURCE_FEATURE = {"source_id": {"dtype": "int64", "shape": list[int]()}}
_SPLIT_ORDER = ("train", "dev", "test")
_OWN_KEYS = ("format_version", "config", "warnings", "splits", "merged", *FUNNEL_KEYS)
_SUMS = ("tokens", "input_tokens", "truncated_tokens", "masked_tokens", "packed_examples")


def split_names(members: Sequence[Member]) -> list[str]:
    names = _union(member.manifest["splits"] for member in members)
    return sorted(names, key=lambda name: _SPLIT_ORDER.index(name.partition("_")[0]))


def merged_header(members: Sequence[Member]) -> Manifest:
    """Returns the merged manifest's top level.

    The first member's labels and sources keep their ids, and new ones follow.
    """
    manifests, header = [member.manifest for member in members], dict[str, Any]()
    records = registry.records_for(manifests[0])
    left_out = (*_OWN_KEYS, *records.unmerged_keys)
    for manifest in manifests:
        header |= {
            key: value
            for key, value in manifest.items()
            if key not in header and key not in left_out and not key.endswith("_data_size")
        }
    if records.has_label_map:
        header["labels"] = _union(manifest["labels"] for manifest in manifests)
        header["num_labels"] = len(header["labels"])
    if records.has_sources:
        header["sources"] = _union(member.sources for member in members)
    return header | records.merged_keys(manifests)


def merged_manifest(
    header: Manifest,
    members: Sequence[Member],
    placed: Mapping[str, Mapping[str, list[Entry]]],
    warnings: Iterable[str],
) -> Manifest:
    """Returns the merged manifest. `placed` has the `shards` and `sidecars` of each split."""
    splits = {name: _split(header, members, name, placed[name]) for name in split_names(members)}
    first, *others = [m.manifest["config"] for m in members if m.manifest["config"]] or [{}]
    shared = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    return {
        "format_version": max(
            format_version_of(header, splits),
            *(m.manifest.get("format_version", 1) for m in members),
        ),
        **header,
        **split_sizes(splits),
        "config": shared | {key: header[key] for key in ("max_seq_length", "compression")},
        **merged_funnel([member.manifest for member in members]),
        "merged": [origin for member in members for origin in origins(member)],
        "warnings": [*warnings, *merge_warnings(header, members, splits)],
        "splits": splits,
    }


def _split(header: Manifest, members: Sequence[Member], name: str, placed: Entry) -> Entry:
    having = [member for member in members if name in member.manifest["splits"]]
    entries = [member.manifest["splits"][name] for member in having]
    examples = sum(entry["examples"] for entry in entries)
    if examples != sum(shard["examples"] for shard in placed["shards"]):
        raise AssertionError(f"The shards of {name} do not add up to its examples.")
    features = merged_features(header, members, name)
    parts = [entry["stats"] | {"examples": entry["examples"]} for entry in entries]
    stats = _stats(header, parts, token_slots(features))
    records = registry.records_for(header)
    if records.has_sources:
        stats["sources"] = _sources(header["sources"], having, name, stats["tokens"])
    if records.has_one_label and name != "train" and len(train := _texts(members, "train")):
        stats["also_in_train"] = int(np.isin(_texts(members, name), train).sum())
    return {
        "examples": examples,
        **{key: entries[0][key] for key in ("labelled",) if key in entries[0]},
        **{key: sum(entry[key] for entry in entries) for key in ("inputs_read", "inputs_used")},
        **{key: _sum_counts(entry[key] for entry in entries) for key in ("dropped", "repaired")},
        "features": features | (SOURCE_FEATURE if has_source_ids(header) else {}),
        **{key: own for key, own in placed.items() if own},
        "stats": stats,
    }


def merged_features(header: Manifest, members: Sequence[Member], split: str) -> dict[str, Any]:
    """Returns the features that all members have, each in a shape that holds every member's."""
    records = registry.records_for(header)
    first, *others = (
        m.manifest["splits"][split]["features"] for m in members if split in m.manifest["splits"]
    )
    merged = {}
    for name, form in first.items():
        forms = [form, *(other.get(name) for other in others)]
        if shape := None not in forms and records.merged_shape(
            name, [one["shape"] for one in forms]
        ):
            merged[name] = form | {"shape": shape}
        elif forms.count(form) == len(forms):
            merged[name] = form
    return merged


def has_source_ids(header: Manifest) -> bool:
    return bool(header.get("sources", [DEFAULT_SOURCE]) != [DEFAULT_SOURCE])


def _stats(header: Manifest, parts: Sequence[Entry], length: int) -> dict[str, Any]:
    """Combines the members' statistics. One that any member lacks is left out."""
    known = set.intersection(*map(set, parts))
    records = registry.records_for(header)
    summed = (key for key in (*_SUMS, *records.summed_stats) if key in known)
    stats: dict[str, Any] = {key: sum(part[key] for part in parts) for key in summed}
    slots = sum(part["examples"] for part in parts) * length
    stats["unknown_rate"] = _rate(parts, "unknown_rate", "input_tokens")
    stats["padding_rate"] = round(1 - stats["tokens"] / slots, 6)
    if "truncation_rate" in known:
        examples = "packed_examples" if "packed_examples" in known else "examples"
        stats["truncation_rate"] = _rate(parts, "truncation_rate", examples)
    if "truncated_token_rate" in known:
        stats["truncated_token_rate"] = _rate(parts, "truncated_token_rate", "input_tokens")
    if "masked_tokens" in known:
        stats["mask_rate"] = round(stats["masked_tokens"] / stats["tokens"], 6)
    if "passes" in known:
        stats["passes"] = _mean(parts, "passes", "input_tokens", 6)
    if "label_counts" in known:
        labels = header.get("labels") or parts[0]["label_counts"]
        stats["label_counts"] = {
            label: sum(part["label_counts"].get(label, 0) for part in parts) for label in labels
        }
    if "label_mean" in known:
        stats["label_min"] = min(part["label_min"] for part in parts)
        stats["label_max"] = max(part["label_max"] for part in parts)
        stats["label_mean"] = _mean(parts, "label_mean", "examples", 9)
    return stats | records.merged_stats(parts)


def _sources(names: Sequence[str], members: Sequence[Member], split: str, tokens: int) -> Entry:
    by_name: dict[str, list[Entry]] = {name: [] for name in names}
    for member in members:
        entry = member.manifest["splits"][split]
        own = entry["stats"].get("sources", {}).values() or [_as_source(entry)]
        for name, source in zip(member.sources, own, strict=True):
            by_name[name].append(
                source | {"aim": source["target_share"] * entry["stats"]["tokens"]}
            )
    return {name: _source(parts, tokens) for name, parts in by_name.items()}


def _as_source(split: Entry) -> Entry:
    stats = split["stats"]
    return {
        "formats": ["tfrecord"],
        "documents": split["inputs_read"],
        "documents_used": split["inputs_used"],
        "dropped": split["dropped"],
        "tokens_available": stats["input_tokens"],
        "examples": split["examples"],
        "target_share": 1,
        **{key: stats.get(key) for key in ("tokens", "passes", "unknown_rate")},
    }


def _source(parts: Sequence[Entry], tokens: int) -> Entry:
    def total(key: str) -> Any:
        return sum(part[key] for part in parts)

    languages = {part.get("sentences_split_as") for part in parts}
    passes_known = all(part["passes"] is not None for part in parts)
    return {
        "formats": sorted({name for part in parts for name in part["formats"]}),
        "sentences_split_as": languages.pop() if len(languages) == 1 else None,
        **{key: total(key) for key in ("documents", "documents_used")},
        "dropped": _sum_counts(part["dropped"] for part in parts),
        **{key: total(key) for key in ("tokens_available", "tokens", "examples")},
        "passes": _mean(parts, "passes", "tokens_available", 6) if passes_known else None,
        "target_share": round(total("aim") / tokens, 6),
        "achieved_share": round(total("tokens") / tokens, 6),
        "unknown_rate": _rate(parts, "unknown_rate", "tokens_available"),
    }


def _texts(members: Sequence[Member], split: str) -> Digests:
    return np.concatenate([member.texts(split) for member in members])


def _rate(parts: Sequence[Entry], key: str, whole: str) -> float:
    """Combines rates by recovering their counts, which six digits give exactly up to a million."""
    count = sum(round(part[key] * part[whole]) for part in parts)
    return float(round(count / max(1, sum(part[whole] for part in parts)), 6))


def _mean(parts: Sequence[Entry], key: str, weight: str, digits: int) -> float:
    total = math.fsum(part[key] * part[weight] for part in parts)
    return float(f"{total / max(1, sum(part[weight] for part in parts)):.{digits}g}")


def _sum_counts(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sorted(sum(map(collections.Counter, counts), collections.Counter[str]()).items()))


def _union(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return list(dict.fromkeys(item for own in lists for item in own))
