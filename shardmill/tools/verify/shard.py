"""Compares one shard with its index and its manifest entry, and decides which is wrong."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from shardmill import files
from shardmill.dataset.folder import INDEX_ENTRY, MANIFEST
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Split
from shardmill.dataset.record_scanner import RecordBatch, RecordScanner
from shardmill.dataset.scanning import FrameScan
from shardmill.jit import Records
from shardmill.tools.record_files import RecordFile
from shardmill.tools.verify.invariants import Invariants
from shardmill.tools.verify.record_counts import count_records

BatchCallback = Callable[[str, RecordBatch], None]
"""A callback that gets a shard's name and a batch of its valid records, on any thread."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """A problem in `file`, named as in the manifest.

    `record` counts from 0, and `offset` is in uncompressed bytes.
    """

    file: str
    problem: str
    record: int | None = None
    offset: int | None = None

    def __str__(self) -> str:
        place = "" if self.record is None else f", record {self.record:,} at offset {self.offset:,}"
        return f"{self.file}{place}: {self.problem}"


@dataclasses.dataclass
class ShardReport:
    """The result for one shard. `faulty` counts the bad records, and `faults` lists the first."""

    records: int = 0
    size: int = 0
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    faulty: int = 0
    faults: list[Problem] = dataclasses.field(default_factory=list)
    others: list[Problem] = dataclasses.field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.faults or self.others)

    def listed(self, limit: int) -> Iterator[Problem]:
        yield from (shown := self.faults[:limit])
        if more := self.faulty - len(shown):
            yield Problem(shown[0].file, f"{more:,} more of its records are faulty")
        yield from self.others

    def add_scan(self, scanner: RecordScanner, name: str) -> None:
        self.records, self.size = scanner.scan.frames, scanner.scan.size
        self.faulty = scanner.counts.total()
        self.faults = [Problem(name, f.detail, f.record, f.offset) for f in sorted(scanner.faults)]


def check_file(file: RecordFile) -> ShardReport:
    """Checks the frames of a file that no manifest describes."""
    report, scanner = ShardReport(), RecordScanner(file.path, file.gzipped)
    collections.deque(scanner, 0)
    report.add_scan(scanner, file.name)
    if not report.records:
        report.others.append(Problem(file.name, "it has no records"))
    return report


def check_shard(
    split: Split,
    shard: Mapping[str, Any],
    manifest: Manifest,
    invariants: Invariants | None,
    on_batch: BatchCallback,
) -> ShardReport:
    """Checks a shard and its index. Without `invariants`, the records are not parsed."""
    report, name = ShardReport(), shard["file"]
    index = _Index(files.join(split.root, shard["index"]))
    if files.size(path := files.join(split.root, name)) is None:
        report.others.append(Problem(name, "it is missing"))
    else:
        scanner = RecordScanner(
            path, split.gzipped, split.features if invariants else None, invariants
        )
        for block in scanner:
            index.compare(block)
            on_batch(name, block)
            if invariants:
                report.counts.update(count_records(block.columns, manifest))
        report.add_scan(scanner, name)
        if scanner.scan.checksum == shard["crc32c"]:
            report.others += _wrong_entries(shard, scanner.scan)
            report.others += index.problems(shard["index"], scanner.scan.frames)
            return report
        report.others.append(_checksum_mismatch(shard, scanner.scan, bool(report.faults)))
    # A damaged shard cannot show whether its index's entries are right.
    index.first_wrong = None
    report.others += index.problems(shard["index"], shard["examples"])
    return report


def _wrong_entries(shard: Mapping[str, Any], scan: FrameScan) -> Iterator[Problem]:
    """Reports wrong numbers in the manifest's entry for a shard whose checksum matches."""
    found = {"examples": scan.frames, "bytes": scan.size, "uncompressed_bytes": scan.unpacked_size}
    for key, value in found.items():
        if shard[key] != value:
            text = f"it gives {shard['file']} {shard[key]:,} {key}, but that has {value:,}"
            yield Problem(MANIFEST, text)


def _checksum_mismatch(shard: Mapping[str, Any], scan: FrameScan, has_faults: bool) -> Problem:
    if scan.size == shard["bytes"] and (has_faults or scan.frames == shard["examples"]):
        text = f"its checksum is {scan.checksum}, but {MANIFEST} has {shard['crc32c']}"
        return Problem(shard["file"], text)
    text = (
        f"it has {scan.frames:,} records in {scan.size:,} bytes, but {MANIFEST} lists "
        f"{shard['examples']:,} in {shard['bytes']:,}"
    )
    if has_faults or scan.frames >= shard["examples"]:
        return Problem(shard["file"], text)
    return Problem(shard["file"], f"the file ends here; {text}", scan.frames, scan.unpacked_size)


class _Index:
    def __init__(self, path: str) -> None:
        self._size = files.size(path)
        data = files.read_bytes(path) if self._size else b""
        self._entries: Records = np.frombuffer(data, INDEX_ENTRY, len(data) // INDEX_ENTRY.itemsize)
        self.first_wrong: int | None = None

    def compare(self, block: RecordBatch) -> None:
        numbers = block.frames.first + block.places
        if self.first_wrong is not None or numbers[-1] >= len(self._entries):
            return
        entries = self._entries[numbers]
        wrong = entries["offset"].astype(np.int64) != block.offsets
        if block.columns:
            wrong |= entries["tokens"] != block.lengths
        if wrong.any():
            self.first_wrong = int(numbers[wrong.argmax()])

    def problems(self, name: str, records: int) -> Iterator[Problem]:
        if self._size is None:
            yield Problem(name, "it is missing")
        elif self._size != (size := records * INDEX_ENTRY.itemsize):
            yield Problem(name, f"it has {self._size:,} bytes; {records:,} records need {size:,}")
        elif (number := self.first_wrong) is not None:
            text = "it does not give the record's offset and length"
            yield Problem(name, text, number, number * INDEX_ENTRY.itemsize)
