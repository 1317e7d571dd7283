"""The transforms that all pipelines are built from. Beam moves references, not the data.

A unit is one piece of a stage's work, and its receipt is a file that records that it finished.
"""

import functools
import gc
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from shardmill import files
from shardmill.beam_runner import on_all_workers, with_error_reporting
from shardmill.builds.detected_encodings import saving_encodings
from shardmill.builds.ledger import Attempt, Ledger, Receipts, Stage

_NO_UNIT = -1  # A placeholder unit, so that an empty list still has an output.
_MAX_ELEMENTS = 16_384  # One worker lists them all, so any more units travel in batches.

_Batch = tuple[Sequence[int], Sequence[Any], set[int] | None]
"""Some units' numbers, the units, and those that have a receipt if that is known."""


def MapSingleton(function: Callable[..., Any], *context: Any) -> Any:
    """Maps `function` over a singleton collection, with singleton side inputs as `context`."""
    return beam.Map(with_error_reporting(function), *map(beam.pvalue.AsSingleton, context))


def start_from(root: Any, make: Callable[[], Any]) -> Any:
    """Outputs `make()`. `root` is the pipeline's start, or a singleton collection to wait for."""
    if isinstance(root, beam.pvalue.PBegin):
        root |= "Start" >> beam.Create([None])
    return root | "Begin" >> MapSingleton(lambda _: make())


class RunUnits(beam.PTransform):
    """Turns one list of units, or a dict of them by number, into their `Receipts`.

    Each unit runs on some worker as `work(attempt, unit, *context)`, unless it has a receipt
    already. What `work` returns goes into the receipt, as JSON.
    """

    def __init__(
        self, ledger: Ledger, stage: Stage, work: Callable[..., dict[str, Any]], *context: Any
    ) -> None:
        super().__init__(stage.name.capitalize())
        self._ledger, self._stage, self._work, self._context = ledger, stage, work, context

    def expand(self, units: Any) -> Any:
        announce = functools.partial(_announce, self._ledger, self._stage)
        run = functools.partial(_run_batch, self._ledger, self._stage, self._work)
        batches = units | "Announce" >> beam.FlatMap(with_error_reporting(announce))
        return (
            on_all_workers(batches, lambda: self._step(run))
            | "Gather" >> beam.GroupByKey()
            | "Order" >> beam.Map(_in_order)
        )

    def _step(self, run: Callable[..., Any]) -> Any:
        """Returns the transform that calls `run` with each element and the context."""
        return MapSingleton(run, *self._context)


class MapUnits(beam.PTransform):
    """Turns one list of units into pairs of a unit's number and `work(unit, *context)`.

    It leaves no receipts. For an empty list it outputs one placeholder, whose result is None.
    """

    def __init__(self, work: Callable[..., Any], *context: Any) -> None:
        super().__init__()
        self._work, self._context = work, context

    def expand(self, units: Any) -> Any:
        run = functools.partial(_map_unit, self._work)
        numbered = units | "Number" >> beam.FlatMap(
            lambda own: enumerate(own) if own else [(_NO_UNIT, None)]
        )
        return on_all_workers(numbered, lambda: MapSingleton(run, *self._context))


class Gather(beam.PTransform):
    """Joins the lists that `MapUnits` gave for its units into one list, in the units' order."""

    def expand(self, results: Any) -> Any:
        return (
            results
            | "Key" >> beam.Map(lambda pair: (0, pair))
            | "Gather" >> beam.GroupByKey()
            | "Order" >> beam.Map(_results_in_order)
        )


def _map_unit(work: Callable[..., Any], group: Any, *context: Any) -> tuple[int, Any]:
    number, (unit, *_) = group
    return number, None if number == _NO_UNIT else work(unit, *context)


def _results_in_order(group: Any) -> Any:
    results = dict(group[1])
    return [one for number in sorted(results) for one in results[number] or ()]


def _announce(ledger: Ledger, stage: Stage, units: Any) -> Iterator[tuple[int, _Batch]]:
    """Records the stage's number of units for the progress display, and numbers the units."""
    ledger.announce(stage, count := len(units))
    numbers: Sequence[int] = list(units) if isinstance(units, dict) else range(count)
    units = list(units.values()) if isinstance(units, dict) else units
    # On a disk, looking for a receipt costs nothing, and spares a retried unit its work.
    done = ledger.units_with_receipts(stage) if files.is_remote(ledger.folder.root) else None
    size = max(1, math.ceil(count / _MAX_ELEMENTS))

    def batch_at(first: int) -> _Batch:
        own = numbers[first : first + size]
        return own, units[first : first + size], done if done is None else done.intersection(own)

    # An empty stage gets one empty batch, so that it still outputs its `Receipts`.
    return enumerate(map(batch_at, range(0, max(1, count), size)))


def _run_batch(
    ledger: Ledger, stage: Stage, work: Callable[..., dict[str, Any]], group: Any, *context: Any
) -> tuple[int, list[tuple[int, bytes]]]:
    _, ((numbers, units, done), *_) = group
    packed = []
    for number, unit in zip(numbers, units, strict=True):
        run = functools.partial(_run_unit, work, unit, context)
        with saving_encodings(ledger, f"{stage.name}-{number}"):
            receipt = ledger.once(stage, number, run, done is None or number in done)
        packed.append((number, receipt.packed()))
        # Automatic collections are rare here, and a small reference cycle can keep a unit's large
        # arrays alive.
        gc.collect(1)
    return 0, packed


def _run_unit(work: Callable[..., Any], unit: Any, context: Any, attempt: Attempt) -> Any:
    return work(attempt, unit, *context)


def _in_order(group: Any) -> Any:
    return Receipts(itertools.chain.from_iterable(group[1]))
