"""Losses against another model's logits, instead of labels."""

import tensorflow as tf

from shardmill.training.model.layers import Tensor


def soft_cross_entropy(own: Tensor, taught: Tensor, temperature: float) -> Tensor:
    """Reduces the last axis. The square keeps the gradient's size at any temperature."""
    shares = tf.nn.softmax(taught / temperature)
    return -(temperature**2) * tf.reduce_sum(shares * tf.nn.log_softmax(own / temperature), -1)
