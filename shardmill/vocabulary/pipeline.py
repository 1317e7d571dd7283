"""The pipeline that samples a corpus and counts its words."""

import collections
import dataclasses
import functools
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam
from msgspec import structs

from shardmill.beam_runner import with_error_reporting
from shardmill.config.vocab import VocabConfig
from shardmill.pipelines.units import Gather, MapSingleton, MapUnits, start_from
from shardmill.vocabulary import drawing, sample
from shardmill.vocabulary.counting import DrawnText, count_words, summarize
from shardmill.vocabulary.drawing import Draw, Series, SliceTotals
from shardmill.vocabulary.duplicates import duplicates_in, hash_slice, with_duplicates
from shardmill.vocabulary.sample import PeekedFile, Pick, SampleSlice
from shardmill.vocabulary.work_files import WorkFiles

_WORD_BUCKETS, _MAX_DUPLICATE_BUCKETS = 16, 1024


class CountWords(beam.PTransform):
    """A root transform that writes the counts of a sample's words, and a summary, to `work`.

    Words travel in buckets, each a dict of counts, since Beam takes far longer over an element than
    a dict does over a word.
    """

    def __init__(self, config: VocabConfig, work: WorkFiles) -> None:
        super().__init__()
        self._config, self._work = config, work

    def expand(self, root: Any) -> Any:
        config, work = self._config, self._work

        def bound(function: Any) -> Any:
            return functools.partial(function, config, work)

        peeked = (
            start_from(root, lambda: list(enumerate(sample.pick_files(work.inputs(), config))))
            | "Peek" >> MapUnits(bound(_peek))
            | "GatherPeeked" >> Gather()
        )
        slices = peeked | "ListSlices" >> MapSingleton(bound(_list_slices))
        if config.dedup != "none":
            slices |= "MarkDuplicates" >> _MarkDuplicates(config)
        totals = slices | "Measure" >> MapUnits(bound(_measure)) | "GatherTotals" >> Gather()
        counted = (
            totals
            | "ListSeries" >> MapSingleton(functools.partial(drawing.list_series, config=config))
            | "PlanDraws" >> MapUnits(bound(_plan_draws))
            | "GatherDraws" >> Gather()
            | "Count" >> MapUnits(bound(_count))
        )
        _ = (
            counted
            | "TakeBuckets" >> beam.FlatMapTuple(lambda _, own: enumerate(own[0] if own else ()))
            | "AddCounts" >> beam.CombinePerKey(_AddCounts())
            | "WriteCounts" >> beam.MapTuple(with_error_reporting(work.write_counts))
        )
        return (
            counted
            | "TakeDrawn" >> beam.MapTuple(lambda number, own: (number, own[1:] if own else ()))
            | "GatherDrawn" >> Gather()
            | "WriteSummary" >> MapSingleton(bound(_write_summary), peeked, totals)
        )


class _MarkDuplicates(beam.PTransform):
    """Takes one list of `SampleSlice`s, and outputs it with their `duplicates` filled in."""

    def __init__(self, config: VocabConfig) -> None:
        super().__init__()
        self._config = config

    def expand(self, slices: Any) -> Any:
        buckets = slices | "CountBuckets" >> beam.Map(
            lambda own: min(len(own), _MAX_DUPLICATE_BUCKETS)
        )
        duplicates = (
            slices
            | "Hash" >> MapUnits(functools.partial(hash_slice, self._config), buckets)
            | "TakeBuckets" >> beam.FlatMapTuple(lambda _, found: enumerate(found or ()))
            | "Match" >> beam.GroupByKey()
            | "Compare" >> beam.MapTuple(lambda _, shares: duplicates_in(shares))
        )
        return slices | "Mark" >> beam.Map(with_duplicates, beam.pvalue.AsList(duplicates))


class _AddCounts(beam.CombineFn):
    def create_accumulator(self) -> collections.Counter[str]:
        return collections.Counter()

    def add_input(self, total: collections.Counter[str], counts: Any) -> collections.Counter[str]:
        total.update(counts)
        return total

    def merge_accumulators(self, totals: Iterable[collections.Counter[str]]) -> Any:
        return functools.reduce(self.add_input, totals)

    def extract_output(self, total: collections.Counter[str]) -> collections.Counter[str]:
        return total


def _peek(config: VocabConfig, work: WorkFiles, unit: tuple[int, list[Pick]]) -> list[PeekedFile]:
    """Detects the files' formats, and shares the copies that it makes of compressed ones."""
    (number, picks), peeked = unit, []
    for place, pick in enumerate(picks):
        with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
            one = sample.peek_file(pick, config, scratch)
            shared = tuple(
                piece._replace(path=work.write_copy(f"{number}-{place}-{n}", piece.path))
                for n, piece in enumerate(one.origin.copy)
            )
        peeked.append(dataclasses.replace(one, origin=structs.replace(one.origin, copy=shared)))
    return peeked


def _list_slices(
    config: VocabConfig, work: WorkFiles, peeked: Sequence[PeekedFile]
) -> list[SampleSlice]:
    return sample.slice_sample(peeked, work.inputs(), config)


def _measure(config: VocabConfig, work: WorkFiles, one: SampleSlice) -> list[SliceTotals]:
    totals, line_sizes = drawing.measure_slice(one, config)
    work.write_line_sizes(one.number, line_sizes)
    return [totals]


def _plan_draws(config: VocabConfig, work: WorkFiles, series: Series) -> list[Draw]:
    measured = (work.line_sizes(one.number) for one, _ in series.slices)
    return drawing.plan_draws(series, measured, config)


def _count(
    config: VocabConfig, work: WorkFiles, draw: Draw
) -> tuple[list[dict[str, int]], DrawnText]:
    text, drawn = count_words(draw, config)
    if text.lines:
        work.write_lines(draw.slice.number, text.lines)
    buckets: list[dict[str, int]] = [{} for _ in range(_WORD_BUCKETS)]
    for word, count in text.words.items():
        buckets[zlib.crc32(word.encode()) % _WORD_BUCKETS][word] = count
    return buckets, drawn


def _write_summary(
    config: VocabConfig,
    work: WorkFiles,
    drawn: Sequence[DrawnText],
    peeked: Sequence[PeekedFile],
    totals: Sequence[SliceTotals],
) -> None:
    work.write_summary(summarize(peeked, totals, drawn, config))
