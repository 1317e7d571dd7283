"""Counter-based randomness: a draw depends on a key and its number, and on nothing drawn before.

Keys derive from the seed and from what a record holds, so no worker count, retry or location
can change an example.
"""

import hashlib

import numpy as np

from shardmill.jit import Ints, compiled


def key_for(seed: int, purpose: str) -> int:
    """Returns the key of one independent stream of draws."""
    digest = hashlib.sha256(f"{seed}/{purpose}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


@compiled
def derive(key: int, number: int) -> int:
    """Returns 64 random bits, which can serve as a key in turn. This is SplitMix64."""
    bits = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@compiled
def uniform(key: int, number: int) -> float:
    """Draws from [0, 1)."""
    return (derive(key, number) & (2**53 - 1)) * 2.0**-53


@compiled
def below(key: int, number: int, limit: int) -> int:
    """Draws an integer from [0, limit)."""
    return int(uniform(key, number) * limit)


@compiled
def _half_bits(size: int) -> int:
    half = 1
    while 1 << (2 * half) < size:
        half += 1
    return half


@compiled
def permuted(key: int, size: int, start: int, stop: int) -> Ints:
    """Returns `[start:stop]` of a random permutation of `range(size)`, without making the rest.

    A Feistel network permutes the next power of four, and is applied again until it lands
    inside the range.
    """
    half = _half_bits(size)
    low = (1 << half) - 1
    values = np.empty(stop - start, np.int64)
    # For many positions, it pays to draw every value of the round function beforehand.
    drawn = np.empty(6 << half if len(values) > low else 0, np.int64)
    for number in range(len(drawn)):
        drawn[number] = derive(key, number)
    for position in range(start, stop):
        value = position
        while True:
            left, right = value >> half, value & low
            for step in range(6):
                number = right * 6 + step
                bits = drawn[np.uint64(number)] if len(drawn) else derive(key, number)
                left, right = right, left ^ (bits & low)
            value = left << half | right
            if value < size:
                break
        values[position - start] = value
    return values


@compiled
def positions_in_permuted(key: int, size: int, values: Ints) -> Ints:
    """Returns where `permuted` puts each of the values, by running its network backward."""
    half = _half_bits(size)
    low = (1 << half) - 1
    positions = np.empty(len(values), np.int64)
    for number in range(len(values)):
        position = values[number]
        while True:
            left, right = position >> half, position & low
            for step in range(5, -1, -1):
                left, right = right ^ (derive(key, left * 6 + step) & low), left
            position = left << half | right
            if position < size:
                break
        positions[number] = position
    return positions


@compiled
def derive_each(keys: Ints, numbers: Ints) -> Ints:
    """Returns `derive` of every key with every number: [keys, numbers]."""
    derived = np.empty((len(keys), len(numbers)), np.int64)
    for row in range(len(keys)):
        for column in range(len(numbers)):
            derived[row, column] = derive(keys[row], numbers[column])
    return derived


def keys_at(seed: int, purpose: str, positions: Ints) -> Ints:
    """Returns a key for each position in a stream of examples."""
    return derive_each(np.array([key_for(seed, purpose)]), np.ascontiguousarray(positions)).ravel()
