import io
import random

import pytest
import sentencepiece

from shardmill import load_tokenizer
from shardmill.tokenization.batches import Texts
from tests.support import UNK, lists_of, write_vocab

ALPHABET = [*"abcdeABC   ,.19\n\t", *"é\u0301\xa0\u200b\x00中कुが½ﬁİ😀", "[SEP]", "the"]


def pieces(tokenizer, text):
    return [tokenizer.pieces[token] for token in tokenizer.encode(text).ids]


def sources(tokenizer, text):
    return [text[start:end] for start, end in tokenizer.encode(text).offsets]


def foreign_model(manual, folder, **options):
    """A model as someone might train it with SentencePiece itself."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=str(manual), model_writer=model, vocab_size=600, minloglevel=2, **options
    )
    (folder / "own.model").write_bytes(model.getvalue())
    return folder / "own.model"


def test_wordpiece_takes_the_longest_piece_first(tmp_path):
    vocab = write_vocab(
        tmp_path / "vocab.txt", ["un", "una", "##ff", "##able", "##ffa", "##ble", ","]
    )
    tokenizer = load_tokenizer(vocab)
    assert pieces(tokenizer, "Unaffable, unz") == ["una", "##ffa", "##ble", ",", "[UNK]"]
    assert sources(tokenizer, "Unaffable, unz") == ["Una", "ffa", "ble", ",", "unz"]


def test_a_word_of_over_200_characters_is_unknown(letters):
    tokenizer = load_tokenizer(letters)
    assert len(tokenizer.encode("a" * 200).ids) == 200
    assert tokenizer.encode("a" * 201).ids == [UNK]


def test_rain_is_the_same_in_any_case(either_tokenizer):
    tokenizer = load_tokenizer(either_tokenizer)
    assert tokenizer.encode("Rain").ids == tokenizer.encode("rain").ids
    assert tokenizer.unk_id not in tokenizer.encode("Rain").ids
    cased = load_tokenizer(either_tokenizer, do_lower_case=False)
    assert cased.encode("Rain").ids != cased.encode("rain").ids


@pytest.mark.parametrize("kind", ["wordpiece", "sentencepiece"])
def test_marks_matter_unless_they_are_stripped(kind, trained, tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", ["ガス", "カス", "फूल", "फल"])
    source = vocab if kind == "wordpiece" else trained
    kept = load_tokenizer(source, do_lower_case=True, strip_accents=False)
    assert len({tuple(kept.encode(word).ids) for word in ["ガス", "カス", "फूल", "फल"]}) == 4
    stripped = load_tokenizer(source, do_lower_case=True, strip_accents=True)
    assert stripped.encode("ガス").ids == stripped.encode("カス").ids
    tokens = stripped.encode_batch(Texts.of(["ガス カス ガス", "gas"]))
    assert (tokens.words, tokens.stripped_words) == (4, 2)


def test_special_tokens_in_text_stay_text(either_tokenizer, manual, tmp_path):
    symbols = ["[CLS]", "[SEP]", "[MASK]"]
    finds_them = foreign_model(manual, tmp_path, user_defined_symbols=symbols)
    for source in (either_tokenizer, finds_them):
        tokenizer = load_tokenizer(source, do_lower_case=False)
        text = "a [SEP] b[MASK]c [CLS]"
        ids = tokenizer.encode(text).ids
        assert not {tokenizer.cls_id, tokenizer.sep_id, tokenizer.mask_id} & set(ids)
        assert lists_of(tokenizer.encode_batch(Texts.of([text]))) == [ids]
        assert "".join(sources(tokenizer, text)) == text.replace(" ", "")


def test_word_starts_follow_the_marker_in_any_script(trained):
    tokenizer = load_tokenizer(trained)
    for word in ("приветчитательфонарь", "31415926535897932"):
        ids = tokenizer.encode(word).ids
        assert len(ids) >= 3
        assert tokenizer.word_starts[ids].tolist() == [True] + [False] * (len(ids) - 1)


def test_a_comma_is_split_from_a_number(albert):
    tokenizer = load_tokenizer(albert)
    assert pieces(tokenizer, "In 2010, no") == ["▁in", "▁2010", ",", "▁no"]
    assert sources(tokenizer, "In 2010, no") == ["In", "2010", ",", "no"]


def test_offsets_lead_back_through_normalizing(either_tokenizer):
    tokenizer = load_tokenizer(either_tokenizer, strip_accents=True)
    text = "  THE\u00a0cafe\u0301 İs"
    assert "".join(sources(tokenizer, text)) == "THEcafe\u0301İs"
    assert sources(tokenizer, text)[0] == "THE"


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("strip", [True, False])
def test_one_text_and_a_batch_agree_on_random_text(either_tokenizer, lower, strip):
    tokenizer = load_tokenizer(either_tokenizer, do_lower_case=lower, strip_accents=strip)
    rng = random.Random(2)
    texts = ["".join(rng.choices(ALPHABET, k=rng.randint(0, 25))) for _ in range(500)]
    encodings = [tokenizer.encode(text) for text in texts]
    assert lists_of(tokenizer.encode_batch(Texts.of(texts))) == [e.ids for e in encodings]
    for text, encoding in zip(texts, encodings, strict=True):
        assert len(encoding.offsets) == len(encoding.ids)
        assert all(0 <= start <= end <= len(text) for start, end in encoding.offsets)
        starts = [start for start, _ in encoding.offsets]
        assert starts == sorted(starts)


def test_a_model_whose_pieces_cross_spaces_gets_whole_lines(manual, tmp_path):
    options = {"split_by_whitespace": False, "control_symbols": ["[CLS]", "[SEP]", "[MASK]"]}
    path = foreign_model(manual, tmp_path, **options)
    model = sentencepiece.SentencePieceProcessor(str(path))
    tokenizer = load_tokenizer(path, do_lower_case=False, strip_accents=False)
    lines = [line for line in manual.read_text().splitlines()[:400] if "," not in line]
    expected = model.encode(lines)
    assert any("▁" in model.id_to_piece(token)[1:] for ids in expected for token in ids)
    assert lists_of(tokenizer.encode_batch(Texts.of(lines))) == expected
    assert [tokenizer.encode(line).ids for line in lines] == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"user_defined_symbols": [".", "e", "the", "b,"]},
        {"byte_fallback": True, "normalization_rule_name": "identity"},
        {"treat_whitespace_as_suffix": True},
        {"normalization_rule_name": "nmt_nfkc_cf"},
        {"model_type": "bpe"},
    ],
)
def test_our_search_gives_the_librarys_ids_ties_and_all(manual, tmp_path, options):
    path = foreign_model(manual, tmp_path, control_symbols=["[CLS]", "[SEP]", "[MASK]"], **options)
    model = sentencepiece.SentencePieceProcessor(str(path))
    tokenizer = load_tokenizer(path, do_lower_case=False, strip_accents=False)
    rng = random.Random(0)
    letters = [*ALPHABET, *"aeiost" * 4, "====", "--", "0000", "▁", "\u00a8", "\u3000"]
    lines = ["".join(rng.choices(letters, k=rng.randint(0, 14))) for _ in range(4000)]
    lines = [" ".join(line.split()) for line in lines + manual.read_text().splitlines()[:3000]]
    trimmed = [line.rstrip("▁ ") for line in lines]
    words = [word for word in " ".join(lines).split() if word.isascii() and word.isprintable()]
    long = [" ".join(words[start : start + size]) for size in (150, 3000) for start in range(20)]
    for given in (trimmed, lines, [*trimmed[:500], "a \uf8fe b"], words, ["", *words[:900]], long):
        expected = [
            [part for token in ids for part in tokenizer.piece_replacements.get(token, [token])]
            for ids in model.encode(given)
        ]
        assert lists_of(tokenizer.encode_as_reference(Texts.of(given))) == expected


def test_a_batchs_size_changes_neither_ids_nor_counts(albert, manual, tmp_path):
    (rules := tmp_path / "rules.tsv").write_text("20 2C\t2C\n")  # It drops a space before a comma.
    symbols = ["[CLS]", "[SEP]", "[MASK]"]
    own = foreign_model(manual, tmp_path, control_symbols=symbols, normalization_rule_tsv=rules)
    for source, text in (
        (own, "yes , the cat"),
        (albert, "prix\xa0: 10\xa0€ café\u3000été"),
        (albert, "中" * 3000 + " 68442"),  # Rounding after the unknown characters decides a tie.
    ):
        tokenizer = load_tokenizer(source)
        one, many = (tokenizer.encode_as_reference(Texts.of([text] * n)) for n in (1, 500))
        expected = tokenizer._model.encode(tokenizer._normalizer(text))
        assert lists_of(one) + lists_of(many) == [expected] * 501
        assert (many.words, many.stripped_words) == (500 * one.words, 500 * one.stripped_words)


def test_offsets_in_a_batch_are_those_of_encode(either_tokenizer):
    rng = random.Random(0)
    parts = [
        *"rain the 1,.-\t\n",
        "ing",
        "É",
        "e\u0301",
        "İ",
        "ß",
        "ﬁ",
        "½",
        "´",
        "한",
        "中",
        "ガ",
        "ｶﾞ",
    ]
    parts += ["\u200b", "\ufeff", "\xa0", "\x00", "😀", "कुल", "क्", "привет", "\u2581", "…"]
    texts = ["".join(rng.choices(parts, k=rng.randint(0, 12))) for _ in range(1500)]
    for lower, strip in ((True, True), (False, False)):
        tokenizer = load_tokenizer(either_tokenizer, do_lower_case=lower, strip_accents=strip)
        tokens, offsets = tokenizer.encode_with_offsets(texts)
        for number, text in enumerate(texts):
            own, slow = slice(*tokens.bounds[number : number + 2]), tokenizer.encode(text)
            assert tokens.ids[own].tolist() == slow.ids, text
            assert list(map(tuple, offsets[own].tolist())) == slow.offsets, text


def test_markers_get_new_ids_that_no_text_has(either_tokenizer):
    before = load_tokenizer(either_tokenizer)
    after = before.with_markers(["[Q]", "[List=1]"])
    assert after.pieces == (*before.pieces, "[Q]", "[List=1]")
    assert after.encode("[Q] the [List=1]") == before.encode("[Q] the [List=1]")
    assert after.ordinary_ids.tolist() == before.ordinary_ids.tolist()


def test_a_character_that_grows_is_not_hidden_by_one_that_vanishes(bert):
    tokenizer, text = load_tokenizer(bert), "3\xa0개"
    offsets = tokenizer.encode_with_offsets([text])[1]
    assert offsets.tolist() == [[0, 1], [2, 3], [2, 3]]
