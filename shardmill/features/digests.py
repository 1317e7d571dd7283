"""Hashes the ids of texts. The digests decide what records hold, so they must never change."""

import numpy as np

from shardmill.jit import Ids, Ints, compiled
from shardmill.rng import derive

_SIDE_BY_SIDE = 4


@compiled
def digests_of(ids: Ids, bounds: Ints, seeds: Ints) -> Ints:
    """Hashes several texts side by side, since each step of one waits for the step before.

    Given the digests of earlier ids as `seeds`, it goes on from those.
    """
    digests, started, busy = seeds.copy(), 0, 0
    texts, places = np.empty(_SIDE_BY_SIDE, np.int64), np.empty(_SIDE_BY_SIDE, np.int64)
    while busy or started < len(digests):
        while busy < _SIDE_BY_SIDE and started < len(digests):
            texts[busy], places[busy] = started, bounds[started]
            busy, started = busy + 1, started + 1
        steps, shortest = len(ids), 0
        for lane in range(busy):
            left = bounds[texts[lane] + 1] - places[lane]
            shortest = lane if left <= steps else shortest
            steps = min(steps, left)
        for lane in range(busy, _SIDE_BY_SIDE):  # A lane without a text repeats the first.
            texts[lane], places[lane] = texts[0], places[0]
        a, b = digests[texts[0]], digests[texts[1]]
        c, d = digests[texts[2]], digests[texts[3]]
        for step in range(steps):
            a = derive(a, ids[np.uint64(places[0] + step)])
            b = derive(b, ids[np.uint64(places[1] + step)])
            c = derive(c, ids[np.uint64(places[2] + step)])
            d = derive(d, ids[np.uint64(places[3] + step)])
        for lane, digest in enumerate((a, b, c, d)):
            digests[texts[lane]], places[lane] = digest, places[lane] + steps
        busy -= 1
        texts[shortest], places[shortest] = texts[busy], places[busy]
    return digests
