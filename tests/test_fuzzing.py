"""The fuzzers' first cases, so that they keep working."""

import random

import pytest

from tests.fuzzing import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_the_first_seeds_find_nothing(name, tmp_path):
    check = TARGETS[name](tmp_path)
    for seed in range(30):
        check(random.Random(seed))
