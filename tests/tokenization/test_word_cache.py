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

    cache, rng, total = WordCache(spell, max_words=3000), random.Random(3), 0
    for _ in range(40):
        words = [str(int(rng.paretovariate(0.15)) % 10**9) for _ in range(1000)]
        texts = [" ".join(words[start : start + 10]) for start in range(0, 1000, 10)]
        expected = [[ord(char) for char in text.replace(" ", "")] for text in texts]
        assert lists_of(cache.encode(Texts.of(texts))) == expected
        assert len(cache) <= 4000
        total += len(words)
    assert 4000 < len(set(asked)) < len(asked) < total * 0.6


@pytest.mark.parametrize("limits", [{}, {"max_words": 200}, {"max_bytes": 900}])
def test_the_word_cache_tells_apart_words_that_differ_in_one_byte_or_in_size(limits):
    cache, rng = WordCache(spelt_by_character, **limits), random.Random(4)
    known = ["a" * size + end for size in range(34) for end in ("a", "b", "\0", "é", "\0a")]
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


@pytest.mark.parametrize("limits", [{"max_words": 2000}, {"max_bytes": 40_000}])
def test_the_busiest_words_outlast_the_rest(limits):
    asked = []
    cache = WordCache(
        lambda words: asked.extend(words.strings()) or spelt_by_character(words), **limits
    )
    for batch in range(30):
        rare = [f"{batch:010}{number:010}" for number in range(500)]
        cache.encode(Texts.of(["short a_word_of_many_letters"] * 5 + rare * 2))
        assert len(cache) <= 2600
    assert asked.count("short") == asked.count("a_word_of_many_letters") == 1


def test_equally_busy_survivors_are_spread_over_the_table():
    cache = WordCache(spelt_by_character, max_words=4000)
    for words in (map(str, range(4000)), map(str, range(4001)), ["more"]):
        cache.encode(Texts.of(words))
    halves = np.count_nonzero(cache._rows["high"].reshape(2, -1), axis=1)
    assert halves.sum() == 2001 and halves.min() > 900
