"""The compiled loops over characters, against Python's own handling of text."""

import itertools
import random

import pytest

from shardmill.text_encoding import is_utf_8
from shardmill.tokenization.batch_normalizing import BatchNormalizer
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.normalizing import SentencePieceNormalizer, WordPieceNormalizer


def test_valid_utf8_is_what_python_decodes(monkeypatch):
    monkeypatch.setattr("shardmill.text_encoding.repairs.LONG_BYTES", 0)
    edges = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ed ef f0 f1 f4 f5 ff")
    rng, verdicts = random.Random(0), []
    for lead, second, tail in itertools.product(edges, edges, (b"", b"\x80", b"\xbf\x80", b"a")):
        for before in (0, 29, 30, 31, rng.randrange(99)):
            data = b"a" * before + bytes([lead, second]) + tail + "é".encode() * rng.randrange(2)
            data += b"z" * rng.choice([0, 1, 2, 3, 40])
            verdicts.append(data.decode(errors="ignore").encode() == data)
            assert is_utf_8(data) == verdicts[-1], data
    assert 100 < sum(verdicts) < len(verdicts) / 2


@pytest.mark.parametrize("kind", [SentencePieceNormalizer, WordPieceNormalizer])
@pytest.mark.parametrize(("lower", "strip"), list(itertools.product([True, False], repeat=2)))
def test_a_batch_is_normalized_as_each_text_is(kind, lower, strip):
    rng, one = random.Random(0), kind(lower, strip)
    # These depend on their neighbours, or grow a lot.
    awkward = [*"aΣ𝚺 .İﷺ㌀한é", "\u0301", "\u0323", "\u0345", "\u0f73", "\U0001d165", "\u200b"]
    whole = BatchNormalizer(one)
    for last in (0x250, 0x3100, 0xD800, 0x110000):
        chars = [c for c in map(chr, rng.sample(range(last), 500)) if not "\ud800" <= c < "\ue000"]
        texts = ["".join(rng.choices(chars + awkward * 20, k=n % 7)) for n in range(3000)]
        normalized, stripped = whole(Texts.of(texts))
        assert normalized.strings() == list(map(one, texts))
        assert stripped.tolist() == [strip and one.has_marks(text) for text in texts]
