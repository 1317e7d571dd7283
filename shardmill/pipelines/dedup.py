"""Finds the documents that copy an earlier one, before any is tokenized.

Each document leaves an entry under the digest of its text and, for near copies, under each band of
its MinHash. Entries meet by key, and the verdicts go back by slice, both through runs of files.
"Earlier" means in the order of sources, files and lines, so the order of work has no say.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np

from shardmill.compiling import Records
from shardmill.config.pretraining import PretrainingConfig
from shardmill.dataset import runs
from shardmill.dataset.ledger import Attempt, Receipts, Stage
from shardmill.dataset.runs import Keys, Run, Runs, RunWriter
from shardmill.features.copies import VERDICT, entries_of, entry_type, judge
from shardmill.pipelines.build import Build
from shardmill.pipelines.corpus_slices import Slice
from shardmill.pipelines.units import Decide, RunUnits
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.reading import read_filtered

FINGERPRINT = Stage("fingerprint", "Fingerprinting", "bytes")
SORT = Stage("sort", "Sorting fingerprints", "bytes")
MATCH = Stage("match", "Finding copies", "bytes")
RETURN = Stage("return", "Sorting copies", "bytes")
STAGES = (FINGERPRINT, SORT, MATCH, RETURN)
REASONS = ("duplicate", "near_duplicate")
_PER_EXTENT = 1 << 32  # A document's number is its extent's times this, plus its place there.


@dataclasses.dataclass(frozen=True)
class Layout:
    """`places` has the file and the first line of each extent."""

    places: list[tuple[str, int]]

    def keys_of(self, extent: int) -> Keys:
        return Keys(extent, max(1, len(self.places).bit_length()))


@dataclasses.dataclass(frozen=True)
class Copies:
    layout: Layout
    verdicts: Runs

    def remove(self, passages: Iterator[Documents], verdicts: Records) -> Iterator[Documents]:
        """Drops the copies from an extent's filtered documents."""
        numbers, seen = verdicts["document"] % _PER_EXTENT, 0
        for documents in passages:
            first, stop = np.searchsorted(numbers, [seen, seen + len(documents)])
            drops = [self._drop(verdict, seen) for verdict in verdicts[first:stop]]
            seen += len(documents)
            yield documents.without(drops)

    def among(self, unit: Slice) -> list[Records]:
        """Returns the verdicts on each of a slice's extents: one for each copy, in order."""
        first, count = unit.first_extent, len(unit.extents)
        keys = (self.layout.keys_of(first).first, self.layout.keys_of(first + count - 1).last)
        found = np.empty(0, VERDICT)
        for records in runs.batched(self.verdicts.read(*keys)):
            found = np.concatenate([found, records])
            found = found[np.lexsort([found[name] for name in ("original", "near", "document")])]
            found = found[np.diff(found["document"], prepend=-1) > 0]
        return np.split(
            found, np.searchsorted(found["document"] // _PER_EXTENT, first + np.arange(1, count))
        )

    def _drop(self, verdict: Any, seen: int) -> tuple[int, str, str]:
        _, document, near, original, line = verdict.item()
        file, first_line = self.layout.places[original // _PER_EXTENT]
        detail = f"it is {'nearly ' * near}the same as {file}, line {first_line + line + 1}"
        return (document % _PER_EXTENT) - seen, REASONS[near], detail


class FindCopies(beam.PTransform):
    """Turns a collection of one list of `Slice`s into one of `Copies`."""

    def __init__(self, build: Build[PretrainingConfig]) -> None:
        super().__init__()
        self._build = build

    def expand(self, slices: Any) -> Any:
        build, ledger = self._build, self._build.ledger
        entry = entry_type(near=build.config.dedup == "near")
        read = slices | RunUnits(
            ledger, FINGERPRINT, functools.partial(build.checked, _fingerprint)
        )
        layout = read | "LayOut" >> Decide(_lay_out)
        entries = read | "Entries" >> _Gather(build, SORT, entry)
        verdicts = (
            entries
            | "ListKeys" >> Decide(lambda own: Keys.split(-(-own.size // runs.RUN_BYTES)))
            | RunUnits(ledger, MATCH, _match, entries, layout)
            | "Verdicts" >> _Gather(build, RETURN, VERDICT)
        )
        return layout | "Combine" >> Decide(Copies, verdicts)


class _Gather(beam.PTransform):
    """Turns a stage's receipts into its `Runs`, regrouped if they are many."""

    def __init__(self, build: Build[Any], stage: Stage, dtype: np.dtype[np.void]) -> None:
        super().__init__()
        self._ledger, self._stage, self._dtype = build.ledger, stage, dtype

    def expand(self, receipts: Any) -> Any:
        none = Runs(self._ledger.folder, self._dtype, [])
        written = receipts | "List" >> Decide(functools.partial(_runs_in, otherwise=none))
        return (
            written
            | "ListGroups" >> Decide(Runs.regroupings)
            | RunUnits(self._ledger, self._stage, functools.partial(_regroup, self._stage), written)
            | "Choose" >> Decide(_runs_in, written)
        )


def _runs_in(receipts: Receipts, otherwise: Runs) -> Runs:
    found = [Run(*run) for receipt in receipts for run in receipt.result["runs"]]
    return dataclasses.replace(otherwise, runs=found or otherwise.runs)


def _regroup(stage: Stage, attempt: Attempt, unit: tuple[range, Keys], own: Runs) -> dict[str, Any]:
    return {"runs": own.regroup(attempt, stage.name, *unit)}


def _fingerprint(config: PretrainingConfig, attempt: Attempt, unit: Slice) -> dict[str, Any]:
    writer, lines = RunWriter(attempt, FINGERPRINT.name), []
    for number, extent in enumerate(unit.extents, unit.first_extent):
        first, line = number * _PER_EXTENT, 0
        for documents in read_filtered(extent, config):
            texts = (documents.sentences, documents.first_sentences)
            writer.add(entries_of(*texts, first, documents.lines, near=config.dedup == "near"))
            first, line = first + len(documents), documents.next_line
        lines.append((extent.origin.file.name, line))
        attempt.amount += extent.size
    return {"runs": writer.finish(), "lines": lines}


def _lay_out(receipts: Receipts) -> Layout:
    places, before = [], collections.Counter[str]()
    for receipt in receipts:
        for file, lines in receipt.result["lines"]:
            places.append((file, before[file]))
            before[file] += lines
    return Layout(places)


def _match(attempt: Attempt, keys: Keys, entries: Runs, layout: Layout) -> dict[str, Any]:
    """Holds only the originals, so that a billion copies of one page take no memory."""
    writer = RunWriter(attempt, MATCH.name)
    originals: Sequence[Records] = ()
    for batch in runs.batched(entries.read(keys.first, keys.last)):
        kept, verdicts = judge(np.concatenate([*originals, batch]))
        extents = (verdicts["document"] // _PER_EXTENT).astype(np.uint64)
        verdicts["key"] = extents * np.uint64(layout.keys_of(1).first)
        writer.add(verdicts)
        originals, attempt.amount = [kept], attempt.amount + batch.nbytes
    return {"runs": writer.finish()}
