"""Our generator beside TensorFlow's, which defines the order of the data and the first weights."""

import numpy as np
import pytest
import tensorflow as tf

from shardmill.philox import permutation, truncated_normal

SEEDS = np.random.default_rng(0).integers(-(2**63), 2**63, 4).tolist()


@pytest.mark.parametrize("size", [0, 1, 2, 5, 1000])
def test_a_permutation_is_that_of_stateless_shuffle(size):
    for seed, number in zip(SEEDS, (0, 1, 2**33, 77), strict=True):
        key = tf.constant([seed, number], tf.int64)
        theirs = tf.random.experimental.stateless_shuffle(tf.range(size), key, alg="philox")
        assert np.array_equal(permutation(size, seed, number), theirs)


@pytest.mark.parametrize("size", [1, 6, 10_000])
def test_a_truncated_normal_is_the_stateless_one(size):
    for seed in SEEDS:
        key = tf.constant([seed, 0], tf.int64)
        theirs = tf.random.stateless_truncated_normal([size], key, alg="philox")
        np.testing.assert_allclose(truncated_normal(size, seed), theirs, atol=1e-5)
