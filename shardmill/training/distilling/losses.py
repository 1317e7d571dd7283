"""How far a student is from its teacher. Each function returns a sum for each example."""

import tensorflow as tf

from shardmill.training.model.layers import Tensor


def state_errors(own: Tensor, theirs: Tensor, mask: Tensor) -> Tensor:
    """Adds up, over tokens, the mean squared error of vectors: [examples, length, width]."""
    errors = tf.square(tf.cast(own, tf.float32) - tf.cast(theirs, tf.float32))
    return tf.reduce_sum(tf.reduce_mean(errors, axis=2) * tf.cast(mask, tf.float32), axis=1)


def attention_errors(own: Tensor, theirs: Tensor, mask: Tensor) -> Tensor:
    """The same over pairs of tokens, for scores before the softmax: [examples, heads, from, to]."""
    real = tf.cast(mask, tf.float32)
    errors = tf.reduce_mean(tf.square(own - theirs), axis=1)
    return tf.reduce_sum(errors * real[:, :, None] * real[:, None, :], axis=(1, 2))
