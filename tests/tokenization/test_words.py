"""Word starts in scripts without spaces, against ICU and each token's offsets."""

import itertools

import numpy as np
import pytest
from icu4py.breakers import WordBreaker

import shardmill
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.characters import SCRIPTS, SPACE
from shardmill.tokenization.words import find_word_starts
from tests.support import records_of, unmasked, write_vocab


def units_of(tokenizer, text):
    texts = Texts.of([text])
    starts = find_word_starts(tokenizer, texts, tokenizer.encode_batch(texts))
    offsets = [start for start, _ in itertools.compress(tokenizer.encode(text).offsets, starts)]
    return [text[a:b].strip() for a, b in itertools.pairwise([*offsets, len(text)])]


@pytest.fixture(scope="module")
def with_bytes(manual, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bytes")
    config = shardmill.VocabConfig(
        input_file=manual, output_dir=folder, vocab_size=800, byte_fallback=True, sample_mb=0.1
    )
    return shardmill.train_vocab(config)


@pytest.mark.parametrize(
    "words",
    [
        ["我们", "喜欢", "北京", "的", "天气", "。"],
        ["学生", "が", "ガラス", "を", "使う"],
        ["วัน", "อังคาร", "ที่", "ประชุม", "ทำงาน"],
    ],
)
def test_words_are_found_whether_spelled_in_letters_or_bytes(words, with_bytes, tmp_path):
    text = "".join(words)
    stripped = shardmill.load_tokenizer(write_vocab(tmp_path / "a.txt", ["a"])).normalized(text)
    for chars in (sorted(set(text)), sorted(set(stripped) - {" "})):
        vocab = write_vocab(tmp_path / "vocab.txt", [*chars, *(f"##{c}" for c in chars)])
        assert units_of(shardmill.load_tokenizer(vocab), text) == words
    assert units_of(with_bytes, f"well-known {text}") == ["well-known", *words]


def test_unknown_tokens_do_not_shift_the_words_after_them(tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", [*"我们北京的天气"])
    words = ["我们", "unknown", "北京", "喜欢", "…", "的", "天气"]
    assert units_of(shardmill.load_tokenizer(vocab), "".join(words)) == words


def test_pieces_that_straddle_words_never_chain_into_a_clause(tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", ["ว", "##ันว", "##ัน"])
    units = units_of(shardmill.load_tokenizer(vocab), "วัน" * 30)
    assert max(map(len, units)) <= 5 * len("วัน")


@pytest.mark.parametrize("language", ["zh", "ja", "th"])
def test_real_text_under_multilingual_bert(data, hub, language):
    tokenizer = shardmill.load_tokenizer(
        hub("google-bert/bert-base-multilingual-cased", "vocab.txt")
    )
    lines = (data / "corpus" / f"{language}.txt").read_text().split("\n")[:200]
    tokens = tokenizer.encode_batch(texts := Texts.of(lines))
    starts = find_word_starts(tokenizer, texts, tokens)
    checked = 0
    for line, first in zip(lines, tokens.bounds, strict=False):
        breaks = set(itertools.accumulate(map(len, WordBreaker(line, language)), initial=0))
        for place, (start, _) in enumerate(tokenizer.encode(line).offsets, first):
            if SCRIPTS[ord(line[start])] > SPACE:
                assert starts[place] == (start in breaks), (line, start)
                checked += 1
    assert checked > 2000


def test_masks_take_whole_chinese_words_and_no_whole_clause(pretrain, tmp_path):
    words = ["我们", "喜欢", "北京", "的", "天气"]
    vocab = write_vocab(tmp_path / "vocab.txt", "".join(words))
    text = "\n".join(["".join(words) * 3] * 2)
    records = records_of(
        pretrain(text, tokenizer=vocab, dupe_factor=100, ngram=1, short_seq_prob=0)
    )
    ids = unmasked(records)
    chosen = np.zeros(ids.shape, bool)
    np.put_along_axis(chosen, records["masked_lm_positions"], True, 1)
    continues = np.isin(ids, [6, 8, 10, 13])
    assert np.array_equal(records["token_boundary"], ~continues & (ids > 0))
    assert np.all((chosen[:, 1:] == chosen[:, :-1])[continues[:, 1:]]) and chosen[continues].any()


def test_a_space_is_whatever_python_strips():
    assert np.flatnonzero(SCRIPTS == SPACE).tolist() == [
        code for code in range(len(SCRIPTS)) if chr(code).isspace()
    ]
