"""Segments are true to the text, and labels to the segments."""

import collections
import itertools

import numpy as np
import pytest

from shardmill.features.layout import fit_pair
from tests.support import CLS, SEP, manifest_of, records_of, segments_of, unmasked


@pytest.fixture
def placed(pretrain, corpus):
    """Returns the records, and for each example where its A and B come from."""

    def placed(**settings):
        records = records_of(pretrain(corpus.path, tokenizer=corpus.vocab, **settings))
        places = [
            (corpus.place(a), corpus.place(b) if b else None) for a, b in segments_of(records)
        ]
        return records, places

    return placed


def test_fit_pair_equals_removing_one_token_at_a_time():
    for a, b, room in itertools.product(range(12), range(12), range(2, 14)):
        sizes = [a, b]
        while sum(sizes) > room:
            sizes[sizes[0] <= sizes[1]] -= 1
        assert fit_pair(a, b, room) == tuple(sizes)


@pytest.mark.parametrize("objective", ["sop", "nsp", "mlm"])
@pytest.mark.parametrize("length", [7, 16, 128])
def test_layout_and_contiguous_text(placed, corpus, objective, length):
    records, places = placed(objective=objective, max_seq_length=length)
    for ids, mask, segment, (a, b) in zip(
        unmasked(records), records["input_mask"], records["segment_ids"], places, strict=True
    ):
        first, second = a[2] - a[1] + 2, b[2] - b[1] + 1 if b else 0
        padding = length - first - second
        assert mask.tolist() == [1] * (first + second) + [0] * padding
        assert segment.tolist() == [0] * first + [1] * second + [0] * padding
        assert (ids[0], ids[first - 1], ids[first + second - 1]) == (CLS, SEP, SEP)
        assert not ids[first + second :].any()
        assert (b is None) == (objective == "mlm")
    assert {a[0] for a, _ in places} == set(range(len(corpus.documents)))


def test_sentence_order_labels_tell_the_truth(placed):
    records, places = placed(objective="sop", dupe_factor=10)
    labels = records["next_sentence_labels"][:, 0]
    for (a, b), label, full in zip(places, labels, records["input_mask"][:, -1], strict=True):
        assert a[0] == b[0]
        earlier, later = (b, a) if label else (a, b)
        assert earlier[2] <= later[1] if full else earlier[2] == later[1]
    assert labels.mean() == pytest.approx(0.5, abs=0.02)


def test_next_sentence_labels_tell_the_truth(placed, corpus):
    records, places = placed(objective="nsp", dupe_factor=10)
    labels, inside = records["next_sentence_labels"][:, 0], {0: [], 1: []}
    for (a, b), label, full in zip(places, labels, records["input_mask"][:, -1], strict=True):
        assert (a[0] != b[0]) == label
        if not label:
            assert a[2] <= b[1] if full else a[2] == b[1]
        if a[2] not in corpus.sentence_starts[a[0]] and not full:
            inside[label].append(b[1] not in corpus.sentence_starts[b[0]])
    assert labels.mean() == pytest.approx(0.5, abs=0.02)
    assert all(inside[0]) and all(inside[1]) and len(inside[1]) > 100
    assert len({b[0] for (_, b), label in zip(places, labels, strict=True) if label}) == 300


@pytest.mark.parametrize("objective", ["sop", "mlm"])
def test_every_token_is_written_once_a_pass_or_counted_as_truncated(pretrain, corpus, objective):
    folder = pretrain(corpus.path, tokenizer=corpus.vocab, objective=objective, dupe_factor=3)
    seen = collections.Counter()
    for segment in filter(None, itertools.chain(*segments_of(records_of(folder)))):
        document, start, end = corpus.place(segment)
        seen.update((document, place) for place in range(start, end))
    stats = manifest_of(folder)["splits"]["train"]["stats"]
    assert max(seen.values()) == 3
    assert stats["input_tokens"] == sum(map(len, corpus.documents))
    assert seen.total() + stats["truncated_tokens"] == 3 * stats["input_tokens"]
    assert (stats["truncated_tokens"] == 0) == (objective == "mlm")


def test_text_displaced_by_a_negative_is_used_next(placed, corpus):
    records, places = placed(objective="nsp", max_seq_length=2000, short_seq_prob=0)
    seen = collections.Counter()
    for (a, b), (label,) in zip(places, records["next_sentence_labels"], strict=True):
        seen[a[0]] += a[2] - a[1] + (0 if label else b[2] - b[1])
    assert all(0 <= len(ids) - seen[number] <= 3 for number, ids in enumerate(corpus.documents))


def test_truncation_takes_from_both_ends(placed, corpus):
    _, places = placed(objective="sop", short_seq_prob=0)
    starts = corpus.sentence_starts
    fronts = sum(a[1] not in starts[a[0]] for a, _ in places)
    backs = sum(a[2] not in {*starts[a[0]], len(corpus.documents[a[0]])} for a, _ in places)
    assert min(fronts, backs) > len(places) / 5


def test_short_sequences_follow_their_probability(pretrain):
    text = "\n\n".join(f"{number}\n" + "a\n" * 600 for number in range(400))
    for chance in (0, 0.3, 1):
        folder = pretrain(text, objective="mlm", max_seq_length=202, short_seq_prob=chance)
        firsts = [a for a, _ in segments_of(records_of(folder)) if a[0] != a[-1]]
        lengths = np.array([len(a) for a in firsts])
        assert np.mean(lengths < 200) == pytest.approx(chance, abs=0.07)
    assert lengths.mean() == pytest.approx(101, abs=10)


def test_one_sentence_documents_are_cut_at_a_word_and_one_is_only_ever_swapped(pretrain, corpus):
    singles = [text for text in corpus.texts if "\n" not in text][:2]
    records = records_of(
        pretrain("\n\n".join(singles), tokenizer=corpus.vocab, dupe_factor=50, short_seq_prob=0)
    )
    labels = records["next_sentence_labels"][:, 0]
    assert (len(labels), set(labels)) == (100, {0, 1})
    for (a, b), label in zip(segments_of(records), labels, strict=True):
        corpus.place(a), corpus.place(b)
        assert (b + a if label else a + b) in corpus.documents


def test_a_sentence_longer_than_an_example_carries_on(pretrain, corpus):
    longest = max(range(300), key=lambda number: len(corpus.documents[number]))
    line = corpus.texts[longest].replace("\n", " ")
    records = records_of(pretrain(line, tokenizer=corpus.vocab, short_seq_prob=0))
    spans = sorted(corpus.place(s)[1:] for pair in segments_of(records) for s in pair)
    assert [end for _, end in spans[:-1]] == [start for start, _ in spans[1:]]
    assert spans[0][0] == 0
    assert spans[-1][1] >= len(corpus.documents[longest]) - 3
