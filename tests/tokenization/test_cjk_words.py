"""Our search in ICU's dictionary, against ICU itself."""

import random

import numpy as np
import pytest

from shardmill.tokenization import cjk_words, icu
from shardmill.tokenization.replacements import code_points

WORDS = ["北京", "大学", "的", "我们", "中华人民共和国", "東京都", "人々", "〇"]
WORDS += ["です", "ありがとう", "ガラス", "コンピューター", "ー", "ヴ"]
NEIGHBOURS = [*"。，、「」・ \n\r\t1a_'.:·’々〆ゝｶﾞ가ก𠮷😀", "\u3099", "\u200d", "\ufe0f", "\uf900"]


def starts_in(text):
    return np.flatnonzero(cjk_words.word_openings(code_points(text))).tolist()


def test_icu_gets_only_the_text_around_the_runs(monkeypatch):
    assert cjk_words._dictionary() is not None, "this ICU is unknown, and builds are slower"
    word_breaks, asked = icu.word_breaks, []
    monkeypatch.setattr(icu, "word_breaks", lambda text: asked.append(text) or word_breaks(text))
    assert starts_in("北京大学的学生。" * 500)[:4] == [0, 2, 4, 5]
    assert len("".join(asked)) < 10


@pytest.mark.parametrize("seed", range(20))
def test_random_text_has_icus_words(seed):
    rng = random.Random(seed)

    def part():
        ranges = (0x3041, 0x3100), (0x30A1, 0x30FB), (0x4E00, 0xA000), (0x20, 0x3400)
        chars = [chr(rng.randrange(*one)) for one in ranges]
        choices = [rng.choice(WORDS), rng.choice(NEIGHBOURS), "。", chars[1] * 21, *chars]
        return rng.choices(choices, [30, seed, 4, 1, 4, 4, 9, 1])[0]

    text = "".join(part() for _ in range(10_000))
    assert starts_in(text) == icu.word_breaks(text).tolist()


@pytest.mark.parametrize("language", ["zh", "ja", "th"])
def test_real_text_has_icus_words(data, language):
    text = (data / "corpus" / f"{language}.txt").read_text()[:500_000]
    assert starts_in(text) == icu.word_breaks(text).tolist()
