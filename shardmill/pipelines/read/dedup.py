"""Finds the documents, lines or paragraphs that duplicate an earlier one, before any is tokenized.

Each document writes an entry keyed by the digest of its text and, for near duplicates, one for each
band of its MinHash. Entries are grouped by key, and the duplicates found are grouped by slice, both
through sorted files. "Earlier" refers to the order of sources, files and lines, so the result does
not depend on the order in which workers run. Lines or paragraphs are found in the same way, in a
second pass over the documents that the first has left.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np

from shardmill.builds import sorted_runs
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.sorted_runs import KeyRange, RunWriter, SortedRun, SortedRuns
from shardmill.config.reading import ReadingConfig
from shardmill.curation.dedup import DUPLICATE, entry_type, find_duplicates, hash_entries
from shardmill.jit import Ints, Records
from shardmill.pipelines.build import Build
from shardmill.pipelines.read import piping
from shardmill.pipelines.read.slices import MAX_SLICE_BYTES, CorpusSlice
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.readers.corpora import repeats
from shardmill.readers.corpora.corpus_files import group_extents, sharing_streams
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.reading import read_filtered

DOCUMENTS = "documents"
REASONS = ("duplicate", "near_duplicate", repeats.REASON)
_TITLES = {
    "fingerprint": "Fingerprinting",
    "sort": "Sorting fingerprints",
    "match": "Finding copies",
    "return": "Sorting copies",
}
# A document's number is its extent's number times this, plus its index in the extent.
_PER_EXTENT = 1 << 32


def passes_for(config: ReadingConfig) -> list[str]:
    """Returns what each pass compares."""
    wanted = (config.dedup != "none", config.dedup_lines, config.dedup_paragraphs)
    return list(itertools.compress((DOCUMENTS, repeats.LINES, repeats.PARAGRAPHS), wanted))


def stages_for(config: ReadingConfig) -> list[Stage]:
    return [stage for items in passes_for(config) for stage in _stages_of(items)]


def _stages_of(items: str) -> list[Stage]:
    name, title = ("", "") if items == DOCUMENTS else (f"_{items}", f" ({items})")
    return [Stage(one + name, own + title, "bytes") for one, own in _TITLES.items()]


def first_pass(build: Build[Any], read: piping.Read) -> piping.Read:
    """Returns the work that meets a slice first, which without deduplication is `read`."""
    return next((fingerprinting(build, items) for items in passes_for(build.config)), read)


def find_all_duplicates(build: Build[Any], slices: Any) -> list[Any]:
    """Returns a collection of one `Duplicates` for each pass."""
    found: list[Any] = []
    for items in passes_for(build.config):
        found.append(slices | f"Duplicate{items.title()}" >> FindDuplicates(build, items, *found))
    return found


def read_without(
    duplicates: Sequence["Duplicates"],
    unit: CorpusSlice,
    config: ReadingConfig,
    may_join: bool = False,
) -> Iterator[Iterator[Documents]]:
    """Yields the cleaned documents of each of a slice's extents, without the duplicates."""
    first = unit.first_extent
    for extents in group_extents(unit.extents, MAX_SLICE_BYTES):  # To bound the memory.
        readings = [read_filtered(extent, config, may_join) for extent in sharing_streams(extents)]
        for own in duplicates:
            readings = list(map(own.remove, readings, own.in_extents(first, len(extents))))
        yield from readings
        first += len(extents)


def _first_lines(documents: Documents, items: str) -> Ints:
    return (
        documents.first_sentences if items == DOCUMENTS else repeats.first_lines(documents, items)
    )


@dataclasses.dataclass(frozen=True)
class ExtentIndex:
    """The file name and the first line of each extent, by the extent's number."""

    places: list[tuple[str, int]]

    def keys_of(self, extent: int) -> KeyRange:
        return KeyRange(extent, max(1, len(self.places).bit_length()))


@dataclasses.dataclass(frozen=True)
class Duplicates:
    items: str
    layout: ExtentIndex
    matches: SortedRuns

    def remove(self, passages: Iterator[Documents], matches: Records) -> Iterator[Documents]:
        """Drops the duplicates from an extent's filtered documents."""
        numbers, seen = matches["document"] % _PER_EXTENT, 0
        for documents in passages:
            firsts = _first_lines(documents, self.items)
            first, stop = np.searchsorted(numbers, [seen, seen + len(firsts) - 1])
            if self.items == DOCUMENTS:
                yield documents.without([self._drop(one, seen) for one in matches[first:stop]])
            else:
                yield repeats.without(documents, firsts, numbers[first:stop] - seen, self.items)
            seen += len(firsts) - 1

    def in_extents(self, first: int, count: int) -> list[Records]:
        """Returns the duplicates in each of some extents, once each and in order."""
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
    """Turns a collection of one list of `CorpusSlice`s into one of `Duplicates`.

    It leaves out the duplicates that the `earlier` passes have found.
    """

    def __init__(self, build: Build[Any], items: str, *earlier: Any) -> None:
        super().__init__()
        self._build, self._items, self._earlier = build, items, earlier

    def expand(self, slices: Any) -> Any:
        build, ledger = self._build, self._build.ledger
        fingerprint, sort, match, sort_back = _stages_of(items := self._items)
        entry = entry_type_for(build.config, items)
        work = piping.once_only(ledger, fingerprinting(build, items))
        read = slices | RunUnits(ledger, fingerprint, work, *self._earlier)
        layout = read | "LayOut" >> MapSingleton(_index_extents)
        entries = read | "Entries" >> _Gather(build, sort, entry)
        matches = (
            entries
            | "ListKeys" >> MapSingleton(lambda own: sorted_runs.ranges_for(own.size))
            | RunUnits(ledger, match, functools.partial(_match, match), entries, layout)
            | "Verdicts" >> _Gather(build, sort_back, DUPLICATE)
        )
        return layout | "Combine" >> MapSingleton(functools.partial(Duplicates, items), matches)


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


def entry_type_for(config: ReadingConfig, items: str) -> np.dtype[np.void]:
    return entry_type(near=_is_near(config, items))


def _is_near(config: ReadingConfig, items: str) -> bool:
    return items == DOCUMENTS and config.dedup == "near"


def fingerprinting(build: Build[Any], items: str) -> piping.Read:
    return functools.partial(build.run_checked, functools.partial(_fingerprint, items))


def _fingerprint(
    items: str, config: ReadingConfig, attempt: Attempt, unit: CorpusSlice, *earlier: Duplicates
) -> dict[str, Any]:
    writer, lines = RunWriter(attempt, _stages_of(items)[0].name), []
    readings = zip(unit.extents, read_without(earlier, unit, config), strict=True)
    for number, (extent, batches) in enumerate(readings, unit.first_extent):
        first, line = number * _PER_EXTENT, 0
        for documents in batches:
            firsts = _first_lines(documents, items)
            places = documents.lines if items == DOCUMENTS else np.zeros_like(firsts[1:])
            near = _is_near(config, items)
            writer.add(hash_entries(documents.sentences, firsts, first, places, near))
            first, line = first + len(places), documents.next_line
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
    stage: Stage, attempt: Attempt, keys: KeyRange, entries: SortedRuns, layout: ExtentIndex
) -> dict[str, Any]:
    """Finds the duplicates among the entries in a range of keys.

    Only the originals are kept between batches, so a billion copies of one page take no memory.
    """
    writer = RunWriter(attempt, stage.name)
    originals: Sequence[Records] = ()
    for batch in sorted_runs.batched(entries.read(keys.first, keys.last)):
        kept, matches = find_duplicates(np.concatenate([*originals, batch]))
        extents = (matches["document"] // _PER_EXTENT).astype(np.uint64)
        matches["key"] = extents * np.uint64(layout.keys_of(1).first)
        writer.add(matches)
        originals, attempt.amount = [kept], attempt.amount + batch.nbytes
    return {"runs": writer.finish()}
