"""Files in other encodings than UTF-8, damaged files, and `--encoding`."""

import gzip
import json
import random
import subprocess
import sys

import pytest

import shardmill
from shardmill import ShardmillError
from shardmill.cli.commands import all_commands
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files
from shardmill.text_encoding import decode, sniff
from tests.support import contents_of, manifest_of

TEXTS = {
    "en": "The mill stands by the river.\nIt opened in the spring, and it still grinds corn.\n",
    "fr": "Le vieux moulin a été bâti près de la rivière.\nL’été, on y déjeune à côté du pré.\n",
    "sq": "Mulliri është pranë lumit në qytetin tonë.\nNjerëzit vijnë për të blerë bukë.\n",
    "hu": "A kerék nagy változásokat hozott a világban.\nA malom már régóta a folyónál áll.\n",
    "pl": "Młyn stoi nad rzeką już od stu lat.\nWłaściciel mówi, że mąka będzie świeża.\n",
    "ru": "Старая мельница стоит у реки.\nЕё построили весной, и она работает до сих пор.\n",
    "hi": "पुरानी चक्की नदी के किनारे है।\nयह आज भी अनाज पीसती है।\n",
    "zh": "这家店的菜很好吃，我们下次还会再来。\n服务太差了，等了一个小时。\n",
    "ja": "古い水車は川のそばにあります。\n今でも表で小麦をひいています。\n",
    "ko": "오래된 방앗간은 강가에 있습니다.\n지금도 곡식을 빻고 있습니다.\n",
}
WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
SAVED = [
    *((language, codec) for language in ("en", "ru", "hi", "zh") for codec in WIDE),
    ("pl", "cp1250"),
    ("ru", "cp1251"),
    ("ru", "koi8-r"),
    ("fr", "mac-roman"),
    ("zh", "gb18030"),
    ("ja", "shift_jis"),
    ("ja", "iso2022_jp"),
    ("ko", "euc-kr"),
]
ROWS = "text,label\n这家店的菜很好吃,1\n服务太差了,0"


def shards_of(folder):
    return {name: data for name, data in contents_of(folder).items() if ".tfrecord" in str(name)}


@pytest.mark.parametrize(("language", "codec"), SAVED)
def test_a_corpus_is_read_rightly_wherever_its_windows_end(
    read_corpus, monkeypatch, language, codec
):
    rng = random.Random(codec)
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 4 * rng.randint(64, 96))
    monkeypatch.setattr(text_files, "BLOCK_BYTES", rng.randint(30, 200))
    text = "".join(f"{'a' * rng.randint(1, 3)} {TEXTS[language]}\n" for _ in range(12))
    clean = read_corpus(text, 1, input_format="sentences")
    for saved in (text.encode(codec), gzip.compress(text.replace("\n", "\r").encode(codec))):
        assert read_corpus(saved, 1, input_format="sentences") == clean


@pytest.mark.parametrize("language", ["fr", "sq", "hu"])
def test_windows_1252_stays_with_the_line_repairs(read_corpus, language):
    western = TEXTS[language].encode("cp1252")
    for before in ("", TEXTS["zh"], TEXTS["en"] * 4000):
        found = read_corpus(before.encode() + western, input_format="lines")
        assert found.documents == [[line] for line in (before + TEXTS[language]).splitlines()]
        assert len(found.remarks["windows_1252"]) == 2


@pytest.mark.parametrize("language", TEXTS)
def test_stray_bytes_and_cut_characters_do_not_make_utf_8_another_encoding(language):
    rng = random.Random(language)
    for _ in range(10):
        data = bytearray(TEXTS[language].encode() * rng.randint(1, 4))
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 1)] = [rng.choice([0, *range(0x80, 0x100)])]
        assert sniff(bytes(data), "f").codec == "utf-8"


@pytest.mark.parametrize("text", ["a\n", "Half of a pair, \ud83d, is lost.\n"])
def test_utf_16_that_is_tiny_or_damaged_is_still_utf_16(text):
    assert sniff(text.encode("utf-16-be", "surrogatepass"), "f").codec == "utf-16-be"


def test_a_mark_overrules_the_named_encoding_which_overrules_detection():
    assert decode("né".encode(), "f", "iso8859-1") == "nÃ©"
    assert decode("né".encode("utf-8-sig"), "f", "iso8859-1") == "né"
    for codec in WIDE:
        assert decode("中文\n".encode(codec), "f", codec[:6]) == "中文\n"


def test_what_the_named_encoding_cannot_read_is_removed_and_counted(read_corpus):
    saved = "中文\n".encode("gb18030") + b"a\xff\n" + "中".encode("gb18030")[:1]
    found = read_corpus(saved, input_format="sentences", encoding="gb18030")
    assert (found.documents[0][:2], found.remarks) == (["中文", "a"], {"invalid_utf8": [2, 3]})


def test_plain_utf_8_does_not_import_the_detector():
    code = "import sys, shardmill.text_encoding as t; t.sniff(b'n\\xc3\\xa9', ''); "
    subprocess.run([sys.executable, "-c", code + "assert 'chardet' not in sys.modules"], check=True)


def test_a_detected_encoding_is_logged_and_a_named_one_is_part_of_the_build(
    run, classify, letters, tmp_path
):
    clean = classify(ROWS)
    assert "encoding" not in manifest_of(clean)["config"]
    assert "chardet" in json.loads((clean / "build.json").read_text())["versions"]
    (path := tmp_path / "train").write_bytes(ROWS.encode("gb18030"))
    out = tmp_path / "out"
    flags = {"train_file": path, "tokenizer": letters, "output_dir": out, "max_seq_length": 64}
    assert f"Detected gb18030 in {path}." in run("prepare_classification", **flags).err
    assert manifest_of(out) == manifest_of(clean)
    named = run("prepare_classification", "--overwrite", encoding="GB18030", **flags)
    assert "Detected" not in named.err
    assert manifest_of(out)["config"]["encoding"] == "gb18030"
    assert shards_of(out) == shards_of(clean) != {}
    refused = run("prepare_classification", **flags)
    assert "--encoding was gb18030 and is now not given" in refused.error


def test_a_corpus_names_what_its_workers_detect_and_what_they_repair(run, letters, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    for name in "ab":
        (corpus / name).write_bytes(TEXTS["ru"].encode("cp1251"))
    (corpus / "late").write_bytes(b"a" * 99 + b" \n" * 140_000 + TEXTS["pl"].encode("cp1250"))
    flags = {"input_file": corpus, "input_format": "sentences"}
    prepared = run("prepare_pretraining", tokenizer=letters, output_dir=tmp_path / "o", **flags)
    trained = run("train_vocab", vocab_size=60, output_dir=tmp_path / "v", **flags)
    for outcome in (prepared, trained):
        assert f"Detected cp1251 in {corpus / 'a'} and 1 other file." in outcome.err
        assert "name it as --encoding" in outcome.err


def test_every_command_that_reads_text_takes_an_encoding():
    for name, command in all_commands().items():
        if name.startswith("prepare_") or name in ("train_vocab", "predict"):
            assert "encoding" in [setting.name for setting in command.settings()]
    with pytest.raises(ShardmillError, match="--encoding is only for raw files"):
        shardmill.PredictConfig(model_dir="m", output_dir="o", data_dir="d", encoding="utf-8")


@pytest.mark.parametrize("name", ["klingon", "hex", "rot13", "idna", "undefined", "a\0"])
def test_an_unknown_encoding_is_refused_at_once(name):
    with pytest.raises(ShardmillError, match="not a known encoding"):
        shardmill.VocabConfig(input_file="in", output_dir="out", encoding=name)


@pytest.mark.parametrize("seed", range(30))
def test_the_shortcut_for_a_long_head_changes_no_format(seed, monkeypatch):
    rng = random.Random(seed)
    words = rng.choice([["plain"], ["नमस्ते", "दुनिया"], ["café", "😀", "the"]])
    text = " ".join(rng.choices([*words, rng.choice(["\n", "\r\n", "\r"])], k=900))
    head = text.encode(rng.choice(["utf-8"] * 4 + ["utf-16-le", "gb18030"]))
    head = head[: -rng.randrange(1, 9)].replace(b" ", rng.choice([b" ", b" ", b"\xe9"]), 1)

    def outcome():
        try:
            return sniff(head, "a.txt")
        except ShardmillError as error:
            return str(error)

    expected = outcome()
    for module in ("formats", "repairs"):
        monkeypatch.setattr(f"shardmill.text_encoding.{module}.LONG_BYTES", 100)
    assert outcome() == expected
