"""Scans a file from the BERT or ALBERT scripts to describe it. Each record counts as one input."""

import collections
import dataclasses
import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardmill.builds.tally import TOLERATED_BAD_INPUTS
from shardmill.config.tools import MergeConfig
from shardmill.dataset.manifest import Manifest, split_sizes
from shardmill.dataset.parsing import Columns
from shardmill.dataset.record_scanner import BATCH_PADDING, DAMAGED, RecordScanner
from shardmill.errors import ShardmillError
from shardmill.tasks import registry
from shardmill.tokenization.base import Tokenizer
from shardmill.tools.merge.arguments import RecordFileInput
from shardmill.tools.merge.fingerprints import Fingerprint
from shardmill.tools.merge.legacy_layout import LegacyLayout
from shardmill.tools.merge.members import Member
from shardmill.tools.verify.invariants import Invariants
from shardmill.tools.verify.record_counts import count_records


@dataclasses.dataclass
class LegacyFileStats:
    """The results of scanning one file. `scores` has each batch's minimum, maximum and sum."""

    given: RecordFileInput
    layout: LegacyLayout
    scanner: RecordScanner
    fingerprint: Fingerprint
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    scores: list[tuple[float, float, float]] = dataclasses.field(default_factory=list)

    @property
    def faulty(self) -> int:
        """The estimated number of bad records. Damaged bytes count as the records they'd hold."""
        scanner, scan = self.scanner, self.scanner.scan
        intact = max(1, scan.frames - scanner.counts[DAMAGED])
        lost = (scan.unpacked_size - scan.intact_size) / max(1, scan.intact_size)
        lost += scan.unread / max(1, scan.size - scan.unread)
        others = scanner.counts.total() - scanner.counts[DAMAGED] - scanner.counts[BATCH_PADDING]
        return others + max(scanner.counts[DAMAGED], round(lost * intact))

    @property
    def has_labels(self) -> bool:
        """Whether any label is not 0. The older scripts give every test row the label 0."""
        return self.labels_seen > 1 or any(low or high for low, high, _ in self.scores)

    @property
    def labels_seen(self) -> int:
        ids = (int(key.removeprefix("label/")) for key in self.counts if key.startswith("label/"))
        return 1 + max(ids, default=0)


def read_file(
    given: RecordFileInput, layout: LegacyLayout, tokenizer: Tokenizer, config: MergeConfig
) -> LegacyFileStats:
    file, header = given.file, layout.header
    scanner = RecordScanner(
        file.path, file.gzipped, layout.features, Invariants(header, tokenizer.template)
    )
    found = LegacyFileStats(given, layout, scanner, Fingerprint(header))
    for block in scanner:
        found.fingerprint.add(block)
        found.counts.update(count_records(block.columns, header))
        found.counts.update(_count_tokens(block.columns, tokenizer), examples=len(block.places))
        if layout.features.get("label_ids", {}).get("dtype") == "float32":
            scores = block.columns["label_ids"].astype(np.float64)
            found.scores.append((scores.min(), scores.max(), scores.sum()))
    _require_usable(found, config.max_bad_fraction)
    return found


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


def _require_usable(found: LegacyFileStats, limit: float) -> None:
    scanner, used, path = found.scanner, found.counts["examples"], found.given.file.path
    bad = found.faulty
    if used and bad <= max(TOLERATED_BAD_INPUTS, limit * (used + bad)):
        return
    first = min(scanner.faults, key=lambda fault: (fault.reason == BATCH_PADDING, fault))
    advice = "Copy it again" if first.reason == DAMAGED else "Check --tokenizer and --labels"
    if not used:
        raise ShardmillError(f"No record of {path} is usable. The first is {first}. {advice}.")
    raise ShardmillError(
        f"About {bad:,} of the {used + bad:,} records of {path} are faulty, which is more than "
        f"--max_bad_fraction={limit:g} allows. The first is {first}. {advice}, or pass "
        f"--max_bad_fraction={math.ceil(1000 * bad / (used + bad)) / 1000:g} to leave them out."
    )


def as_members(counted: Sequence[LegacyFileStats], fewest_labels: int) -> list[Member]:
    """Turns scanned files into members. Keys such as the labels depend on all the files."""
    counts = sum((found.counts for found in counted), collections.Counter[str]())
    count = max(fewest_labels, *(found.labels_seen for found in counted))
    with_labels = {found.given.split for found in counted if found.has_labels}
    members: list[Member] = []
    for found in counted:
        layout, split = found.layout, found.given.split
        keys, warnings = layout.legacy.final_keys(layout.header, counts, count)
        header = layout.header | keys
        labelled = not split.startswith("test") or split in with_labels
        members.append(_member(found, header, labelled, warnings * (not members)))
    return members


def _member(
    found: LegacyFileStats, header: Manifest, labelled: bool, warnings: list[str]
) -> Member:
    given, scanner, examples = found.given, found.scanner, found.counts["examples"]
    needs_no_labels = registry.records_for(header).has_sources
    labelled |= needs_no_labels
    shard = {
        "file": os.path.basename(given.file.path),
        "examples": examples,
        "bytes": scanner.scan.size,
        "crc32c": scanner.scan.checksum,
        "uncompressed_bytes": scanner.scan.unpacked_size,
    }
    split = {
        "examples": examples,
        **({} if needs_no_labels else {"labelled": labelled}),
        "inputs_read": scanner.scan.frames,
        "inputs_used": examples,
        "dropped": dict(sorted(scanner.counts.items())),
        "repaired": {},
        "features": found.layout.features,
        "shards": [shard],
        "stats": _stats(found, header, labelled),
    }
    faults = sorted(scanner.faults)
    unexpected = (fault for fault in faults if fault.reason != BATCH_PADDING)
    manifest = {
        **header,
        **split_sizes({given.split: split}),
        "compression": "gzip" if given.file.gzipped else "none",
        "config": {},
        "warnings": [
            f"Faulty records were left out, about {found.faulty:,}. The first is {fault}."
            for fault in itertools.islice(unexpected, 1)
        ]
        + warnings,
        "splits": {given.split: split},
    }
    dropped = [{"split": given.split, "file": given.name, **vars(fault)} for fault in faults]
    root, fingerprints = os.path.dirname(given.file.path), {given.split: [found.fingerprint]}
    return Member(given.name, root, manifest, fingerprints, dropped, given.source, adopted=True)


def _stats(found: LegacyFileStats, header: Manifest, labelled: bool) -> dict[str, Any]:
    """Returns a split's statistics, except truncation and passes, which records do not show."""
    counts = found.counts
    kept = ("tokens", "input_tokens", "masked_tokens", "examples_with_answer")
    stats: dict[str, Any] = {name: counts[name] for name in kept if name in counts}
    stats["unknown_rate"] = counts["unknown_tokens"] / max(1, counts["input_tokens"])
    if labelled and (labels := found.layout.legacy.label_names(header)):
        stats["label_counts"] = {name: counts[f"label/{n}"] for n, name in enumerate(labels)}
    if labelled and found.scores:
        lows, highs, sums = zip(*found.scores, strict=True)
        mean = math.fsum(sums) / counts["examples"]
        stats |= {"label_min": float(min(lows)), "label_max": float(max(highs)), "label_mean": mean}
    return stats
