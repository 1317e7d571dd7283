"""Finds the documents that duplicate an earlier one, before any is tokenized.

Each document writes an entry keyed by the digest of its text and, for near duplicates, one for each
band of its MinHash. Entries are grouped by key, and the duplicates found are grouped by slice, both
through sorted files. "Earlier" refers to the order of sources, files and lines, so the result does
not depend on the order in which workers run.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np

from shardmill.builds import sorted_runs
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.sorted_runs import KeyRange, RunWriter, SortedRun, SortedRuns
from shardmill.config.corpus import CorpusConfig
from shardmill.curation.dedup import DUPLICATE, entry_type, find_duplicates, hash_entries
from shardmill.jit import Records
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.corpus import CorpusSlice
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.reading import read_filtered

FINGERPRINT = Stage("fingerprint", "Fingerprinting", "bytes")
SORT = Stage("sort", "Sorting fingerprints", "bytes")
MATCH = Stage("match", "Finding copies", "bytes")
RETURN = Stage("return", "Sorting copies", "bytes")
STAGES = (FINGERPRINT, SORT, MATCH, RETURN)
REASONS = ("duplicate", "near_duplicate")
# A document's number is its extent's number times this, plus its index in the extent.
_PER_EXTENT = 1 << 32


@dataclasses.dataclass(frozen=True)
class ExtentIndex:
    """The file name and the first line of each extent, by the extent's number."""

    places: list[tuple[str, int]]

    def keys_of(self, extent: int) -> KeyRange:
        return KeyRange(extent, max(1, len(self.places).bit_length()))


@dataclasses.dataclass(frozen=True)
class Duplicates:
    layout: ExtentIndex
    matches: SortedRuns

    def remove(self, passages: Iterator[Documents], matches: Records) -> Iterator[Documents]:
        """Drops the duplicates from an extent's filtered documents."""
        numbers, seen = matches["document"] % _PER_EXTENT, 0
        for documents in passages:
            first, stop = np.searchsorted(numbers, [seen, seen + len(documents)])
            drops = [self._drop(match, seen) for match in matches[first:stop]]
            seen += len(documents)
            yield documents.without(drops)

    def in_slice(self, unit: CorpusSlice) -> list[Records]:
        """Returns the duplicates in each of a slice's extents, once each and in order."""
        first, count = unit.first_extent, len(unit.extents)
        keys = (self.layout.keys_of(first).first, self.layout.keys_of(first + count - 1).last)
        found = np.empty(0, DUPLICATE)
        for records in sorted_runs.batched(self.matches.read(*keys)):
            found = np.concatenate([found, records])
            found = found[np.lexsort([found[name] for name in ("original", "near", "document")])]
            found = found[np.diff(found["document"], prepend=-1) > 0]
        return np.split(
            found, np.searchsorted(found["document"] // _PER_EXTENT, first + np.arange(1, count))
        )

    def _drop(self, match: Any, seen: int) -> tuple[int, str, str]:
        _, document, near, original, line = match.item()
        file, first_line = self.layout.places[original // _PER_EXTENT]
        detail = f"it is {'nearly ' * near}the same as {file}, line {first_line + line + 1}"
        return (document % _PER_EXTENT) - seen, REASONS[near], detail


class FindDuplicates(beam.PTransform):
    """Turns a collection of one list of `CorpusSlice`s into one of `Duplicates`."""

    def __init__(self, build: Build[Any]) -> None:
        super().__init__()
        self._build = build

    def expand(self, slices: Any) -> Any:
        build, ledger = self._build, self._build.ledger
        entry = entry_type(near=build.config.dedup == "near")
        read = slices | RunUnits(
            ledger, FINGERPRINT, functools.partial(build.run_checked, _fingerprint)
        )
        layout = read | "LayOut" >> MapSingleton(_index_extents)
        entries = read | "Entries" >> _Gather(build, SORT, entry)
        matches = (
            entries
            | "ListKeys"
            >> MapSingleton(lambda own: KeyRange.split(-(-own.size // sorted_runs.RUN_BYTES)))
            | RunUnits(ledger, MATCH, _match, entries, layout)
            | "Verdicts" >> _Gather(build, RETURN, DUPLICATE)
        )
        return layout | "Combine" >> MapSingleton(Duplicates, matches)


class _Gather(beam.PTransform):
    """Turns a stage's receipts into its `SortedRuns`, regrouped if they are many."""

    def __init__(self, build: Build[Any], stage: Stage, dtype: np.dtype[np.void]) -> None:
        super().__init__()
        self._ledger, self._stage, self._dtype = build.ledger, stage, dtype

    def expand(self, receipts: Any) -> Any:
        none = SortedRuns(self._ledger.folder, self._dtype, [])
        written = receipts | "List" >> MapSingleton(functools.partial(_runs_in, otherwise=none))
        return (
            written
            | "ListGroups" >> MapSingleton(SortedRuns.regroupings)
            | RunUnits(self._ledger, self._stage, functools.partial(_regroup, self._stage), written)
            | "Choose" >> MapSingleton(_runs_in, written)
        )


def _runs_in(receipts: Receipts, otherwise: SortedRuns) -> SortedRuns:
    found = [SortedRun(*run) for receipt in receipts for run in receipt.result["runs"]]
    return dataclasses.replace(otherwise, runs=found or otherwise.runs)


def _regroup(
    stage: Stage, attempt: Attempt, unit: tuple[range, KeyRange], own: SortedRuns
) -> dict[str, Any]:
    return {"runs": own.regroup(attempt, stage.name, *unit)}


def _fingerprint(config: CorpusConfig, attempt: Attempt, unit: CorpusSlice) -> dict[str, Any]:
    writer, lines = RunWriter(attempt, FINGERPRINT.name), []
    for number, extent in enumerate(unit.extents, unit.first_extent):
        first, line = number * _PER_EXTENT, 0
        for documents in read_filtered(extent, config):
            texts = (documents.sentences, documents.first_sentences)
            writer.add(hash_entries(*texts, first, documents.lines, near=config.dedup == "near"))
            first, line = first + len(documents), documents.next_line
        lines.append((extent.origin.file.name, line))
        attempt.amount += extent.size
    return {"runs": writer.finish(), "lines": lines}


def _index_extents(receipts: Receipts) -> ExtentIndex:
    places, before = [], collections.Counter[str]()
    for receipt in receipts:
        for file, lines in receipt.result["lines"]:
            places.append((file, before[file]))
            before[file] += lines
    return ExtentIndex(places)


def _match(
    attempt: Attempt, keys: KeyRange, entries: SortedRuns, layout: ExtentIndex
) -> dict[str, Any]:
    """Finds the duplicates among the entries in a range of keys.

    Only the originals are kept between batches, so a billion copies of one page take no memory.
    """
    writer = RunWriter(attempt, MATCH.name)
    originals: Sequence[Records] = ()
    for batch in sorted_runs.batched(entries.read(keys.first, keys.last)):
        kept, matches = find_duplicates(np.concatenate([*originals, batch]))
        extents = (matches["document"] // _PER_EXTENT).astype(np.uint64)
        matches["key"] = extents * np.uint64(layout.keys_of(1).first)
        writer.add(matches)
        originals, attempt.amount = [kept], attempt.amount + batch.nbytes
    return {"runs": writer.finish()}
