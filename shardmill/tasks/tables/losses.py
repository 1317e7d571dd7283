"""TAPAS's losses, each for every example: choosing cells, and reaching a number with them."""

import numpy as np
from keras import ops

from shardmill.models.kernels import Tensor, kernels
from shardmill.models.layers import as_float
from shardmill.models.losses import binary_cross_entropy, cross_entropy
from shardmill.tasks.tables.cell_selection import CellSelectionConfig
from shardmill.tasks.tables.features.inputs import MAX_TYPE_ID
from shardmill.tasks.tables.heads import CellIndex

_NEVER, _TINY = -10_000.0, 1e-10
_LARGEST = 1e15  # A cell counts as no more, so that gradients stay finite.


def column_logits(scores: Tensor, grid: CellIndex, allow_none: bool) -> Tensor:
    """A column's is the mean of its cells'. Column 0 stands for none."""
    cells = grid.column_sums(grid.shares)
    closed = (cells < 0.5) | (np.arange(MAX_TYPE_ID + 1) < (not allow_none))
    means = grid.column_sums(scores * grid.shares) / (cells + _TINY)
    return means + _NEVER * as_float(closed)


def within_one_column(
    logits: Tensor, columns: Tensor, labels: Tensor, grid: CellIndex
) -> tuple[Tensor, Tensor]:
    """Returns the loss, and each cell's logit with all but the likeliest column ruled out.

    The true column is the one with the most tokens of the answer.
    """
    by_cell, true = grid.cell_means(logits), kernels().argmax(grid.column_sums(labels))
    weights = grid.shares * as_float((grid.columns == true[:, None]) & (grid.columns > 0))
    in_column = ops.sum(binary_cross_entropy(labels, by_cell) * weights, 1)
    losses = cross_entropy(true, columns) + in_column / (ops.sum(weights, 1) + _TINY)
    chosen = (grid.columns == kernels().argmax(columns)[:, None]) & (grid.columns > 0)
    return losses, by_cell + _NEVER * as_float(~chosen)


def token_by_token(
    logits: Tensor, labels: Tensor, grid: CellIndex, positive_weight: float
) -> Tensor:
    weights = grid.mask * (1 + (positive_weight - 1) * labels)
    return ops.sum(binary_cross_entropy(labels, logits) * weights, 1) / ops.sum(grid.mask, 1)


def weakly_supervised(
    selection_losses: Tensor,
    operator_logits: Tensor,
    chances: Tensor,
    numbers: Tensor,
    answers: Tensor,
    has_cells: Tensor,
    settings: CellSelectionConfig,
) -> dict[str, Tensor]:
    """An answer that is a number is learnt by aggregating, unless the model prefers its cells.

    `chances` add up, over a cell's tokens, to the chance that it is chosen.
    """
    logs = ops.log_softmax(operator_logits)
    some = ops.logsumexp(logs[:, 1:], axis=1)
    by_cells = has_cells & (ops.exp(some) <= settings.cell_selection_preference)
    aggregated = ops.isfinite(answers) & ~by_cells

    count = ops.sum(chances, axis=1)
    numbers = ops.clip(ops.where(ops.isnan(numbers), 0.0, numbers), -_LARGEST, _LARGEST)
    total = ops.sum(chances * numbers, axis=1)
    results = ops.stack([total, total / (count + _TINY), count], axis=1)
    expected = ops.sum(results * ops.softmax(operator_logits[:, 1:]), axis=1)
    # ONNX's `where` multiplies, and would let a NaN through, unless its condition is `isnan`.
    answers = ops.where(ops.isnan(answers), 0.0, answers)
    misses = ops.abs(expected - ops.where(aggregated, answers, 0.0))
    misses = ops.where(aggregated, misses, 0.0)
    near = ops.minimum(misses, settings.huber_loss_delta)
    answer_losses = near * (misses - 0.5 * near)  # Huber's
    counted = answer_losses <= (settings.answer_loss_cutoff or float(np.finfo(np.float32).max))
    return {
        "selection_loss": ops.where(aggregated, 0.0, selection_losses),
        "aggregation_loss": ops.where(counted, -ops.where(aggregated, some, logs[:, 0]), 0.0),
        "answer_loss": ops.where(counted, answer_losses, 0.0),
    }
