"""Chooses the segments of pretraining examples, as offsets into an array of packed documents.

This follows BERT and ALBERT, except where they mislead the model or lose text:

- A chunk of one sentence is cut at a word. They take its B from another document, which makes
  the sentence-order label wrong and unbalances the next-sentence one.
- A sentence too long for any example continues in the next one.
- Truncation never leaves a segment starting inside a word.
"""

import numpy as np

from shardmill.features.documents import LONG_WORD_PIECES, digest_at, open_at, starts_word
from shardmill.features.layout import A_SIZE, A_START, B_SIZE, B_START, fit_pair
from shardmill.jit import Ids, Ints, compiled, compiled_without_refcounts
from shardmill.rng import below, derive, uniform

OBJECTIVES = ("sop", "nsp", "mlm", "causal")
_SOP, _NSP, _MLM, _CAUSAL = range(4)

LABEL, MASK_KEY, TRUNCATED, VISIT = range(4, 8)
"""The columns that follow `layout`'s four in a table of pairs."""

_NO_CUT = -1
_Row = tuple[int, int, int, int, int, int, int]


@compiled
def choose_pairs(
    packed: Ids,
    documents: Ints,
    visited: Ints,
    passes: Ints,
    seed_key: int,
    objective: int,
    room: int,
    short_seq_prob: float,
    fills: bool,
    truncates: bool,
) -> Ints:
    """Returns a table with the examples of pass `passes[i]` over `documents[visited[i]]`.

    `documents` says where each starts in `packed`; negatives come from any of them. An example has
    `room` for so many tokens of text. For the causal objective, it is a whole document. One
    without a second segment ends with a sentence or, if it `fills` its room, with a word. Unless
    it `truncates` a pair, it leaves what does not fit for the next one.
    """
    rows = [(0, 0, 0, 0, 0, 0, 0) for _ in range(0)]
    firsts = np.empty(len(visited) + 1, np.int64)
    for visit in range(len(visited)):
        firsts[visit] = len(rows)
        own = visited[visit]
        ends, tokens, base = open_at(packed, documents[own])
        visit_key = derive(derive(seed_key, digest_at(packed, documents[own])), passes[visit])
        if objective == _CAUSAL:
            rows.append((base, len(tokens), 0, 0, 0, 0, 0))
            continue
        target = room
        if uniform(visit_key, -1) < short_seq_prob:
            target = 2 + below(visit_key, -2, room - 1)
        start = 0
        while start < len(tokens):
            key = derive(visit_key, start)
            end = _chunk_end(ends, tokens, start, target, room)
            if objective == _MLM:
                if end - start > room and fills:
                    end = _last_word_end(tokens, start, room)
                elif end - start > room:
                    end = ends[_sentences_before(ends, end) - 1]
                rows.append((base + start, end - start, 0, 0, 0, derive(key, 0), 0))
                start = end
                continue
            if end - start > room and not truncates:
                end = ends[_sentences_before(ends, end) - 1]
            cut = _cut(ends, tokens, start, end, derive(key, 1))
            while cut == _NO_CUT and end < len(tokens):
                end = _chunk_end(ends, tokens, end, 1, room)
                cut = _cut(ends, tokens, start, end, derive(key, 1))
            if not truncates and (cut == _NO_CUT or end - start > room):
                if cut == _NO_CUT and objective == _NSP and below(key, 2, 2) and end - start < room:
                    cut = end  # Its partner will be a negative.
                else:
                    start, cut, end = _around_one_word(tokens, start, end, room)
            if cut == _NO_CUT:  # One last word, with nothing to pair it with.
                a, a_size, b, b_size, label, mask_key, lost = rows[-1]
                rows[-1] = (a, a_size, b, b_size, label, mask_key, lost + end - start)
                break
            a, a_size, b, b_size = base + start, cut - start, base + cut, end - cut
            label = below(key, 2, 2)
            if label and objective == _SOP:
                a, a_size, b, b_size = b, b_size, a, a_size
            elif label:
                other = documents[_other_document(packed, documents, own, derive(key, 3))]
                # B starts mid-sentence if the true B would, so that its start does not reveal the
                # label.
                inside = ends[_sentences_before(ends, cut)] != cut
                wanted = max(1, target - a_size)
                b, b_size = _negative(packed, other, inside, wanted, room, key)
                b_size = b_size if truncates else min(b_size, room - a_size)
                end = cut  # The unused true B starts the next example.
            rows.append(_truncated(packed, a, a_size, b, b_size, label, room, key))
            start = end
    firsts[-1] = len(rows)
    table = np.empty((len(rows), VISIT + 1), np.int64)
    for visit in range(len(visited)):
        table[firsts[visit] : firsts[visit + 1], VISIT] = visit
    for number, row in enumerate(rows):
        for column in range(VISIT):
            table[number, column] = row[column]
    return table


def put_in_order(pairs: Ints) -> None:
    """Undoes the swaps of `sop` in place, for a trainer that draws its own.

    The swaps were still needed, because truncation favours the first segment and would otherwise
    reveal the order.
    """
    swapped = pairs[:, LABEL] == 1
    pairs[swapped, :LABEL] = pairs[swapped][:, [B_START, B_SIZE, A_START, A_SIZE]]
    pairs[:, LABEL] = 0


@compiled_without_refcounts
def _sentences_before(ends: Ids, place: int) -> int:
    """Returns how many sentences end before `place`."""
    low, high = 0, len(ends)
    while low < high:
        middle = (low + high) // 2
        if ends[middle] < place:
            low = middle + 1
        else:
            high = middle
    return low


@compiled_without_refcounts
def _chunk_end(ends: Ids, tokens: Ids, start: int, target: int, room: int) -> int:
    """Returns where the sentences from `start` reach `target` tokens, or the document ends.

    A sentence longer than `room` is cut, at a word if possible.
    """
    last = min(_sentences_before(ends, start + target), len(ends) - 1)
    if ends[last] - max(start, ends[last - 1] if last else 0) <= room:
        return int(ends[last])
    return _last_word_end(tokens, start, room)


@compiled_without_refcounts
def _last_word_end(tokens: Ids, start: int, room: int) -> int:
    """Returns where the words that fit in `room` end. More tokens than that must follow `start`."""
    for end in range(start + room, start, -1):
        if starts_word(tokens[end]):
            return end
    return start + room


@compiled_without_refcounts
def _around_one_word(tokens: Ids, start: int, end: int, room: int) -> tuple[int, int, int]:
    """Returns the start, cut and end of a pair for a word that has no partner of a fitting size.

    It takes some of the next sentence or, at a document's end, repeats the word before it.
    """
    if end - start > room:
        end, cut = max(start + 2, _last_word_end(tokens, start, room)), start + 1
        while cut < end - 1 and not starts_word(tokens[cut]):
            cut += 1
        return start, cut, end
    first = start - 1
    while first > max(0, end - room) and not starts_word(tokens[first]):
        first -= 1
    return (first, start, end) if end - first <= room else (start, start + 1, end)


@compiled_without_refcounts
def _cut(ends: Ids, tokens: Ids, start: int, end: int, key: int) -> int:
    """Draws a cut strictly inside a chunk: between sentences, or else words, or else pieces."""
    first, stop = _sentences_before(ends, start + 1), _sentences_before(ends, end)
    if stop > first:
        return int(ends[first + below(key, 0, stop - first)])
    words = 0
    for place in range(start + 1, end):
        words += starts_word(tokens[place])
    if words == 0:
        return (
            start + 1 + below(key, 0, end - start - 1)
            if end - start >= LONG_WORD_PIECES
            else _NO_CUT
        )
    place, skipped = start, below(key, 0, words)
    while skipped >= 0:
        place += 1
        skipped -= starts_word(tokens[place])
    return place


@compiled_without_refcounts
def _other_document(packed: Ids, documents: Ints, own: int, key: int) -> int:
    """Draws a document other than `own` and, if possible, not a duplicate of it."""
    other = own
    for attempt in range(16):
        other = (own + 1 + below(key, attempt, len(documents) - 1)) % len(documents)
        if digest_at(packed, documents[other]) != digest_at(packed, documents[own]):
            break
    return other


@compiled
def _negative(
    packed: Ids, document: int, inside: bool, wanted: int, room: int, key: int
) -> tuple[int, int]:
    """Returns the offset and size of a B that starts at, or `inside`, a random sentence."""
    ends, tokens, base = open_at(packed, document)
    sentence = below(key, 4, len(ends))
    start = int(ends[sentence - 1]) if sentence else 0
    if inside:
        start = max(start, _cut(ends, tokens, start, ends[sentence], derive(key, 5)))
    return base + start, _chunk_end(ends, tokens, start, wanted, room) - start


@compiled_without_refcounts
def _truncated(
    packed: Ids,
    a: int,
    a_size: int,
    b: int,
    b_size: int,
    label: int,
    room: int,
    key: int,
) -> _Row:
    a_kept, b_kept = fit_pair(a_size, b_size, room)
    a = _trimmed_start(packed, a, a_size - a_kept, derive(key, 6))
    b = _trimmed_start(packed, b, b_size - b_kept, derive(key, 7))
    return a, a_kept, b, b_kept, label, derive(key, 0), a_size + b_size - a_kept - b_kept


@compiled_without_refcounts
def _trimmed_start(packed: Ids, start: int, excess: int, key: int) -> int:
    """Returns a segment's start after `excess` tokens are removed, each from a random end."""
    place = start
    for token in range(excess):
        place += derive(key, token) & 1
    while place > start and not starts_word(packed[place]):
        place -= 1
    return place
