import random

import numpy as np
import pytest

from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths
from shardmill.tokenization.word_cache import WordCache
from tests.support import lists_of


def spelt_by_character(texts):
    words = texts.strings()
    ids = np.array([ord(char) for word in words for char in word], np.int32)
    return Tokens(ids, offsets_from_lengths(list(map(len, words)))), np.array(
        ["é" in w for w in words]
    )


def test_the_word_cache_stays_bounded_and_right():
    asked = []

    def spell(texts):
        asked.extend(texts.strings())
        return spelt_by_character(texts)

    cache, rng, total = WordCache(spell, rows=4096), random.Random(3), 0
    for _ in range(40):
        words = [str(int(rng.paretovariate(0.15)) % 10**9) for _ in range(1000)]
        texts = [" ".join(words[start : start + 10]) for start in range(0, 1000, 10)]
        expected = [[ord(char) for char in text.replace(" ", "")] for text in texts]
        assert lists_of(cache.encode(Texts.of(texts))) == expected
        total += len(words)
    assert 4000 < len(set(asked)) < len(asked) < total * 0.6


@pytest.mark.parametrize("limits", [{}, {"rows": 2}, {"rows": 256}, {"max_bytes": 900}])
def test_the_word_cache_tells_apart_words_that_differ_in_one_byte_or_in_size(limits):
    cache, rng = WordCache(spelt_by_character, **limits), random.Random(4)
    known = ["a" * size + end for size in range(66) for end in ("a", "b", "\0", "é", "\0a")]
    for count in (300, 0, 300, 1, 70_000, 300, 300):
        words = [rng.choice(known) + rng.choice(["", "", str(n % 999)]) for n in range(count)]
        texts = ["\t".join(words[start : start + 7]) for start in range(0, count, 7)]
        tokens = cache.encode(Texts.of(texts))
        assert lists_of(tokens) == [list(map(ord, text.replace("\t", ""))) for text in texts]
        assert (tokens.words, tokens.stripped_words) == (count, sum("é" in w for w in words))


def test_the_word_cache_forgets_words_whose_tokenizing_failed():
    steps = iter([lambda texts: 1 / 0, spelt_by_character])
    cache = WordCache(lambda texts: next(steps)(texts))
    with pytest.raises(ZeroDivisionError):
        cache.encode(Texts.of(["ab c"]))
    assert lists_of(cache.encode(Texts.of(["c ab"]))) == [[99, 97, 98]]


def counting(asked, **limits):
    return WordCache(lambda new: asked.extend(new.strings()) or spelt_by_character(new), **limits)


def test_words_that_occur_once_never_push_out_one_that_recurs():
    cache = counting(asked := [], rows=64)
    for batch in range(30):
        rare = [f"{batch}-{number}" for number in range(500)]
        cache.encode(Texts.of(["short a_word_of_many_letters"] * 5 + rare))
    assert asked.count("short") == asked.count("a_word_of_many_letters") == 1


@pytest.mark.parametrize(("max_bytes", "times"), [(10**6, 1), (1000, 3)])
def test_the_word_cache_starts_again_when_long_words_fill_it(max_bytes, times):
    cache = counting(asked := [], max_bytes=max_bytes)
    for batch in range(3):
        cache.encode(Texts.of(["short", *(f"{batch}{number:040}" for number in range(50))]))
    assert asked.count("short") == times
