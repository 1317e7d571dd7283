"""Losses whose target is a distribution: a teacher's, or a smoothed label."""

import math

import tensorflow as tf

from shardmill.models.layers import Tensor


def soft_cross_entropy(own: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Reduces the last axis. The square keeps the gradient's size at any temperature."""
    shares = tf.nn.softmax(teacher_logits / temperature)
    return -(temperature**2) * tf.reduce_sum(shares * tf.nn.log_softmax(own / temperature), -1)


def smoothed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """The other classes share `smoothing` evenly. The targets' own entropy is taken off."""
    hard = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    if not smoothing:
        return hard
    others = logits.shape[1] - 1
    true = tf.reduce_sum(logits * tf.one_hot(labels, others + 1), axis=1)
    mean_of_others = (tf.reduce_sum(logits, axis=1) - true) / others
    entropy = -(1 - smoothing) * math.log(1 - smoothing) - smoothing * math.log(smoothing / others)
    return hard + smoothing * (true - mean_of_others) - entropy
