"""Reads the cleaned documents of a slice of a corpus, and accounts for each of them."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.builds.funnel import Funnel
from shardmill.builds.ledger import Attempt, Receipts
from shardmill.builds.tally import InputIssue, Tally
from shardmill.config.reading import ReadingConfig
from shardmill.jit import Bools
from shardmill.pipelines.read import dedup
from shardmill.pipelines.read.dedup import Duplicates
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.readers.chunks import LineIssue
from shardmill.readers.corpora import cleaning, reading
from shardmill.readers.corpora.corpus_files import Extent
from shardmill.readers.corpora.documents import Documents

EMPTY, TOO_SHORT = "empty_document", "too_short"
FILTER_REASONS = (*cleaning.REASONS, *dedup.REASONS, EMPTY, TOO_SHORT)
"""The reasons for which a document that was read is dropped, in the order in which they apply."""
EXPECTED_DROPS = (*reading.EXPECTED_DROPS, *FILTER_REASONS)


class SliceReader:
    """The caller must `use` or `drop` each document that it is given.

    Drops that precede the choice of a split count for the first one.
    """

    def __init__(self, config: ReadingConfig, unit: CorpusSlice, splits: Sequence[str]) -> None:
        self._config, self._unit, self._first_split = config, unit, splits[0]
        self._keeps_funnel, self._file, self._has_urls = config.keeps_funnel, "", False
        self.tallies = {split: Tally() for split in splits}
        self._languages = collections.defaultdict[str, dict[str, Tally]](
            lambda: {split: Tally() for split in splits}
        )
        self._lines, self._edits = collections.Counter[str](), collections.Counter[str]()

    def extents(
        self, attempt: Attempt, duplicates: Sequence[Duplicates], may_join: bool = False
    ) -> Iterator[tuple[Extent, Iterator[Documents]]]:
        """A document's line counts from where the slice enters its file."""
        readings = dedup.read_without(duplicates, self._unit, self._config, may_join)
        for extent, batches in zip(self._unit.extents, readings, strict=True):
            self._file = extent.origin.file.name
            yield extent, self._counted(batches, self._lines[self._file])
            attempt.amount += extent.size

    def use(self, split: str, documents: Documents, used: Bools, **amounts: NDArray[Any]) -> None:
        """Counts the `used` documents, and adds up their `amounts`."""
        groups = [(self.tallies[split], used)]
        if self._keeps_funnel:
            own = languages_in(documents, used)
            groups += ((self._languages[language][split], mask) for language, mask in own)
        for tally, mask in groups:
            sums = {name: values[mask].sum() for name, values in amounts.items()}
            tally.count(inputs_read=mask.sum(), inputs_used=mask.sum(), **sums)

    def drop(self, split: str, issue: LineIssue) -> None:
        (tally := self.tallies[split]).counts["inputs_read"] += 1
        if tally.dropped.has_room_for(issue.reason):
            about = (issue.id, issue.language, issue.text or None) if self._keeps_funnel else ()
            tally.dropped.notes.append(self._note(issue, *about))
        tally.dropped.counts[issue.reason] += 1
        if self._keeps_funnel:
            own = self._languages[issue.language or ""][split]
            own.counts["inputs_read"] += 1
            own.dropped.counts[issue.reason] += 1

    def result(self) -> dict[str, Any]:
        origins = [extent.origin for extent in self._unit.extents]
        return {
            "source": self._unit.source,
            "formats": {one.format: one.file.name for one in reversed(origins)},
            "doubtful": [one.file.name for one in origins if one.doubtful][:1],
            "has_urls": self._has_urls,
            "lines": self._lines,
            "edits": self._edits,
            "tallies": _to_json(self.tallies),
            "languages": {name: _to_json(own) for name, own in sorted(self._languages.items())},
        }

    def _counted(self, batches: Iterable[Documents], lines_before: int) -> Iterator[Documents]:
        for documents in (batch.shifted(lines_before) for batch in batches):
            for issue in documents.dropped:
                self.drop(self._first_split, issue)
            for issue in documents.repaired:
                self.tallies[self._first_split].repaired.add(self._note(issue))
            self._edits.update(documents.edits)
            self._has_urls |= "url" in documents.metadata
            self._lines[self._file] = documents.next_line
            if len(documents):
                yield documents

    def _note(self, issue: LineIssue, *about: str | None) -> InputIssue:
        return InputIssue(issue.reason, self._file, issue.line + 1, issue.detail, *about)


def languages_in(documents: Documents, among: Bools) -> Iterator[tuple[str, Bools]]:
    """Yields each language that some of the documents have, with a mask of those documents."""
    languages = np.array(documents.column("language"))
    for language in np.unique(languages[among]).tolist():
        yield language, among & (languages == language)


def _to_json(tallies: dict[str, Tally]) -> dict[str, Any]:
    return {split: tally.to_json() for split, tally in tallies.items()}


class CorpusTotals:
    """Adds up the results of `SliceReader`s, in the order of their slices."""

    def __init__(self, config: ReadingConfig, splits: Sequence[str]) -> None:
        self._config, self._has_urls = config, collections.defaultdict[str, bool](bool)
        self.tallies = {split: Tally() for split in splits}
        self.lines_before = collections.Counter[str]()
        self.funnel = Funnel(FILTER_REASONS)

    def add_each(self, receipts: Receipts) -> Iterator[dict[str, Any]]:
        """Yields each result while `lines_before` has the lines of the slices before it."""
        for result in (receipt.result for receipt in receipts):
            for split, tally in self.tallies.items():
                tally.add_json(result["tallies"][split], self.lines_before)
            for language, tallies in result["languages"].items():
                for own in tallies.values():
                    kept = own["counts"].get("inputs_used", 0)
                    self.funnel.add(result["source"], language, kept, own["dropped"]["counts"])
            self.funnel.edits.update(result["edits"])
            self._has_urls[result["source"]] |= result["has_urls"]
            yield result
            self.lines_before.update(result["lines"])

    def manifest_keys(self) -> dict[str, Any]:
        return self.funnel.manifest_keys() if self._config.keeps_funnel else {}

    def warnings(self) -> Iterator[str]:
        first = next(iter(self.tallies.values()))
        for reason, count in sorted(first.repaired.counts.items()):
            place = first.repaired.first(reason).place
            yield f"{reading.REPAIRS[reason]}: {count:,}, the first at {place}."
        for source, has_urls in self._has_urls.items():
            if self._config.for_source(source).block_urls and not has_urls:
                named = f" on {source}" * (len(self._has_urls) > 1)
                yield f"--block_urls had no effect{named}, since no document has a URL."


def doubtful_warning(file: str) -> str:
    return (
        f"Small files without a blank line, such as {file}, were read as one document each. Pass "
        "--input_format=lines if each line is one, or else --input_format=paragraphs."
    )
