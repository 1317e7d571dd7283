"""Words that keep the space before them, for tokenizers to which that space matters."""

import numpy as np

from shardmill.jit import Bools, Bytes, Ints, compiled, compiled_without_refcounts
from shardmill.simd import LANES, between, first_lanes, padded, trailing_zeros
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.characters import CJK, SCRIPTS, SPACE, code_at
from shardmill.tokenization.word_cache import append_places

_SPACE, _CR, _TILDE = 0x20, 0x0D, 0x7E


def find_spaced_words(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """Does as `find_words`, but cuts only before a space that follows no other whitespace."""
    return _find_spaced_words(padded(data), starts, ends, SCRIPTS)


@compiled
def _find_spaced_words(
    data: Bytes, starts: Ints, ends: Ints, scripts: Bytes
) -> tuple[Ints, Ints, Ints]:
    room = ((ends - starts).sum() + len(starts)) + LANES
    cuts, stops = np.empty(room, np.int64), np.empty(room, np.int64)
    first_words, count = np.zeros(len(starts) + 1, np.int64), 0
    for text in range(len(starts)):
        if ends[text] > starts[text]:
            count = _cut(data, starts[text], ends[text], scripts, cuts, stops, count)
        first_words[text + 1] = count
    return cuts[:count], stops[:count], first_words


@compiled_without_refcounts
def _cut(
    data: Bytes, start: int, end: int, scripts: Bytes, cuts: Ints, stops: Ints, count: int
) -> int:
    """Only a space that follows no visible ASCII needs a closer look."""
    cuts[count], found = start, count + 1
    for at in range(start + 1, end, LANES):
        spaces = between(data, at, _SPACE, _SPACE) & first_lanes(end - at)
        unsure = spaces & ~between(data, at - 1, _SPACE + 1, _TILDE)
        while unsure:
            lane, unsure = trailing_zeros(unsure), unsure & unsure - 1
            spaces ^= int(scripts[np.uint64(_code_before(data, at + lane))] == SPACE) << lane
        found = append_places(cuts, found, at, spaces)
    for word in range(count, found - 1):
        stops[np.uint64(word)] = cuts[np.uint64(word + 1)]
    stops[found - 1] = end
    return found


@compiled_without_refcounts
def _code_before(data: Bytes, at: int) -> int:
    at -= 1
    while data[np.uint64(at)] & 0xC0 == 0x80:
        at -= 1
    return code_at(data, at)[0]


def with_spaces(texts: Texts, continues: Bools) -> Texts:
    """Moves the space between two texts to the start of the one that `continues` the other.

    Chinese and Japanese get none between sentences, unless the first had one.
    """
    return Texts(*_with_spaces(texts.data, texts.starts, texts.ends, continues, SCRIPTS))


@compiled
def _with_spaces(
    data: Bytes, starts: Ints, ends: Ints, continues: Bools, scripts: Bytes
) -> tuple[Bytes, Ints, Ints]:
    spaced = np.empty((ends - starts).sum() + len(starts), np.uint8)
    bounds, wants_space = np.zeros(len(starts) + 1, np.int64), True
    for text in range(len(starts)):
        start, end, at = starts[text], ends[text], bounds[text]
        while end > start and data[end - 1] <= _SPACE:
            end -= 1
        if end > start and continues[text] and wants_space and data[start] != _SPACE:
            spaced[at], at = _SPACE, at + 1
        for step in range(end - start):
            spaced[np.uint64(at + step)] = data[np.uint64(start + step)]
        bounds[text + 1] = at + end - start
        had_space = end < ends[text] and data[end] != _CR
        wants_space = had_space or end == start or not _ends_cjk_sentence(data, end, scripts)
    return spaced, bounds[:-1], bounds[1:]


@compiled_without_refcounts
def _ends_cjk_sentence(data: Bytes, end: int, scripts: Bytes) -> bool:
    code = _code_before(data, end)
    return bool(scripts[code] == CJK and not 0x3040 <= code < 0xFF00)
