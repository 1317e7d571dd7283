"""Our ids against BERT's and ALBERT's own tokenizers."""

import math
import random

import numpy as np
import pytest
import sentencepiece

from shardmill import load_tokenizer
from shardmill.tokenization.batches import Texts
from tests.recordings import checksums, recorded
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
    "albert uncased": {"ar": [1659], "en": [21641, 34661, 67892, 90649, 98820, 99509]},
    "albert cased": {"ar": [1659], "en": [67892, 80958, 99509]},
}
AWKWARD = [
    *"abcABC .,'1990-#[]",
    *"\t\r\x00\x0b\x1c\x7f\x85\xa0\xad\u2003\u200b\u200d\u2028\u3000\ufeff\ufffd\u2581",
    *"éÉİßΣσςǅﬁ½™´≠\u0301\u0327\u1fefकु्ที่がｶﾞ한й中文\U00020000😀",
    *["[SEP]", "[MASK]", "<pad>", "##", "2010,", " the ", "x" * 150],
]


def condensed(lines, ties, tokenizer, model_file):
    """Takes each line's ids. Returns their checksums, but the text's and the score of each tie."""
    tied = [lines[number - 1] for number in ties]
    model = sentencepiece.SentencePieceProcessor(model_file) if ties else None
    return {
        "ids": checksums([ids for number, ids in enumerate(lines, 1) if number not in ties]),
        "texts": checksums(["".join(tokenizer.pieces[token] for token in ids) for ids in tied]),
        "scores": [math.fsum(model.get_score(ids)) for ids in tied],
    }


@slow
@pytest.mark.parametrize("name", TOKENIZERS)
def test_ids_equal_the_reference_in_seven_languages_and_on_awkward_text(name, data, hub, tmp_path):
    model, file, lower, strip = TOKENIZERS[name]
    rng = random.Random(0)
    awkward = tmp_path / "awkward.txt"
    lines = ("".join(rng.choices(AWKWARD, k=rng.randint(0, 12))) for _ in range(5000))
    awkward.write_bytes("\n".join(lines).encode())
    paths = [*(data / "corpus" / f"{language}.txt" for language in LANGUAGES), awkward]
    vocab, ties = hub(model, file), TIES.get(name, {})
    tokenizer = load_tokenizer(vocab, do_lower_case=lower, strip_accents=strip)
    request = {"vocab": vocab, "lower": lower, "paths": paths}

    def of_file(path, lines):
        return condensed(lines, ties.get(path.stem, []), tokenizer, vocab)

    references = recorded(
        "token_ids", [request, ties], lambda: [*map(of_file, paths, oracle("token_ids", request))]
    )
    for path, theirs in zip(paths, references, strict=True):
        lines = Texts.of(path.read_bytes().decode().split("\n"))
        ours = of_file(path, lists_of(tokenizer.encode_batch(lines)))
        assert (ours["ids"], ours["texts"]) == (theirs["ids"], theirs["texts"]), path.name
        assert all(-1e-9 <= gap < 1e-4 for gap in np.subtract(ours["scores"], theirs["scores"]))
