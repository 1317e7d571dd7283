"""Our ids against BERT's and ALBERT's own tokenizers."""

import math
import random

import pytest
import sentencepiece

from shardmill import load_tokenizer
from shardmill.tokenization.batches import Texts
from tests.support import lists_of, oracle, slow

LANGUAGES = ["ar", "de", "en", "hi", "ja", "th", "zh"]
TOKENIZERS = {
    "albert uncased": ("albert/albert-base-v2", "spiece.model", True, True),
    "albert cased": ("albert/albert-base-v2", "spiece.model", False, True),
    "bert uncased": ("google-bert/bert-base-uncased", "vocab.txt", True, True),
    "bert cased": ("google-bert/bert-base-multilingual-cased", "vocab.txt", False, False),
}
# SentencePiece adds up a line's scores in 32 bits, so rounding decides between two spellings of a
# word that score alike. These are the lines where that goes another way than for the word alone.
TIES = {
    "albert uncased": {
        "ar.txt:1659",
        *(f"en.txt:{n}" for n in (21641, 34661, 67892, 90649, 98820, 99509)),
    },
    "albert cased": {"ar.txt:1659", *(f"en.txt:{n}" for n in (67892, 80958, 99509))},
}
AWKWARD = [
    *"abcABC .,'1990-#[]",
    *"\t\r\x00\x0b\x1c\x7f\x85\xa0\xad\u2003\u200b\u200d\u2028\u3000\ufeff\ufffd\u2581",
    *"éÉİßΣσςǅﬁ½™´≠\u0301\u0327\u1fefकु्ที่がｶﾞ한й中文\U00020000😀",
    *["[SEP]", "[MASK]", "<pad>", "##", "2010,", " the ", "x" * 150],
]


def differences(vocab, lower, strip, paths):
    """Yields the file, line number, our ids and the reference's, wherever they differ."""
    tokenizer = load_tokenizer(vocab, do_lower_case=lower, strip_accents=strip)
    answers = oracle("token_ids", {"vocab": vocab, "lower": lower, "paths": paths})
    for path, expected in zip(paths, answers, strict=True):
        lines = path.read_bytes().decode().split("\n")
        ours = lists_of(tokenizer.encode_batch(Texts.of(lines)))
        for number, pair in enumerate(zip(ours, expected, strict=True), 1):
            if pair[0] != pair[1]:
                yield path.name, number, *([tokenizer.pieces[i] for i in ids] for ids in pair)


def score(model_file, pieces):
    model = sentencepiece.SentencePieceProcessor(model_file)
    return math.fsum(model.get_score(model.piece_to_id(pieces)))


@slow
@pytest.mark.parametrize("name", TOKENIZERS)
def test_ids_equal_the_reference_in_seven_languages_and_on_awkward_text(name, data, hub, tmp_path):
    model, file, lower, strip = TOKENIZERS[name]
    rng = random.Random(0)
    awkward = tmp_path / "awkward.txt"
    lines = ("".join(rng.choices(AWKWARD, k=rng.randint(0, 12))) for _ in range(5000))
    awkward.write_bytes("\n".join(lines).encode())
    paths = [*(data / "corpus" / f"{language}.txt" for language in LANGUAGES), awkward]
    if name.startswith("bert"):  # That reference is slow, and English is most of the text.
        lines = paths[2].read_bytes().split(b"\n")
        paths[2] = tmp_path / "en.txt"
        paths[2].write_bytes(b"\n".join(lines[::8]))

    found = list(differences(hub(model, file), lower, strip, paths))

    assert {f"{path}:{line}" for path, line, *_ in found} <= TIES.get(name, set())
    for *_, ours, theirs in found:
        assert "".join(ours) == "".join(theirs)
        ours, theirs = (score(hub(model, file), pieces) for pieces in (ours, theirs))
        assert ours == pytest.approx(theirs, abs=1e-4) and ours >= theirs - 1e-9
