"""The shuffle and the normal distribution of TensorFlow's stateless generator, without TensorFlow.

The order of the training data and the fresh weights of a run are defined by these. They give what
`tf.random.experimental.stateless_shuffle` and `tf.random.stateless_truncated_normal` give.
"""

import math

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Ints, compiled

_LOW = 0xFFFFFFFF
_Words = tuple[int, int, int, int]


@compiled
def _philox(counter: _Words, key_0: int, key_1: int) -> _Words:
    """Philox 4x32 with ten rounds (Salmon et al., 2011). A word is the low half of an integer."""
    a, b, c, d = counter
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b = (second >> 32 ^ b ^ key_0) & _LOW, second & _LOW
        c, d = (first >> 32 ^ d ^ key_1) & _LOW, first & _LOW
        key_0, key_1 = key_0 + 0x9E3779B9, key_1 + 0xBB67AE85
    return a, b, c, d


@compiled
def _stream(seed: int, number: int) -> _Words:
    """Scrambles two seeds into a key, and the upper half of a counter."""
    words = (seed & _LOW, seed >> 32 & _LOW, number & _LOW, number >> 32 & _LOW)
    return _philox(words, 0x3EC8F720, 0x02461E29)


@compiled
def _block(stream: _Words, count: int) -> _Words:
    return _philox((count & _LOW, count >> 32, stream[2], stream[3]), stream[0], stream[1])


@compiled
def permutation(size: int, seed: int, number: int) -> Ints:
    """Shuffles `range(size)` by the method of Fisher and Yates."""
    values, stream, words = np.arange(size), _stream(seed, number), (0, 0, 0, 0)
    for place in range(size - 1):
        if place % 4 == 0:
            words = _block(stream, place // 4)
        other = place + words[place % 4] % (size - place)
        values[place], values[other] = values[other], values[place]
    return values


@compiled
def truncated_normal(size: int, seed: int) -> NDArray[np.float32]:
    """Draws by the Box-Muller method, and draws again beyond two standard deviations."""
    values, stream = np.empty(size + 7, np.float32), _stream(seed, 0)
    for first in range(0, size, 4):
        count, filled = 64 * first, first  # Each four values have 256 blocks to themselves.
        while filled < first + 4:
            words, count = _block(stream, count), count + 1
            for pair in (0, 2):
                radius = math.sqrt(-2 * math.log(max((words[pair] & 0x7FFFFF) / 2**23, 1e-7)))
                angle = 2 * math.pi * (words[pair + 1] & 0x7FFFFF) / 2**23
                for value in (radius * math.sin(angle), radius * math.cos(angle)):
                    values[filled] = value
                    filled += abs(value) < 2
    return values[:size]
