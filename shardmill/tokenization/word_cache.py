"""Tokenizes each distinct word once. Text repeats its words, so this removes most of the work."""

import threading
from collections.abc import Callable

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.simd import LANES, between, count_ones, first_lanes, trailing_zeros
from shardmill.tokenization import word_rows
from shardmill.tokenization.batches import Texts, Tokens, replaced
from shardmill.tokenization.string_table import StringTable, with_capacity
from shardmill.tokenization.word_rows import SPARE_IDS

EncodeWords = Callable[[Texts], tuple[Tokens, Bools]]
"""Returns each word's ids, and whether it lost an accent. Neither may depend on other words."""
FindWords = Callable[[Bytes, Ints, Ints], tuple[Ints, Ints, Ints]]

SEPARATORS = " \t\r\n"
IN_CONTEXT = -1
"""Stands for the ids of a word whose whole text must be tokenized."""
_IS_SEPARATOR = np.isin(np.arange(256), list(SEPARATORS.encode()))
_CHUNK_SIZE = 1 << 16
_FIRST_ROWS = 1 << 13  # A small job is done sooner than the system would zero the whole table.
_NO_IDS, _NO_WORDS = np.zeros(SPARE_IDS, np.int32), np.zeros(0, np.bool_)


class WordCache:
    """A bounded map from words to ids, with a power-of-two number of `rows`.

    Long words and long lists of ids are kept beside the rows. If they come to more than
    `max_bytes`, the cache starts again.
    """

    def __init__(
        self,
        encode_words: EncodeWords,
        rows: int = 1 << 19,
        max_bytes: int = 12_000_000,
        find: FindWords | None = None,
    ) -> None:
        self._encode_words, self._find = encode_words, find or find_words
        self._rows, self._max_bytes = rows, max_bytes
        self._lock = threading.Lock()  # Some runners share one process among many threads.
        self.free_memory()

    def encode(self, texts: Texts) -> Tokens:
        starts, ends, first_words = self._find(texts.data, texts.starts, texts.ends)
        words = Texts(texts.data, starts, ends)
        ids, bounds, stripped = list[Ids](), np.zeros(len(first_words), np.int64), 0
        for first in range(0, len(words) or 1, _CHUNK_SIZE):
            chunk = words.select(slice(first, first + _CHUNK_SIZE))
            # The last of these texts starts after the chunk, or is the end of all texts.
            low, high = np.searchsorted(first_words, [first + 1, first + len(chunk)]).tolist()
            own = np.minimum(first_words[low : high + 1] - first, len(chunk))
            tokens = self._encode_chunk(chunk, own)
            bounds[low : high + 1] = tokens.bounds + sum(map(len, ids))
            ids.append(tokens.ids)
            stripped += tokens.stripped_words
        bounds[high + 1 :] = bounds[high]
        return Tokens(
            ids[0] if len(ids) == 1 else np.concatenate(ids), bounds, len(words), stripped
        )

    def free_memory(self) -> None:
        """Forgets all words, and goes back to a small table."""
        with self._lock:
            self._table = word_rows.empty_table(min(self._rows, _FIRST_ROWS))
            self._long_words, self._asked = StringTable(), 0
            self._overflow: Ids = np.empty(0, np.int32)
            self._overflow_used = 0

    def _encode_chunk(self, words: Texts, first_words: Ints) -> Tokens:
        """The bounds say how many ids precede each of the `first_words`."""
        with self._lock:
            try:
                if self._asked <= _FIRST_ROWS < min(self._rows, self._asked + len(words)):
                    self._table = word_rows.empty_table(self._rows)
                self._asked += len(words)
                if self._long_words.key_bytes + 4 * self._overflow_used > self._max_bytes:
                    self._clear()
                long = word_rows.needing_numbers(words.starts, words.ends)
                numbers = self._long_words.add(words.select(long)) if len(long) else _NO_IDS
                known, reached, deferred, new, stripped = word_rows.look_up(
                    self._table, words.data, words.starts, words.ends, numbers
                )
                learnt = self._learn(words.select(new[:, 0]), new)
                ids, bounds, more = word_rows.merge(
                    known, reached, deferred, first_words, *learnt, self._overflow
                )
            except BaseException:
                self._clear()  # Otherwise the table would keep words that have no ids.
                raise
        return Tokens(ids, bounds, len(words), stripped + more)

    def _learn(self, words: Texts, new: Ids) -> tuple[Ids, Ints, Bools]:
        """Tokenizes and stores the new words."""
        if not len(words):
            return _NO_IDS, np.zeros(1, np.int64), _NO_WORDS
        tokens, stripped = self._encode_words(words)
        learnt = np.concatenate([tokens.ids, _NO_IDS]), tokens.bounds, stripped
        used = self._overflow_used
        self._overflow = with_capacity(self._overflow, used + len(learnt[0]) + len(words))
        values = self._table.view(np.int32)
        self._overflow_used = word_rows.store(values, new, *learnt, self._overflow, used)
        return learnt

    def _clear(self) -> None:
        self._table.fill(0)
        self._long_words.clear()
        self._overflow_used = 0


def marked_in_context(tokens: Tokens, words: Bools) -> Tokens:
    """Gives some words `IN_CONTEXT` as their only id."""
    which = np.flatnonzero(words)
    marks = Tokens(np.full(len(which), IN_CONTEXT, np.int32), np.arange(len(which) + 1))
    return replaced(tokens, which, marks)


def texts_in_context(tokens: Tokens) -> Ints:
    """Returns the numbers of the texts that have such a word."""
    return np.unique(np.searchsorted(tokens.bounds, np.flatnonzero(tokens.ids < 0), "right") - 1)


@compiled
def find_words(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """Returns where the words start and end, and the index of each text's first word."""
    room = (ends - starts).sum() // 2 + len(starts) + LANES
    word_starts, word_ends = np.empty(room, np.int64), np.empty(room, np.int64)
    first_words, opened, closed = np.zeros(len(starts) + 1, np.int64), 0, 0
    for text in range(len(starts)):
        inside = 0
        for at in range(starts[text], ends[text] + 1, LANES):
            letters = ~_separators(data, at) & first_lanes(ends[text] - at)
            shifted, inside = (letters << 1 | inside) & first_lanes(LANES), letters >> LANES - 1
            opened = append_places(word_starts, opened, at, letters & ~shifted)
            closed = append_places(word_ends, closed, at, shifted & ~letters)
        first_words[text + 1] = opened
    return word_starts[:opened], word_ends[:opened], first_words


@compiled_without_refcounts
def _separators(data: Bytes, at: int) -> int:
    if at + LANES <= len(data):
        return int(between(data, at, 9, 10) | between(data, at, 13, 13) | between(data, at, 32, 32))
    mask = 0
    for lane in range(len(data) - at):
        mask |= _IS_SEPARATOR[data[at + lane]] << lane
    return mask


@compiled_without_refcounts
def append_places(places: Ints, count: int, at: int, mask: int) -> int:
    """Appends `at` plus the number of each set bit. To branch less, it writes eight at a time."""
    stop = count + count_ones(mask)
    while True:
        for step in range(8):
            places[np.uint64(count + step)] = at + trailing_zeros(mask)
            mask &= mask - 1
        if (count := count + 8) >= stop:
            return int(stop)
