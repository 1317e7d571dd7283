import collections

import numpy as np
import pytest

from shardmill.rng import below, derive, key_for, permuted


def test_derive_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [derive(1234567, number) % 2**64 for number in range(3)] == published


@pytest.mark.parametrize("size", [0, 1, 2, 3, 16, 17, 1000])
def test_runs_of_a_permutation_make_up_the_whole(size):
    whole = permuted(5, size, 0, size)
    assert sorted(whole) == list(range(size))
    halves = [permuted(5, size, 0, size // 2), permuted(5, size, size // 2, size)]
    assert np.array_equal(np.concatenate(halves), whole)


def test_draws_and_first_places_are_even():
    keys = [key_for(seed, "test") for seed in range(6000)]
    for values in ([below(key, 0, 6) for key in keys], [permuted(key, 6, 0, 1)[0] for key in keys]):
        counts = collections.Counter(values)
        assert all(880 < counts[value] < 1120 for value in range(6))
