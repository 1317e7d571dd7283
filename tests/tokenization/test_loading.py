import json
import logging
import shutil

import pytest
import sentencepiece

from shardmill import ShardmillError, load_tokenizer
from tests.support import SPECIALS, write_vocab


def casing(tokenizer):
    return tokenizer.do_lower_case, tokenizer.strip_accents


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["cafe", "rain"], (True, True)),
        (["café", "rain"], (True, False)),
        (["फूल", "rain"], (True, False)),
        (["Café", "Rain"], (False, False)),
        (["Cafe", "Rain"], (False, False)),
    ],
)
def test_a_bare_file_has_its_settings_inferred_and_announced(pieces, expected, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    assert casing(load_tokenizer(write_vocab(tmp_path / "v.txt", pieces))) == expected
    assert f"do_lower_case={str(expected[0]).lower()} (inferred" in caplog.text
    assert f"strip_accents={str(expected[1]).lower()} (inferred" in caplog.text


def test_recorded_settings_beat_inference_and_arguments_beat_both(tmp_path):
    write_vocab(tmp_path / "vocab.txt", ["rain"])
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert casing(load_tokenizer(tmp_path)) == (False, False)
    assert casing(load_tokenizer(tmp_path / "vocab.txt")) == (False, False)
    assert casing(load_tokenizer(tmp_path, do_lower_case=True)) == (True, False)
    assert casing(load_tokenizer(tmp_path, strip_accents=True)) == (False, True)


@pytest.mark.parametrize(
    ("name", "file", "kind", "expected"),
    [
        ("albert/albert-base-v2", "spiece.model", "sentencepiece", (True, True)),
        ("google-bert/bert-base-uncased", "vocab.txt", "wordpiece", (True, True)),
        ("google-bert/bert-base-cased", "vocab.txt", "wordpiece", (False, False)),
        ("google-bert/bert-base-multilingual-cased", "vocab.txt", "wordpiece", (False, False)),
    ],
)
def test_a_name_and_its_bare_file_give_the_same_tokenizer(
    name, file, kind, expected, hub, tmp_path
):
    bare = load_tokenizer(shutil.copy(hub(name, file), tmp_path / "bare"))
    assert (bare.kind, casing(bare)) == (kind, expected)
    assert load_tokenizer(name).identity() == bare.identity()


def test_a_folder_with_only_tokenizer_json(hub, bert, tmp_path):
    shutil.copy(hub("google-bert/bert-base-uncased", "tokenizer.json"), tmp_path)
    assert load_tokenizer(tmp_path).identity() == load_tokenizer(bert).identity()


def test_saved_files_load_as_the_same_tokenizer(either_tokenizer, tmp_path):
    tokenizer = load_tokenizer(either_tokenizer, do_lower_case=False, strip_accents=True)
    for name, content in tokenizer.as_files().items():
        (tmp_path / name).write_bytes(content)
    assert load_tokenizer(tmp_path).identity() == tokenizer.identity()


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_the_digest_covers_pieces_and_not_bytes(letters, codec, newline, tmp_path):
    text = letters.read_text()
    (tmp_path / "saved.txt").write_bytes((text + "\n").replace("\n", newline).encode(codec))
    (tmp_path / "swapped.txt").write_text(text.replace("the\nrain", "rain\nthe"))
    digest = load_tokenizer(letters).identity()["sha256"]
    assert load_tokenizer(tmp_path / "saved.txt").identity()["sha256"] == digest
    assert load_tokenizer(tmp_path / "swapped.txt").identity()["sha256"] != digest


def test_a_listing_leads_to_the_model_beside_it_or_asks_for_it(trained, tmp_path):
    model = sentencepiece.SentencePieceProcessor(str(trained / "spiece.model"))
    listing = tmp_path / "30k.vocab"
    rows = (f"{model.id_to_piece(i)}\t{model.get_score(i):g}\n" for i in range(len(model)))
    listing.write_text("".join(rows), encoding="utf-8")
    with pytest.raises(ShardmillError, match=r"SentencePiece's listing.*30k\.model"):
        load_tokenizer(listing)
    shutil.copy(trained / "spiece.model", tmp_path / "30k.model")
    assert load_tokenizer(listing).identity() == load_tokenizer(trained).identity()


def test_a_missing_mask_token_is_named_before_anything_is_written(run, manual, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join([*SPECIALS[:4], "a"]))
    sentencepiece.SentencePieceTrainer.train(
        input=str(manual),
        model_prefix=str(tmp_path / "own"),
        vocab_size=300,
        control_symbols=["[CLS]", "[SEP]"],
        minloglevel=2,
    )
    for name in ("vocab.txt", "own.model"):
        flags = {"tokenizer": tmp_path / name, "output_dir": tmp_path / "out"}
        assert (
            f"{name} lacks [MASK]" in run("prepare_pretraining", input_file=manual, **flags).error
        )
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("spiece.model", b"version https://git-lfs", "not a whole SentencePiece model"),
        ("spiece.model", b"", "not a whole SentencePiece model"),
        ("vocab.txt", b"", r"lacks \[UNK\], \[CLS\], \[SEP\], \[MASK\]"),
        ("tokenizer.json", b'{"model": {"type": "BPE"}}', "does not describe a whole tokenizer"),
        ("notes.md", b"", "holds no vocab.txt"),
    ],
)
def test_a_folder_that_cannot_serve(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ShardmillError, match=message):
        load_tokenizer(tmp_path)


def test_a_setting_that_would_change_the_ids_is_refused(tmp_path):
    write_vocab(tmp_path / "vocab.txt", ["rain"])
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"word_tokenizer_type": "mecab"}))
    with pytest.raises(ShardmillError, match="word_tokenizer_type"):
        load_tokenizer(tmp_path)


def test_a_missing_file_is_not_looked_for_on_the_hub():
    with pytest.raises(ShardmillError, match=r"models/vocab\.txt does not exist"):
        load_tokenizer("models/vocab.txt")
