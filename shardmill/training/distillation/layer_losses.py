"""How far a student is from its teacher. Each function returns a sum for each example."""

import tensorflow as tf

from shardmill.models.encoder import EXAMPLE_LENGTHS, example_ids_and_positions
from shardmill.models.layers import Tensor
from shardmill.training.task_model import Features


def state_errors(own: Tensor, theirs: Tensor, mask: Tensor) -> Tensor:
    """Adds up, over tokens, the mean squared error of vectors: [examples, length, width]."""
    errors = tf.square(tf.cast(own, tf.float32) - tf.cast(theirs, tf.float32))
    return tf.reduce_sum(tf.reduce_mean(errors, axis=2) * tf.cast(mask, tf.float32), axis=1)


def attention_errors(own: Tensor, theirs: Tensor, pairs: Tensor) -> Tensor:
    """The same over pairs of tokens, for scores before the softmax: [examples, heads, from, to]."""
    return tf.reduce_sum(tf.reduce_mean(tf.square(own - theirs), axis=1) * pairs, axis=(1, 2))


def pairs_in(features: Features) -> Tensor:
    """Returns 1 for each two tokens of one example: [examples, from, to]."""
    owners = (
        example_ids_and_positions(features)[0]
        if EXAMPLE_LENGTHS in features
        else features["input_mask"]
    )
    together = tf.cast(owners[:, :, None] == owners[:, None, :], tf.float32)
    return together * tf.cast(features["input_mask"], tf.float32)[:, :, None]
