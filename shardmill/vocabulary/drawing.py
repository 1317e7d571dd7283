"""Draws each source's share of lines from its sample.

Each batch of documents gives its lines in a random order until it has given its share of bytes.
What its last line adds beyond that share is taken off the next batch's. So the lines are measured
first, and their sizes alone then decide how many each batch gives.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shardmill.config.reading import BYTES_PER_TOKEN
from shardmill.config.vocab import VocabConfig
from shardmill.features.mixing import Amounts, allocate_budget
from shardmill.jit import Ints
from shardmill.readers.corpora.reading import in_sentences
from shardmill.rng import key_for, permuted
from shardmill.text_encoding import REPAIR_REASONS
from shardmill.vocabulary.sample import SampleSlice

TRAINING, MEASURING = "training", "measuring"
_MEASURED_BYTES = 1_000_000
# One worker goes through the line sizes of this much text, and carries the excess along.
_SERIES_BYTES = 1 << 32


@dataclasses.dataclass(frozen=True)
class SliceTotals:
    """A slice's documents, its bytes after cleaning, and any file that had to be repaired."""

    slice: SampleSlice
    documents: int
    size: int
    repaired_file: str | None


@dataclasses.dataclass(frozen=True)
class LineSizes:
    """The `sizes` of a slice's lines. For each batch, `ends` has the lines and documents so far."""

    sizes: Ints
    ends: Ints

    def batches(self) -> Iterator[tuple[Ints, int]]:
        start = 0
        for stop, documents in self.ends.tolist():
            yield self.sizes[start:stop].astype(np.int64), documents
            start = stop


@dataclasses.dataclass(frozen=True)
class Series:
    """Consecutive slices of a source, each with the number of the source's documents before it.

    `rates` says how many times each byte is to be drawn on average, for each purpose.
    `sample_bytes` is how much all sources together give for training.
    """

    slices: list[tuple[SampleSlice, int]]
    rates: dict[str, float]
    sample_bytes: float


@dataclasses.dataclass(frozen=True)
class Draw:
    """What a slice gives for each purpose: some lines of each batch, and `repeats` of them all."""

    slice: SampleSlice
    documents_before: int
    lines: dict[str, list[int]]
    repeats: dict[str, int]
    sample_bytes: float

    def read(self, config: VocabConfig) -> Iterator[tuple[str, list[str], int]]:
        """Yields a purpose, some of its lines, and how many times those are drawn."""
        source = self.slice.source
        for batch, (origin, documents, seen) in enumerate(self.slice.read(config)):
            texts = in_sentences(documents, origin, config).sentences
            for purpose, counts in self.lines.items():
                if counts[batch]:
                    key = _key(config, purpose, source, self.documents_before + seen)
                    taken = np.sort(permuted(key, len(texts), 0, counts[batch]))
                    yield purpose, texts.select(taken).strings(), 1
                if self.repeats[purpose]:
                    yield purpose, texts.strings(), self.repeats[purpose]


def measure_slice(one: SampleSlice, config: VocabConfig) -> tuple[SliceTotals, LineSizes]:
    sizes, ends = [np.empty(0, np.int64)], []
    lines, seen, size, repaired_file = 0, 0, 0, None
    for origin, documents, seen in one.read(config):
        if any(issue.reason in REPAIR_REASONS for issue in documents.repaired):
            repaired_file = repaired_file or origin.file.path
        size += int((documents.sentences.ends - documents.sentences.starts).sum())
        texts = in_sentences(documents, origin, config).sentences
        sizes.append(texts.ends - texts.starts)
        ends.append((lines := lines + len(texts), seen))
    measured = LineSizes(np.concatenate(sizes).astype(np.uint32), np.array(ends, np.int64))
    return SliceTotals(one, seen, size, repaired_file), measured


def source_sizes(totals: Sequence[SliceTotals], config: VocabConfig) -> Amounts:
    """Estimates the bytes of text in each whole source, after cleaning."""
    factors = {one.slice.source: one.slice.factor for one in totals}
    sampled = _sampled_bytes(totals, config)
    return np.array([size * factors.get(source, 1.0) for source, size in sampled.items()], float)


def _training_bytes(sizes: Amounts, config: VocabConfig) -> float:
    return min(config.sample_mb * 1e6, float(sizes.sum()))


def quotas(sizes: Amounts, config: VocabConfig) -> Amounts:
    """Returns how many bytes to draw from each source. Bytes stand in for tokens here."""
    budget = BYTES_PER_TOKEN * (config.token_budget or 0) or sizes.sum()
    limits = (config.max_epochs or math.inf) * np.maximum(sizes, 1)
    factors = np.array([config.weights().get(source, 1.0) for source in config.sources()])
    amounts = allocate_budget(budget, sizes, config.alpha, limits, factors)
    return np.asarray(amounts / amounts.sum() * _training_bytes(sizes, config))


def list_series(totals: Sequence[SliceTotals], config: VocabConfig) -> list[Series]:
    if not (sizes := source_sizes(totals, config)).any():
        return []
    found: list[Series] = []
    sources = _sampled_bytes(totals, config).items()
    for (source, sampled), size, quota in zip(sources, sizes, quotas(sizes, config), strict=True):
        wanted = {TRAINING: quota, MEASURING: min(size, _MEASURED_BYTES)}
        rates = {purpose: round(float(n) / max(1, sampled), 9) for purpose, n in wanted.items()}
        documents, free = 0, -1
        for one in (one for one in totals if one.slice.source == source):
            if one.size > free:
                found.append(Series([], rates, _training_bytes(sizes, config)))
                free = _SERIES_BYTES
            found[-1].slices.append((one.slice, documents))
            documents, free = documents + one.documents, free - one.size
    return found


def plan_draws(series: Series, measured: Iterable[LineSizes], config: VocabConfig) -> list[Draw]:
    """Decides how many lines each batch gives. `measured` describes the series' slices."""
    owed, draws = dict.fromkeys(series.rates, 0.0), []
    repeats = {purpose: int(rate) for purpose, rate in series.rates.items()}
    for (one, before), line_sizes in zip(series.slices, measured, strict=True):
        lines: dict[str, list[int]] = {purpose: [] for purpose in series.rates}
        for sizes, seen in line_sizes.batches():
            for purpose, rate in series.rates.items():
                owed[purpose] += rate % 1 * sizes.sum()
                taken = sizes[:0]
                if owed[purpose] > 0:
                    key = _key(config, purpose, one.source, before + seen)
                    shuffled = sizes[permuted(key, len(sizes), 0, len(sizes))]
                    taken = shuffled[np.cumsum(shuffled) - shuffled < owed[purpose]]
                owed[purpose] -= taken.sum()
                lines[purpose].append(len(taken))
        draws.append(Draw(one, before, lines, repeats, series.sample_bytes))
    return draws


def _sampled_bytes(totals: Sequence[SliceTotals], config: VocabConfig) -> dict[str, int]:
    sampled = dict.fromkeys(config.sources(), 0)
    for one in totals:
        sampled[one.slice.source] += one.size
    return sampled


def _key(config: VocabConfig, purpose: str, source: str, documents: int) -> int:
    return key_for(config.random_seed, f"{purpose} {source} {documents}")
