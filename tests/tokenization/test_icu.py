import random

import pytest

from shardmill.tokenization import icu


@pytest.mark.parametrize("directly", [True, False])
def test_breaks_are_where_icu4pys_words_start(directly, monkeypatch):
    assert icu._c_functions(), "this icu4py hides ICU's functions, and builds are slower"
    if not directly:
        monkeypatch.setattr(icu, "_c_functions", lambda: None)
    parts = [
        "北京",
        "大学",
        "的",
        "𠮷野家",
        "😀",
        "ภาษาไทย",
        "です",
        " ",
        "\n",
        "\0",
        "don't",
        "。",
    ]
    rng = random.Random(0)
    for size in range(60):
        text = "".join(rng.choices(parts, k=size))
        starts = icu.word_breaks(text).tolist()
        words = [text[a:b] for a, b in zip(starts, [*starts[1:], None], strict=False)]
        assert words == list(icu.words_of(text))
