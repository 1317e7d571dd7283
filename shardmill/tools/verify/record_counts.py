"""Recomputes a manifest's statistics from the records."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardmill.dataset.manifest import Manifest
from shardmill.dataset.parsing import Columns
from shardmill.features.layout import count_tokens
from shardmill.tasks import registry


def count_records(columns: Columns, header: Manifest) -> collections.Counter[str]:
    """Returns a batch's counts. Labels and sources are counted by id, as in `label/0`."""
    counts = collections.Counter(tokens=int(count_tokens(columns).sum()))
    if "masked_lm_weights" in columns:
        counts["masked_tokens"] = int(np.count_nonzero(columns["masked_lm_weights"]))
    if "start_positions" in columns:
        counts["examples_with_answer"] = int(np.count_nonzero(columns["start_positions"]))
    if "a_lengths" in columns:
        real = columns["a_lengths"] > 0
        counts["packed_examples"] = int(real.sum())
        columns = columns | {"next_sentence_labels": columns["next_sentence_labels"][real]}
    labels = registry.records_for(header).count_labels(columns)
    counts.update({f"label/{number}": count for number, count in labels.items()})
    if "source_id" in columns:
        ids, times = np.unique(columns["source_id"], return_counts=True)
        counts.update(dict(zip((f"source/{n}" for n in ids), times.tolist(), strict=True)))
    return counts


def disagreements(stats: Mapping[str, Any], counts: Mapping[str, int]) -> Iterator[str]:
    """Names each of a split's statistics that differs from what was counted."""
    plain = ("tokens", "masked_tokens", "examples_with_answer", "packed_examples")
    stated = {name: (name, stats[name]) for name in plain if name in stats}
    for number, (label, count) in enumerate(stats.get("label_counts", {}).items()):
        stated[f"label/{number}"] = (f"examples of label {label!r}", count)
    if len(sources := stats.get("sources", {})) > 1:
        for number, (name, source) in enumerate(sources.items()):
            stated[f"source/{number}"] = (f"examples of source {name!r}", source["examples"])
    for key, (what, count) in stated.items():
        if count != counts.get(key, 0):
            yield f"{count:,} {what}, but its records have {counts.get(key, 0):,}"
