"""The losses that several tasks share. Each returns a value for each row."""

import math

from keras import ops

from shardmill.models.kernels import Tensor
from shardmill.models.layers import take_per_example


def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    return ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)


def binary_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    return labels * ops.softplus(-logits) + (1 - labels) * ops.softplus(logits)


def soft_cross_entropy(own: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Reduces the last axis. The square keeps the gradient's size at any temperature."""
    shares = ops.softmax(teacher_logits / temperature)
    return -(temperature**2) * ops.sum(shares * ops.log_softmax(own / temperature), -1)


def smoothed_cross_entropy(
    logits: Tensor, labels: Tensor, smoothing: float, hard: Tensor
) -> Tensor:
    """The other classes share `smoothing` evenly. The targets' own entropy is taken off.

    `hard` is the plain cross-entropy.
    """
    if not smoothing:
        return hard
    others = logits.shape[1] - 1
    true = take_per_example(logits, labels[:, None])[:, 0]
    mean_of_others = (ops.sum(logits, axis=1) - true) / others
    entropy = -(1 - smoothing) * math.log(1 - smoothing) - smoothing * math.log(smoothing / others)
    return hard + smoothing * (true - mean_of_others) - entropy
