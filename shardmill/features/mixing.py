"""Divides a token budget among sources."""

import numpy as np
from numpy.typing import NDArray

Amounts = NDArray[np.float64]


def allocate_budget(
    budget: float, sizes: Amounts, alpha: float, limits: Amounts, factors: Amounts | float = 1
) -> Amounts:
    """Divides `budget` in proportion to `factors * sizes ** alpha`, within each source's limit.

    What a source cannot take goes to the others. With an `alpha` of 0, this is UniMax. The amounts
    add up to the budget, unless the limits add up to less.
    """
    weights = np.where(sizes > 0, factors * sizes**alpha, 0)
    amounts = np.zeros(len(sizes))
    waiting = sorted(np.flatnonzero(weights).tolist(), key=lambda n: limits[n] / weights[n])
    for place, source in enumerate(waiting):
        fair = (budget - amounts.sum()) * weights[source] / weights[waiting[place:]].sum()
        amounts[source] = min(fair, limits[source])
    return amounts


def min_budget_for(
    wanted: Amounts, sizes: Amounts, alpha: float, limits: Amounts, factors: Amounts | float = 1
) -> float:
    """Returns the smallest budget that gives each source its `wanted` amount, or its limit."""
    weights = (factors * sizes**alpha)[present := sizes > 0]
    return float(np.minimum(weights * np.max(wanted[present] / weights), limits[present]).sum())
