"""Tokenizes each distinct word once. Text repeats its words, so this removes most of the work."""

import threading
from collections.abc import Callable

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization import word_rows
from shardmill.tokenization.batches import Texts, Tokens
from shardmill.tokenization.string_table import StringTable, with_capacity
from shardmill.unaligned import load_up_to

EncodeWords = Callable[[Texts], tuple[Tokens, Bools]]
"""Returns each word's ids, and whether it lost an accent. Neither may depend on other words."""
FindWords = Callable[[Bytes, Ints, Ints], tuple[Ints, Ints, Ints]]

SEPARATORS = " \t\r\n"
_IS_SEPARATOR = np.isin(np.arange(256), list(SEPARATORS.encode()))
_CHUNK_SIZE = 1 << 16
# A short word's key is its bytes followed by its length. A long word's key is its number in
# `_long_words`, and `_LONG`.
_SHORT_BYTES, _LONG = 15, -1


class WordCache:
    """A bounded map from words to ids. Past either limit, it keeps only the most used words."""

    def __init__(
        self,
        encode_words: EncodeWords,
        max_words: int = 560_000,
        max_bytes: int = 7_000_000,
        find: FindWords | None = None,
    ) -> None:
        self._encode_words, self._find = encode_words, find or find_words
        self._max_words, self._max_bytes = max_words, max_bytes
        self._lock = threading.Lock()  # Some runners share one process among many threads.
        self._rows = word_rows.empty_table((max_words + _CHUNK_SIZE) * 3 // 2)
        self._long_words = StringTable()
        self._overflow: Ids = np.empty(0, np.int32)
        self._size = self._overflow_used = 0

    def __len__(self) -> int:
        return self._size

    def encode(self, texts: Texts) -> Tokens:
        starts, ends, first_words = self._find(texts.data, texts.starts, texts.ends)
        words = Texts(texts.data, starts, ends)
        ids, bounds, stripped = [np.empty(0, np.int32)], np.zeros(len(words) + 1, np.int64), 0
        for first in range(0, len(words), _CHUNK_SIZE):
            with self._lock:
                places = self._rows_of(words.select(slice(first, first + _CHUNK_SIZE)))
                chunk_ids, chunk_bounds, lost_accents = word_rows.read_ids(
                    self._rows, places, self._overflow
                )
            np.add(chunk_bounds, bounds[first], out=bounds[first : first + len(chunk_bounds)])
            ids.append(chunk_ids)
            stripped += int(np.count_nonzero(lost_accents))
        return Tokens(np.concatenate(ids), bounds[first_words], len(words), stripped)

    def _rows_of(self, words: Texts) -> Ids:
        """Returns each word's row in the table, after tokenizing the words that are new."""
        try:
            if len(self) > self._max_words or self._long_words.key_bytes > self._max_bytes:
                self._evict()
            lows, highs = _keys(words.data, words.starts, words.ends)
            long = np.flatnonzero(highs == _LONG)
            lows[long] = self._long_words.add(words.select(long))
            places, new = word_rows.find_or_insert(self._rows, lows, highs)
            if len(new):
                self._store(places[new], *self._encode_words(words.select(new)))
        except BaseException:
            self._clear()  # Otherwise the table would keep words that have no ids.
            raise
        return places

    def _evict(self) -> None:
        """Keeps only the words used most since the last eviction, up to half of each limit."""
        # Shuffle first: breaking ties by row would crowd the kept words into one end of the table.
        used = np.random.default_rng(0).permutation(np.flatnonzero(self._rows["uses"]))
        most_used = used[
            np.argsort(~self._rows["uses"][used], kind="stable")[: self._max_words // 2]
        ]
        lows, highs = self._rows["low"][most_used], self._rows["high"][most_used]
        long = np.flatnonzero(highs == _LONG)
        words = self._long_words.copy_texts().select(lows[long])
        fitting = np.cumsum(words.ends - words.starts) <= self._max_bytes // 2
        kept = np.delete(np.arange(len(most_used)), long[~fitting])
        places = most_used[kept].astype(np.int32)
        ids, bounds, stripped = word_rows.read_ids(self._rows, places, self._overflow)
        self._clear()
        lows[long[fitting]] = self._long_words.add(words.select(fitting))
        places, _ = word_rows.find_or_insert(self._rows, lows[kept], highs[kept])
        self._store(places, Tokens(ids, bounds), stripped)

    def _store(self, places: Ids, tokens: Tokens, stripped: Bools) -> None:
        self._overflow = with_capacity(self._overflow, self._overflow_used + len(tokens.ids))
        self._overflow_used = word_rows.store_ids(
            self._rows,
            places,
            tokens.ids,
            tokens.bounds,
            stripped,
            self._overflow,
            self._overflow_used,
        )
        self._size += len(places)

    def _clear(self) -> None:
        self._rows.view(np.uint8).fill(0)
        self._long_words.clear()
        self._size = self._overflow_used = 0


@compiled
def find_words(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """Returns where the words start and end, and the index of each text's first word."""
    edges = np.empty((ends - starts).sum() + len(starts) + 1, np.int64)
    first_words = np.zeros(len(starts) + 1, np.int64)
    count = 0
    for text in range(len(starts)):
        count = _find_edges(data, starts[text], ends[text], edges, count)
        first_words[text + 1] = count // 2
    word_starts, word_ends = np.empty(count // 2, np.int64), np.empty(count // 2, np.int64)
    for word in range(count // 2):
        word_starts[word], word_ends[word] = edges[2 * word], edges[2 * word + 1]
    return word_starts, word_ends, first_words


@compiled_without_refcounts
def _find_edges(data: Bytes, start: int, end: int, edges: Ints, count: int) -> int:
    """Appends the words' start and end offsets to `edges`, and returns the new count.

    To avoid mispredicted branches, it writes at every byte and advances only at a word's edge.
    """
    outside = True
    for at in range(start, end):
        separator = _IS_SEPARATOR[data[np.uint64(at)]]
        edges[np.uint64(count)] = at
        count += separator != outside
        outside = separator
    edges[count] = end
    return count + (not outside)


@compiled
def _keys(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    lows, highs = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
    _read_keys(data, starts, ends, lows, highs)
    return lows, highs


@compiled_without_refcounts
def _read_keys(data: Bytes, starts: Ints, ends: Ints, lows: Ints, highs: Ints) -> None:
    for word in range(len(starts)):
        start, end = starts[word], ends[word]
        high = load_up_to(data, start + 8, end) | ((end - start) << 56)
        lows[word] = load_up_to(data, start, end)
        highs[word] = high if end - start <= _SHORT_BYTES else _LONG
