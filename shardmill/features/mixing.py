"""Divides a token budget among sources."""

import numpy as np
from numpy.typing import NDArray

Amounts = NDArray[np.float64]


def allocate_budget(budget: float, sizes: Amounts, alpha: float, limits: Amounts) -> Amounts:
    """Divides `budget` in proportion to `sizes ** alpha`, giving no source more than its limit.

    What a source cannot take goes to the others. With an `alpha` of 0, this is UniMax. The amounts
    add up to the budget, unless the limits add up to less.
    """
    weights = np.where(sizes > 0, sizes**alpha, 0)
    amounts = np.zeros(len(sizes))
    waiting = sorted(np.flatnonzero(weights).tolist(), key=lambda n: limits[n] / weights[n])
    for place, source in enumerate(waiting):
        fair = (budget - amounts.sum()) * weights[source] / weights[waiting[place:]].sum()
        amounts[source] = min(fair, limits[source])
    return amounts


def min_budget_for(wanted: Amounts, sizes: Amounts, alpha: float, limits: Amounts) -> float:
    """Returns the smallest budget that gives each source its `wanted` amount, or its limit."""
    weights = sizes[present := sizes > 0] ** alpha
    return float(np.minimum(weights * np.max(wanted[present] / weights), limits[present]).sum())
