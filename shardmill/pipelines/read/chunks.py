"""Cuts files of rows or questions into chunks, so that many workers can share one file."""

import contextlib
import functools
import itertools
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import apache_beam as beam

from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.tally import InputIssue, Tally
from shardmill.compression import compress
from shardmill.config.prepare import HoldOutConfig
from shardmill.dataset.folder import work_name
from shardmill.files import InputFile
from shardmill.pipelines.build import Build, BuildConfig
from shardmill.pipelines.plan.parts import WritePlan
from shardmill.pipelines.prepare import InputSample, Prepare, ReadStage, SplitScales
from shardmill.pipelines.read.chunk_costs import ChunkCosts
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.hold_out import HASH, HoldOut, hold_out_here, with_groups
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.readers import text_files
from shardmill.readers.chunks import Chunk, ChunkedFile, LineIssue, Parsed
from shardmill.rng import key_for, permuted
from shardmill.tokenization.base import Tokenizer

SCAN = Stage("scan", "Scanning", "bytes")
_MIN_FILES, _SCANNED_BYTES, _STRIPES = 4, 256 << 20, 16

_log = logging.getLogger(__name__)


class PrepareChunks(Prepare[BuildConfig]):
    """The base of tasks whose units of work are `ChunkLocation`s, in the order of files and rows.

    Each file is scanned once from its start, since only that tells a row's end from a quoted line
    break. A file in which workers cannot seek, such as a gzipped one, is copied during the scan,
    with each chunk compressed separately.
    """

    _listing_stages: tuple[Stage, ...] = (SCAN,)

    def __init__(
        self,
        config: BuildConfig,
        sources: Sequence[ChunkedFile[Any]],
        splits: Sequence[str],
        resolved: Mapping[str, Any],
        reading: ReadStage,
        tokenizer: Tokenizer | None = None,
        other_inputs: Sequence[InputFile] = (),
    ) -> None:
        inputs = [*(one.file for one in sources), *other_inputs]
        super().__init__(config, inputs, splits, resolved, reading, tokenizer)
        self._sources = with_groups(sources, config)
        if self._held_out:
            self._listing_stages = (*self._listing_stages, HASH)

    @staticmethod
    def _split_keys(parsed: Any) -> tuple[Sequence[str], Sequence[str] | None]:
        """Returns the key of each input, and its stratum, for `--dev_fraction`."""
        return list(map(repr, parsed.inputs)), None

    @property
    def _held_out(self) -> Mapping[str, float]:
        config = self._build.config
        return config.held_out() if isinstance(config, HoldOutConfig) else {}

    def _units(self, root: Any) -> Any:
        sources = self._open_sources(root)
        build: Build[Any] = self._build
        chunks = (
            sources
            | RunUnits(build.ledger, SCAN, _scan)
            | "ListChunks" >> MapSingleton(_list_chunks, sources)
        )
        return chunks | HoldOut(build, self._split_keys) if self._held_out else chunks

    def _open_sources(self, root: Any) -> Any:
        """Returns a collection of one list of the `ChunkedFile`s."""
        return root | "Inputs" >> beam.Create([self._sources])

    def _sample(self, scratch: Build[BuildConfig]) -> InputSample:
        """Scans some files of each split, and samples chunks from all over them."""
        units: list[ChunkLocation[Any]] = []
        weights, whole, scanning, attempts = {}, 0.0, 0.0, itertools.count()
        for split in dict.fromkeys(source.file.split for source in self._sources):
            own = [source for source in self._sources if source.file.split == split]
            chosen, started = _sample_files(own), time.process_time()
            kept, scanned = _sample_chunks(chosen)
            scanning += (time.process_time() - started) * _size_of(own) / _size_of(chosen)
            for source, chunk in kept:
                found = _store(Attempt(scratch.folder, next(attempts)), [chunk])
                units.append(ChunkLocation(source, found["copy"], *found["places"][0]))
            text = scanned * _size_of(own) / _size_of(chosen)
            factor = text / max(1, sum(len(chunk.data) for _, chunk in kept))
            weights[split], whole = (split, factor, factor), whole + text
        costs = ChunkCosts(max(1, whole / max(1, sum(unit.size for unit in units))))
        costs.add_scan(len(self._sources), whole, scanning)
        if self._held_out:
            units = list(hold_out_here(cast(Any, scratch), self._split_keys, units, costs))
            weights |= {split: (split, *weights["train"][1:]) for split in self._held_out}

        def plan(build: Build[Any], receipts: Receipts) -> tuple[WritePlan, SplitScales]:
            planned: WritePlan = costs.run_alone(lambda: self._reading.plan(build, receipts))
            costs.run_alone(lambda: planned.describe(planned.inputs))
            return planned, weights

        sizes, length = [unit.size for unit in units], self._build.settings["max_seq_length"]
        return InputSample(
            units, plan, costs.factor, functools.partial(costs.of_all, sizes, length)
        )


def tally_of(file: InputFile, dropped: Iterable[LineIssue], repaired: Iterable[LineIssue]) -> Tally:
    tally = Tally()
    for findings, issues in ((tally.dropped, dropped), (tally.repaired, repaired)):
        for issue in issues:
            findings.add(InputIssue(issue.reason, file.name, issue.line, issue.detail, issue.id))
    return tally


def log_formats(sources: Iterable[Any]) -> None:
    """Logs each file's `form` if it differs from the previous file's."""
    for form, own in itertools.groupby(sources, lambda source: source.form):
        _log.info("%s: %s", next(own).file.name, form)


def _size_of(sources: Iterable[ChunkedFile[Any]]) -> int:
    return sum(source.file.size for source in sources)


def _sample_files(sources: Sequence[ChunkedFile[Any]]) -> list[ChunkedFile[Any]]:
    wanted = max(_MIN_FILES, len(sources) * _SCANNED_BYTES // _size_of(sources))
    places = permuted(key_for(0, "files"), len(sources), 0, min(wanted, len(sources)))
    return [sources[place] for place in sorted(places)]


def _sample_chunks(
    sources: Iterable[ChunkedFile[Any]],
) -> tuple[list[tuple[ChunkedFile[Any], Chunk]], int]:
    """Returns the chunks that start in evenly spaced stripes of the text, and the text's size.

    Each chunk thus has the same chance, whether its file is large or small.
    """
    kept: list[tuple[int, ChunkedFile[Any], Chunk]] = []
    step, size, held = 1, 0, 0
    for source in sources:
        detected = source.with_options(source.detect_options())
        for chunk in detected.chunks():
            stripe, size = size // text_files.BLOCK_BYTES, size + len(chunk.data)
            if stripe % step == 0:
                kept.append((stripe, detected, chunk))
                held += len(chunk.data)
            if held > _STRIPES * text_files.BLOCK_BYTES and kept[-1][0]:
                step *= 2
                kept = [one for one in kept if one[0] % step == 0]
                held = sum(len(chunk.data) for _, _, chunk in kept)
    return [one[1:] for one in kept], size


def _scan(attempt: Attempt, source: ChunkedFile[Any]) -> dict[str, Any]:
    detected, attempt.amount = source.detect_options(), source.file.size
    chunks = source.with_options(detected).chunks()
    return {"detected": detected, **_store(attempt, chunks)}


def _store(attempt: Attempt, chunks: Iterable[Chunk]) -> dict[str, Any]:
    """Returns the chunks' locations, after copying those that have no offset in their file."""
    copy, places = None, []
    with contextlib.ExitStack() as stack:
        for chunk in chunks:
            offset, stored = chunk.offset, chunk.data
            if offset is None:
                if copy is None:
                    copy = work_name("copies", str(attempt.unit))
                    output = stack.enter_context(attempt.publishing(copy))
                offset, stored = output.size, compress(chunk.data)
                output.write(stored)
            places.append((offset, len(stored), len(chunk.data), chunk.line))
    return {"copy": copy, "places": places}


def _list_chunks(
    receipts: Receipts, sources: Sequence[ChunkedFile[Parsed]]
) -> list[ChunkLocation[Parsed]]:
    chunks = []
    for receipt, source in zip(receipts, sources, strict=True):
        found = receipt.result
        detected = source.with_options(found["detected"])
        chunks += [ChunkLocation(detected, found["copy"], *at) for at in found["places"]]
    return chunks
