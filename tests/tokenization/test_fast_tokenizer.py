"""Tokenizers that follow a `tokenizer.json`, against the `tokenizers` library."""

import json
import random
import unicodedata

import numpy as np
import pytest
import tokenizers

import shardmill
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.tokenizer_json import build_outline
from shardmill.tokenization.words import find_word_starts
from tests.support import lists_of, slow
from tests.tokenizers_of_today import KINDS, library_of, saved

SPACES = "     \t\n\r\xa0\u3000\u200b\u0301\x01▁\x85\x1c"
BITS = [
    *"abAB1,.é",
    "the",
    "'s",
    "'ll",
    "'",
    "``",
    "''",
    "|||IP_ADDRESS|||",
    "[unused3]",
    "x" * 1100,
]
MODELS = [
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "gpt2",
]


def random_texts(count):
    rng = random.Random(0)

    def piece():
        if (draw := rng.random()) < 0.6:
            return rng.choice(SPACES if draw < 0.25 else BITS if draw < 0.26 else BITS[:-1])
        code = rng.randrange(rng.choice([0x250, 0x3100, 0x10000, 0x110000]))
        return "x" if 0xD800 <= code < 0xE000 else chr(code)

    return ["".join(piece() for _ in range(rng.randrange(25))) for _ in range(count)]


def check(ours, library, texts):
    expected = [library.encode(text, add_special_tokens=False) for text in texts]
    found = zip(texts, lists_of(ours.encode_batch(Texts.of(texts))), expected, strict=True)
    assert [text for text, ids, theirs in found if ids != theirs.ids] == []
    _, offsets = ours.encode_with_offsets(texts)
    assert offsets.tolist() == [list(span) for one in expected for span in one.offsets]
    assert ours.encode(texts[-1]).offsets == expected[-1].offsets


def real_lines(data, size):
    texts = (path.read_text()[:size] for path in sorted((data / "corpus").glob("*.txt")))
    return [line for text in texts for line in text.split("\n")]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_pipeline_gives_the_librarys_ids_and_the_log_says_how(kind, tmp_path, caplog):
    with caplog.at_level("INFO", "shardmill"):
        ours = shardmill.load_tokenizer(saved(kind, tmp_path))
    check(ours, library_of(kind), random_texts(2000))
    assert ours.method.endswith(KINDS[kind][0])
    assert ours.method in caplog.text


@pytest.mark.parametrize("kind", KINDS)
def test_words_of_common_alphabets_give_the_librarys_ids(kind, tmp_path):
    rng = random.Random(1)
    codes = [
        *range(0x20, 0x7F),
        *range(0xA0, 0x720),
        *range(0x1E00, 0x1F00),
        *range(0x2010, 0x2030),
    ]
    words = ["".join(map(chr, rng.choices(codes, k=rng.randrange(1, 4)))) for _ in range(6000)]
    texts = [" ".join(words[first : first + 30]) for first in range(0, len(words), 30)]
    check(shardmill.load_tokenizer(saved(kind, tmp_path)), library_of(kind), texts)


def test_no_piece_spans_a_space_that_normalizing_leaves_inside_a_word(tmp_path):
    pieces = [(piece, -1.0) for piece in ("<unk>", "▁", "▁5", "▁km", "▁5▁km", "m▁")]
    library = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0))
    library.normalizer = tokenizers.normalizers.NFKC()
    library.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    library.save(str(tmp_path / "tokenizer.json"))
    ours = shardmill.load_tokenizer(tmp_path)
    assert ours.method == "compiled"
    check(ours, library, ["5\xa0km", "5 5\xa0km\xa05", "5\xa0\xa0km", "5\xa0", "5 \xa0km"])


@pytest.mark.parametrize("kind", KINDS)
def test_the_drivers_tokenizer_is_the_one_that_a_clusters_workers_load(kind, tmp_path):
    ours = shardmill.load_tokenizer(saved(kind, tmp_path)).with_markers(["[Q]"])
    ours.write_to(str(tmp_path / "dataset"))

    def behaviour(one):
        tokens, offsets = one.encode_with_offsets(random_texts(200))
        roles = one.unk_id, one.cls_id, one.sep_id, one.mask_id, one.eos_id, one.template
        return tokens.ids, offsets, roles, one.ordinary_ids, one.word_starts

    loaded = shardmill.load_tokenizer(tmp_path / "dataset")
    np.testing.assert_equal(behaviour(ours), behaviour(loaded))


def test_a_text_that_a_tokenizer_without_an_unknown_token_lacks_is_named(tmp_path):
    library = tokenizers.Tokenizer(tokenizers.models.Unigram([(one, -1.0) for one in "▁ACGT"]))
    library.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    library.save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(shardmill.ShardmillError, match=r"cannot encode ' GN' .* unknown token"):
        shardmill.load_tokenizer(tmp_path).encode_batch(Texts.of(["AC GN"]))


def test_an_outline_has_the_added_tokens_of_the_whole():
    library = tokenizers.Tokenizer(tokenizers.models.Unigram([(c, -1.0) for c in "ab?cd"], 2))
    library.add_tokens(["xy", "d", "z"])
    _, added = build_outline(json.loads(library.to_str()))
    assert added == {library.token_to_id(one): one for one in ("xy", "d", "z")}


@slow
@pytest.mark.parametrize("name", MODELS)
def test_published_tokenizers_give_the_librarys_ids_and_offsets(name, hub, data):
    library, ours = (
        tokenizers.Tokenizer.from_file(hub(name, "tokenizer.json")),
        shardmill.load_tokenizer(name),
    )
    assert ours.method == "compiled"
    check(ours, library, real_lines(data, 40_000) + random_texts(4000))
    pair, template = library.encode("a", "b"), ours.template
    a, b = (ours.encode(text).ids for text in "ab")
    assert pair.ids == [*template.prefix, *a, *template.middle, *b, *template.pair_suffix]


@slow
def test_e5_keeps_berts_ids_which_are_the_librarys_but_for_rare_characters(hub, data):
    def is_settled(char):
        return unicodedata.ucd_3_2_0.category(char) == unicodedata.category(char) != "Co"

    library = tokenizers.Tokenizer.from_file(hub("intfloat/e5-small-v2", "tokenizer.json"))
    ours = shardmill.load_tokenizer("intfloat/e5-small-v2")
    settled = ["".join(filter(is_settled, text.replace("Σ", ""))) for text in random_texts(4000)]
    check(ours, library, real_lines(data, 40_000) + settled)
    assert ours.encode("\ue000").ids == [ours.unk_id]  # The library drops private-use characters.


@pytest.mark.parametrize("kind", KINDS)
def test_a_typed_special_token_stays_text(kind, tmp_path):
    ours = shardmill.load_tokenizer(saved(kind, tmp_path)).with_markers(["[Q]"])
    text = "<s> a</s><pad> <mask> <|endoftext|> [Q]"
    ids = ours.encode(text).ids
    assert ids == ours.encode_batch(Texts.of([text])).ids.tolist()
    assert not {ours.cls_id, ours.sep_id, ours.pad_id, ours.mask_id, ours.id_of("[Q]")} & set(ids)
    assert ours.id_of("[Q]") == ours.vocab_size - 1 and ours.sep_id not in ours.ordinary_ids


@pytest.mark.parametrize("layout", ["added", "special", "beside the vocabulary", "listed"])
def test_added_tokens_count(layout, hub, bert, tmp_path):
    library = tokenizers.Tokenizer.from_file(hub("google-bert/bert-base-uncased", "tokenizer.json"))
    library.add_tokens(["covid19"])
    (library.add_special_tokens if layout == "special" else library.add_tokens)(["[E1]"])
    if layout != "listed":
        library.save(str(tmp_path / "tokenizer.json"))
    if layout in ("beside the vocabulary", "listed"):
        (tmp_path / "vocab.txt").symlink_to(bert)
        (tmp_path / "added_tokens.json").write_text('{"[E1]": 30523, "covid19": 30522}')
    ours = shardmill.load_tokenizer(tmp_path)
    assert ours.encode("covid19 hit [E1] hard").ids == [30522, 2718, 30523, 2524]
    assert ours.sep_id not in ours.encode("[SEP]").ids
    if layout != "listed":
        check(ours, library, ["COVID19 hit[E1]hard", *random_texts(1000)])
    ours.write_to(str(tmp_path / "again"))
    assert shardmill.load_tokenizer(tmp_path / "again").identity() == ours.identity()


@pytest.mark.parametrize("kind", ["roberta", "xlm-r", "plain bpe"])
def test_word_starts_are_found_with_and_without_spaces(kind, tmp_path):
    ours = shardmill.load_tokenizer(saved(kind, tmp_path))
    for text, words in (
        ("unquestionably wet raindrops", None),
        ("東京は晴れです", ["東京", "は", "晴れ", "です"]),
    ):
        tokens = ours.encode_batch(texts := Texts.of([text]))
        starts = find_word_starts(ours, texts, tokens)
        found = np.split(tokens.ids, np.flatnonzero(starts[1:]) + 1)
        assert [ours.decode(ids.tolist()).replace(" ", "") for ids in found] == (
            words or text.split()
        )


def test_an_ordinary_added_token_gets_no_role_from_its_name(tmp_path):
    library = tokenizers.Tokenizer.from_str(library_of("gpt2").to_str())
    library.add_tokens(["<s>", "</s>"])
    library.save(str(tmp_path / "tokenizer.json"))
    check(ours := shardmill.load_tokenizer(tmp_path), library, ["<s>struck</s> out"])
    assert ours.pieces[ours.eos_id] == "<|endoftext|>"


def test_the_casing_can_be_overruled(tmp_path):
    lowering = shardmill.load_tokenizer(
        saved("roberta", tmp_path), do_lower_case=True, strip_accents=True
    )
    assert lowering.decode(lowering.encode("The Café").ids) == "the cafe"
    cased = shardmill.load_tokenizer(saved("albert", tmp_path), do_lower_case=False)
    assert (cased.do_lower_case, cased.strip_accents) == (False, True)


def test_vocab_json_with_merges_txt_gets_robertas_template(tmp_path):
    library_of("roberta").model.save(str(tmp_path))
    ours, whole = (
        shardmill.load_tokenizer(tmp_path),
        shardmill.load_tokenizer(saved("roberta", tmp_path / "whole")),
    )
    assert (ours.template, ours.mask_id) == (whole.template, whole.mask_id)
    assert ours.encode("The rain.") == whole.encode("The rain.")


@pytest.mark.parametrize(
    "damage",
    [
        {"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a b"]}},
        {"model": {"type": "WordLevel", "vocab": {"a": 2**31}, "unk_token": "a"}},
        {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "!"}},
        {"pre_tokenizer": {"type": "Unheard"}},
        {"added_tokens": [3]},
        {"post_processor": {"type": "BertProcessing", "cls": ["a", 9999], "sep": ["b", 1]}},
    ],
    ids=str,
)
def test_a_damaged_file_gets_one_message(damage, tmp_path):
    (tmp_path / "tokenizer.json").write_text(
        json.dumps(json.loads(library_of("roberta").to_str()) | damage)
    )
    with pytest.raises(shardmill.ShardmillError, match="does not describe a whole tokenizer"):
        shardmill.load_tokenizer(tmp_path)


def test_train_vocab_makes_byte_level_bpe_that_loses_nothing(manual, run, tmp_path):
    flags = {"input_file": manual, "model_type": "byte_bpe", "do_lower_case": False}
    assert (
        "Byte-level BPE model"
        in run("train_vocab", vocab_size=900, output_dir=tmp_path, **flags).out
    )
    ours, texts = shardmill.load_tokenizer(tmp_path), random_texts(300)
    check(ours, tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")), texts)
    assert [ours.decode(ours.encode(text).ids) for text in texts] == texts
    assert (ours.vocab_size, ours.template.prefix, ours.mask_id, ours.pad_id) == (900, (2,), 4, 0)
    assert (
        "need 261" in run("train_vocab", vocab_size=99, output_dir=tmp_path / "no", **flags).error
    )
