"""The two steps that every pipeline is made of. Beam moves references; bytes stay in files."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam

from shardmill.beam_runner import reporting
from shardmill.dataset.ledger import Ledger, Stage


def Decide(function: Callable[..., Any], *context: Any) -> Any:
    """Applies `function` to a collection's one element, and the one element of each `context`."""
    return beam.Map(reporting(function), *map(beam.pvalue.AsSingleton, context))


class RunUnits(beam.PTransform):
    """Turns one list of units into one list of their receipts, in the same order.

    Each unit runs on some worker as `work(attempt, unit, *context)`, unless it has a receipt
    already. What `work` returns goes into the receipt, as JSON.
    """

    def __init__(
        self, ledger: Ledger, stage: Stage, work: Callable[..., dict[str, Any]], *context: Any
    ) -> None:
        super().__init__(stage.name.capitalize())
        self._ledger, self._stage, self._work, self._context = ledger, stage, work, context

    def expand(self, units: Any) -> Any:
        run = functools.partial(_run_unit, self._ledger, self._stage, self._work)
        return (
            units
            | "Announce" >> Decide(functools.partial(_announce, self._ledger, self._stage))
            | "Number" >> beam.FlatMap(_numbered)
            # Without a grouping, the worker that listed the units would run them all.
            | "Spread" >> beam.GroupByKey()
            | "Run" >> beam.Map(reporting(run), *map(beam.pvalue.AsSingleton, self._context))
            | "Gather" >> beam.combiners.ToList()
            | "Order" >> beam.Map(_in_order)
        )


def _announce(ledger: Ledger, stage: Stage, units: Any) -> Any:
    ledger.announce(stage, len(units))
    return units


def _numbered(units: Any) -> Iterator[tuple[int, Any]]:
    return enumerate(units)


def _run_unit(
    ledger: Ledger, stage: Stage, work: Callable[..., dict[str, Any]], group: Any, *context: Any
) -> Any:
    number, (unit,) = group
    return ledger.once(stage, number, lambda attempt: work(attempt, unit, *context))


def _in_order(receipts: Any) -> Any:
    return sorted(receipts, key=lambda receipt: receipt.unit)
