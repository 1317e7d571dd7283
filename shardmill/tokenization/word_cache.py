"""Tokenizes each distinct word once. Text repeats its words, so this removes most of the work."""

import threading
from collections.abc import Callable

import numpy as np

from shardmill.compiling import Bytes, Flags, Ids, Ints, compiled
from shardmill.tokenization.batches import Texts, Tokens
from shardmill.tokenization.string_table import StringTable, with_room

EncodeWords = Callable[[list[str]], tuple[Tokens, Flags]]
"""Returns each word's ids, and whether it lost a mark. Neither may depend on the other words."""

SEPARATORS = " \t\r\n"
_MOST_USES = 1 << 30
_COPIED = 4  # Copying so many ids of every word, wanted or not, spares most a branch.
_IS_SEPARATOR = np.isin(np.arange(256), list(SEPARATORS.encode()))


class WordCache:
    """A bounded map from words to ids. Once past either limit, it keeps only its busiest words."""

    def __init__(
        self, encode_words: EncodeWords, max_words: int = 440_000, max_bytes: int = 7_000_000
    ) -> None:
        self._encode_words = encode_words
        self._max_words, self._max_bytes = max_words, max_bytes
        self._lock = threading.Lock()  # Some runners share one process among many threads.
        self._table = StringTable()
        self._ids: Ids = np.empty(0, np.int32)
        self._bounds: Ints = np.zeros(1, np.int64)
        self._stripped: Flags = np.empty(0, np.bool_)
        self._uses: Ids = np.empty(0, np.int32)

    def __len__(self) -> int:
        return self._table.size

    def encode(self, texts: Texts) -> Tokens:
        starts, ends, first_words = find_words(texts.data, texts.starts, texts.ends)
        with self._lock:
            if len(self) > self._max_words or self._table.key_bytes > self._max_bytes:
                self._thin_out()
            known = len(self)
            try:
                words = self._table.add(Texts(texts.data, starts, ends))
                if len(self) > known:
                    new = self._table.lines_from(known).split("\n")[:-1]
                    self._store(known, *self._encode_words(new))
            except BaseException:
                self._table.clear()  # It would hold words that have no ids.
                raise
            ids, bounds = _spell_out(words, first_words, self._ids, self._bounds, self._uses)
            stripped = int(np.count_nonzero(self._stripped.take(words)))
        return Tokens(ids, bounds, len(words), stripped)

    def _thin_out(self) -> None:
        """Keeps the words used most since the last time, within half of each limit."""
        table, uses = self._table, self._uses[: len(self)]
        busy = np.argsort(-uses, kind="stable")[: min(self._max_words // 2, np.sum(uses > 1))]
        starts, ends = table.bounds[busy], table.bounds[busy + 1] - 1
        fitting = np.cumsum(ends - starts + 1) <= self._max_bytes // 2
        kept = busy[fitting].astype(np.int32)
        ids, bounds = _spell_out(kept, np.arange(len(kept) + 1), self._ids, self._bounds, uses)
        words = Texts(table.keys[: table.key_bytes].copy(), starts[fitting], ends[fitting])
        table.clear()
        table.add(words)
        self._store(0, Tokens(ids, bounds), self._stripped[kept])

    def _store(self, known: int, tokens: Tokens, stripped: Flags) -> None:
        """Notes the ids of the table's words from number `known` on."""
        size, used = len(self), int(self._bounds[known])
        self._ids = with_room(self._ids, used + len(tokens.ids) + _COPIED)
        self._ids[used : used + len(tokens.ids)] = tokens.ids
        self._bounds = with_room(self._bounds, size + 1)
        self._bounds[known : size + 1] = used + tokens.bounds
        self._stripped = with_room(self._stripped, size)
        self._stripped[known:size] = stripped
        self._uses = with_room(self._uses, size)
        self._uses[known:size] = 0


@compiled
def find_words(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """Returns where the words start and end, and the number of each text's first word."""
    most = 1
    for text in range(len(starts)):
        most += (ends[text] - starts[text] + 1) // 2
    word_starts, word_ends = np.empty(most, np.int64), np.empty(most, np.int64)
    first_words = np.zeros(len(starts) + 1, np.int64)
    count = 0
    for text in range(len(starts)):
        # Word lengths defeat branch prediction, so write at every byte and advance at a word's end.
        start, inside = starts[text], False
        for at in range(starts[text], ends[text]):
            separator = _IS_SEPARATOR[data[np.uint64(at)]]
            word_starts[np.uint64(count)], word_ends[np.uint64(count)] = start, at
            count += inside & separator
            start = at + 1 if separator else start
            inside = not separator
        word_starts[count], word_ends[count] = start, ends[text]
        count += inside
        first_words[text + 1] = count
    return word_starts[:count], word_ends[:count], first_words


@compiled
def _spell_out(
    words: Ids, first_words: Ints, ids: Ids, bounds: Ints, uses: Ids
) -> tuple[Ids, Ints]:
    """Replaces word numbers with the words' ids, and counts each use."""
    starts, sizes = np.empty(len(words), np.int32), np.empty(len(words), np.int32)
    for at, word in enumerate(words):
        starts[at] = bounds[np.uint64(word)]
        sizes[at] = bounds[np.uint64(word + 1)] - starts[at]
    for word in words:
        uses[np.uint64(word)] += uses[np.uint64(word)] < _MOST_USES
    total = sizes.sum()
    spelled = np.empty(total + _COPIED, np.int32)
    text_bounds = np.zeros(len(first_words), np.int64)
    size = 0
    for text in range(len(first_words) - 1):
        for at in range(first_words[text], first_words[text + 1]):
            start, count = starts[np.uint64(at)], sizes[np.uint64(at)]
            for step in range(_COPIED):
                spelled[np.uint64(size + step)] = ids[np.uint64(start + step)]
            for step in range(_COPIED, count):
                spelled[np.uint64(size + step)] = ids[np.uint64(start + step)]
            size += count
        text_bounds[text + 1] = size
    return spelled[:total], text_bounds
