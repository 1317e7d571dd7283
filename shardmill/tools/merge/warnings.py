"""The warnings of a merged dataset."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.builds.manifest import OVERLAP_PHRASE, overlap_warnings, unknown_warnings
from shardmill.dataset.manifest import Manifest
from shardmill.errors import quoted_list
from shardmill.tasks import registry
from shardmill.tools.merge.members import Member


def merge_warnings(
    header: Manifest, members: Sequence[Member], splits: Mapping[str, Any]
) -> Iterator[str]:
    for member in members:
        own = (warning for warning in member.manifest["warnings"] if OVERLAP_PHRASE not in warning)
        yield from (f"{member.name}: {warning}" for warning in own)
    for name, split in splits.items():
        yield from overlap_warnings(name, split["stats"], split["examples"])
    if any(member.adopted for member in members):
        yield from unknown_warnings(
            max(split["stats"]["unknown_rate"] for split in splits.values())
        )
    for key in ("doc_stride", "max_query_length"):
        if len(values := {str(m.manifest[key]) for m in members if key in m.manifest}) > 1:
            yield (
                f"The windows were cut with different values of {key}, "
                f"{quoted_list(sorted(values))}. A model trained on them reads new files with "
                f"{header[key]}."
            )
    if registry.records_for(header).has_label_map:
        yield from itertools.islice(_mismatched_labels(members), 1)
    yield from _repeated_rows(members)
    if "train" not in splits:
        yield "There is no train split. To train on adopted records, give them as --train_file."


def _mismatched_labels(members: Sequence[Member]) -> Iterator[str]:
    first = members[0].manifest["labels"]
    for member in members[1:]:
        labels = member.manifest["labels"]
        new, spellings = set(labels) - set(first), set(map(str.casefold, first))
        if len(new) == len(labels) or any(label.casefold() in spellings for label in new):
            yield (
                f"{members[0].name} has the labels {quoted_list(first, 5)}, and {member.name} has "
                f"{quoted_list(labels, 5)}. Those that are spelt differently stay different "
                "classes."
            )


def _repeated_rows(members: Sequence[Member]) -> Iterator[str]:
    texts = [member.texts("train") for member in members]
    owners = np.repeat(np.arange(len(members)), list(map(len, texts)))
    _, firsts, places = np.unique(np.concatenate(texts), return_index=True, return_inverse=True)
    repeated = np.bincount(owners[owners[firsts][places] != owners], minlength=len(members))
    for member, own, count in zip(members, texts, repeated.tolist(), strict=True):
        if 10 * count > len(own):
            yield (
                f"{count:,} of the {len(own):,} training rows of {member.name} have the text of "
                "one given earlier. Check that it is not the same data."
            )
