"""Compares what was measured in each document with the thresholds."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.config.quality import Thresholds
from shardmill.jit import Ints

Drop = tuple[int, str, str]
"""A document's index, the reason for dropping it, and a detail for the user."""
Measures = NDArray[np.float64]
"""A row for each document and a column for each rule. NaN means that the rule does not apply."""


class Rule(NamedTuple):
    """Drops a document whose measure is above a threshold, or below one that is a `minimum`.

    `threshold` names a field of `Thresholds`, and `detail` is formatted with the measure.
    """

    reason: str
    threshold: str
    detail: str
    minimum: bool = False


def first_failures(
    rules: Sequence[Rule], thresholds: Thresholds, documents: Ints, measures: Measures
) -> list[Drop]:
    """Returns a drop for each of the documents that fails a rule, under the first that it fails."""
    lowest, highest = _limits_of(tuple(rules), thresholds)
    failed = (measures < lowest) | (measures > highest)
    rows = np.flatnonzero(failed.any(axis=1))
    columns = failed[rows].argmax(axis=1)
    found = documents[rows].tolist(), columns.tolist(), measures[rows, columns].tolist()
    return [
        (document, rules[column].reason, rules[column].detail.format(measure))
        for document, column, measure in zip(*found, strict=True)
    ]


@functools.lru_cache(64)
def _limits_of(rules: Sequence[Rule], thresholds: Thresholds) -> tuple[Measures, Measures]:
    """Returns the least and the most that each rule allows. No measure fails against NaN."""
    values = (getattr(thresholds, rule.threshold) for rule in rules)
    # A switch that is on allows nothing above zero.
    limits = np.array([0 if v is True else None if v is False else v for v in values], np.float64)
    is_minimum = [rule.minimum for rule in rules]
    return np.where(is_minimum, limits, np.nan), np.where(is_minimum, np.nan, limits)
