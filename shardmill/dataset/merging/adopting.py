"""Describes a file from the BERT or ALBERT scripts by reading it. Each record is one input."""

import collections
import dataclasses
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.config.datasets import MergeConfig
from shardmill.dataset.checking.counting import count_records
from shardmill.dataset.checking.invariants import Invariants
from shardmill.dataset.checking.survey import BATCH_PADDING, DAMAGED, Survey
from shardmill.dataset.manifest import Manifest, split_sizes
from shardmill.dataset.merging.fingerprints import Fingerprint
from shardmill.dataset.merging.inputs import GivenRecords
from shardmill.dataset.merging.members import Member
from shardmill.dataset.merging.old_records import Layout
from shardmill.dataset.parsing import Columns
from shardmill.dataset.tally import TOLERATED_BAD_INPUTS
from shardmill.errors import ShardmillError
from shardmill.features.natural_questions import ANSWER_TYPES
from shardmill.tokenization.base import Tokenizer

_BARE_WINDOWS = 0.15  # In SQuAD 1.1 a few in a hundred lack the answer, and in 2.0 a third.


@dataclasses.dataclass
class Reading:
    """What one pass over a file has found. `scores` has each block's lowest, highest and sum."""

    given: GivenRecords
    layout: Layout
    survey: Survey
    fingerprint: Fingerprint
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    scores: list[tuple[float, float, float]] = dataclasses.field(default_factory=list)

    @property
    def faulty(self) -> int:
        """A damaged stretch is one input, but stands here for as many records as would fill it."""
        survey, scan = self.survey, self.survey.scan
        sound = max(1, scan.frames - survey.counts[DAMAGED])
        lost = (scan.unpacked_size - scan.sound_size) / max(1, scan.sound_size)
        lost += scan.unread / max(1, scan.size - scan.unread)
        others = survey.counts.total() - survey.counts[DAMAGED] - survey.counts[BATCH_PADDING]
        return others + max(survey.counts[DAMAGED], round(lost * sound))

    @property
    def has_labels(self) -> bool:
        """The scripts give every test row the label 0."""
        return self.labels_seen > 1 or any(low or high for low, high, _ in self.scores)

    @property
    def labels_seen(self) -> int:
        ids = (int(key.removeprefix("label/")) for key in self.counts if key.startswith("label/"))
        return 1 + max(ids, default=0)


def read_file(
    given: GivenRecords, layout: Layout, tokenizer: Tokenizer, config: MergeConfig
) -> Reading:
    file, header = given.file, layout.header
    survey = Survey(file.path, file.gzipped, layout.features, Invariants(header, tokenizer.cls_id))
    reading = Reading(given, layout, survey, Fingerprint(header))
    for block in survey:
        reading.fingerprint.add(block)
        reading.counts.update(count_records(block.columns, header))
        reading.counts.update(_count_tokens(block.columns, tokenizer), examples=len(block.places))
        if header["task"] == "regression":
            scores = block.columns["label_ids"].astype(np.float64)
            reading.scores.append((scores.min(), scores.max(), scores.sum()))
    _require_usable(reading, config.max_bad_fraction)
    return reading


def _count_tokens(columns: Columns, tokenizer: Tokenizer) -> dict[str, int]:
    ids, used = columns["input_ids"], columns["input_mask"] > 0
    if "masked_lm_ids" in columns:
        ids, (rows, slots) = ids.copy(), np.nonzero(columns["masked_lm_weights"])
        positions = columns["masked_lm_positions"][rows, slots]
        ids[rows, positions] = columns["masked_lm_ids"][rows, slots]
    text = used & (ids != tokenizer.cls_id) & (ids != tokenizer.sep_id)
    return {
        "input_tokens": int(text.sum()),
        "unknown_tokens": int((text & (ids == tokenizer.unk_id)).sum()),
        "pairs": int(columns["segment_ids"].any(axis=1).sum()),
    }


def _require_usable(reading: Reading, limit: float) -> None:
    survey, used, path = reading.survey, reading.counts["examples"], reading.given.file.path
    bad = reading.faulty
    if used and bad <= max(TOLERATED_BAD_INPUTS, limit * (used + bad)):
        return
    first = min(survey.faults, key=lambda fault: (fault.reason == BATCH_PADDING, fault))
    way = "Copy it again" if first.reason == DAMAGED else "Check --tokenizer and --labels"
    if not used:
        raise ShardmillError(f"No record of {path} is usable. The first is {first}. {way}.")
    raise ShardmillError(
        f"About {bad:,} of the {used + bad:,} records of {path} are faulty, which is more than "
        f"--max_bad_fraction={limit:g} allows. The first is {first}. {way}, or pass "
        f"--max_bad_fraction={math.ceil(1000 * bad / (used + bad)) / 1000:g} to leave them out."
    )


def as_members(readings: Sequence[Reading], fewest_labels: int) -> list[Member]:
    """Settles over all of the files what no one of them shows."""
    counts = sum((reading.counts for reading in readings), collections.Counter[str]())
    count = max(fewest_labels, *(reading.labels_seen for reading in readings))
    with_labels = {reading.given.split for reading in readings if reading.has_labels}
    members: list[Member] = []
    for reading in readings:
        header, split, doubts = dict(reading.layout.header), reading.given.split, []
        if header["task"] == "classification":
            if not header["labels"] and (
                unused := [n for n in range(count) if not counts[f"label/{n}"]]
            ):
                doubts.append(
                    f"Of the {count:,} label ids, no record has {len(unused):,}, such as "
                    f"{unused[0]}. Name the true ones as --labels."
                )
            labels = header["labels"] or list(map(str, range(count)))
            header |= {"labels": labels, "num_labels": len(labels)}
        if "num_texts" in header:
            header["num_texts"] = 1 + bool(counts["pairs"])
        if header["task"] == "squad" and header["version_2_with_negative"] is None:
            bare = 1 - counts["examples_with_answer"] / counts["examples"]
            header["version_2_with_negative"] = version_2 = bare > _BARE_WINDOWS
            doubts.append(
                f"{bare:.0%} of the windows hold no answer, so they are taken for SQuAD "
                f"{'2.0' if version_2 else '1.1'}. A meta_data file could say otherwise."
            )
        labelled = not split.startswith("test") or split in with_labels
        members.append(_member(reading, header, labelled, doubts * (not members)))
    return members


def _member(reading: Reading, header: Manifest, labelled: bool, doubts: list[str]) -> Member:
    given, survey, examples = reading.given, reading.survey, reading.counts["examples"]
    labelled |= header["task"] == "pretraining"
    shard = {
        "file": os.path.basename(given.file.path),
        "examples": examples,
        "bytes": survey.scan.size,
        "crc32c": survey.scan.checksum,
        "uncompressed_bytes": survey.scan.unpacked_size,
    }
    split = {
        "examples": examples,
        **({} if header["task"] == "pretraining" else {"labelled": labelled}),
        "inputs_read": survey.scan.frames,
        "inputs_used": examples,
        "dropped": dict(sorted(survey.counts.items())),
        "repaired": {},
        "features": reading.layout.features,
        "shards": [shard],
        "stats": _stats(reading, header, labelled),
    }
    faults = sorted(survey.faults)
    unexpected = (fault for fault in faults if fault.reason != BATCH_PADDING)
    manifest = {
        **header,
        **split_sizes({given.split: split}),
        "compression": "gzip" if given.file.gzipped else "none",
        "config": {},
        "warnings": [
            f"Faulty records were left out, about {reading.faulty:,}. The first is {fault}."
            for fault in itertools.islice(unexpected, 1)
        ]
        + doubts,
        "splits": {given.split: split},
    }
    dropped = [{"split": given.split, "file": given.name, **vars(fault)} for fault in faults]
    root, fingerprints = os.path.dirname(given.file.path), {given.split: [reading.fingerprint]}
    return Member(given.name, root, manifest, fingerprints, dropped, given.source, adopted=True)


def _stats(reading: Reading, header: Manifest, labelled: bool) -> dict[str, Any]:
    """Records do not show what was truncated, or how often their text was passed over."""
    counts, task = reading.counts, header["task"]
    kept = ("tokens", "input_tokens", "masked_tokens", "examples_with_answer")
    stats: dict[str, Any] = {name: counts[name] for name in kept if name in counts}
    stats["unknown_rate"] = counts["unknown_tokens"] / max(1, counts["input_tokens"])
    names: Mapping[str, Sequence[str] | None] = {
        "pretraining": None if header.get("objective") == "mlm" else ("0", "1"),
        "classification": header.get("labels"),
        "nq": ANSWER_TYPES,
    }
    if labelled and (labels := names.get(task)):
        stats["label_counts"] = {name: counts[f"label/{n}"] for n, name in enumerate(labels)}
    if labelled and reading.scores:
        lows, highs, sums = zip(*reading.scores, strict=True)
        mean = math.fsum(sums) / counts["examples"]
        stats |= {"label_min": float(min(lows)), "label_max": float(max(highs)), "label_mean": mean}
    return stats
