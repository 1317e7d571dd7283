"""TAPAS's losses, each for every example: choosing cells, and reaching a number with them."""

import tensorflow as tf

from shardmill.models.layers import Tensor
from shardmill.tasks.tables.cell_selection import CellSelectionConfig
from shardmill.tasks.tables.heads import CellIndex

_NEVER, _TINY = -10_000.0, 1e-10
_LARGEST = 1e15  # A cell counts as no more, so that gradients stay finite.
_bernoulli = tf.nn.sigmoid_cross_entropy_with_logits
cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits


def column_logits(scores: Tensor, grid: CellIndex, allow_none: bool) -> Tensor:
    """A column's is the mean of its cells'. Column 0 stands for none."""
    cells = grid.column_sums(grid.shares)
    closed = (cells < 0.5) | (
        (tf.range(cells.shape[1] or tf.shape(cells)[1]) == 0) & (not allow_none)
    )
    means = grid.column_sums(scores * grid.shares) / (cells + _TINY)
    return means + _NEVER * tf.cast(closed, tf.float32)


def within_one_column(
    logits: Tensor, columns: Tensor, labels: Tensor, grid: CellIndex
) -> tuple[Tensor, Tensor]:
    """Returns the loss, and each cell's logit with all but the likeliest column ruled out.

    The true column is the one with the most tokens of the answer.
    """
    by_cell, true = grid.cell_means(logits), tf.argmax(grid.column_sums(labels), 1, tf.int32)
    weights = grid.shares * tf.cast(
        (grid.columns == true[:, None]) & (grid.columns > 0), tf.float32
    )
    in_column = tf.reduce_sum(_bernoulli(labels, by_cell) * weights, 1)
    losses = cross_entropy(true, columns) + in_column / (tf.reduce_sum(weights, 1) + _TINY)
    chosen = (grid.columns == tf.argmax(columns, 1, tf.int32)[:, None]) & (grid.columns > 0)
    return losses, by_cell + _NEVER * tf.cast(~chosen, tf.float32)


def token_by_token(
    logits: Tensor, labels: Tensor, grid: CellIndex, positive_weight: float
) -> Tensor:
    weights = grid.mask * (1 + (positive_weight - 1) * labels)
    return tf.reduce_sum(_bernoulli(labels, logits) * weights, 1) / tf.reduce_sum(grid.mask, 1)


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
    logs = tf.nn.log_softmax(operator_logits)
    some = tf.reduce_logsumexp(logs[:, 1:], axis=1)
    by_cells = has_cells & (tf.exp(some) <= settings.cell_selection_preference)
    aggregated = tf.math.is_finite(answers) & ~by_cells

    count = tf.reduce_sum(chances, axis=1)
    numbers = tf.clip_by_value(tf.where(tf.math.is_nan(numbers), 0.0, numbers), -_LARGEST, _LARGEST)
    total = tf.reduce_sum(chances * numbers, axis=1)
    results = tf.stack([total, total / (count + _TINY), count], axis=1)
    expected = tf.reduce_sum(results * tf.nn.softmax(operator_logits[:, 1:]), axis=1)
    misses = tf.abs(expected - tf.where(aggregated, answers, 0.0))
    misses = tf.where(aggregated, misses, 0.0)
    near = tf.minimum(misses, settings.huber_loss_delta)
    answer_losses = near * (misses - 0.5 * near)  # Huber's
    counted = answer_losses <= (settings.answer_loss_cutoff or tf.float32.max)
    return {
        "selection_loss": tf.where(aggregated, 0.0, selection_losses),
        "aggregation_loss": tf.where(counted, -tf.where(aggregated, some, logs[:, 0]), 0.0),
        "answer_loss": tf.where(counted, answer_losses, 0.0),
    }
