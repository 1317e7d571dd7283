import hashlib
import json
import unicodedata

import numpy as np
import pytest
import sentencepiece

import shardmill
from shardmill import files
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.icu import words_of
from shardmill.vocabulary import drawing, sample, words
from shardmill.vocabulary.in_process import count_in_process
from tests import corpora
from tests.corpora import LANGUAGES
from tests.support import lists_of, oracle

KINDS = {
    "unigram": {},
    "bpe": {"model_type": "bpe", "byte_fallback": True},
    "wordpiece": {"model_type": "wordpiece"},
    "stripped": {"strip_accents": True, "do_lower_case": False, "byte_fallback": True},
}
# Of all files in the folders that the first release wrote for `multilingual`.
RELEASE_DIGESTS = {
    "unigram": "c5feb290eadcb156",
    "bpe": "8f6fc76e0fe5eabd",
    "wordpiece": "238454243b50866d",
    "stripped": "c828b98ddc717080",
}
AWKWARD = ["ΟΔΟΣ ΣΟΦΙΑΣ", "In 1990, ``they'' left", "ｶﾞｽ ﬁn e\u0301 x\u200by", "𒀀𒀁 😀", "a" * 150]


@pytest.fixture(scope="module")
def multilingual(data, tmp_path_factory):
    """A folder with a vocabulary of each kind, from a small sample of seven languages."""
    home = tmp_path_factory.mktemp("multilingual")
    source = {name: data / "corpus" / f"{name}.txt" for name in LANGUAGES}
    shared = {"source": source, "sampling": "temperature", "vocab_size": 6000, "sample_mb": 1}
    for kind, settings in KINDS.items():
        shardmill.train_vocab(shardmill.VocabConfig(output_dir=home / kind, **shared, **settings))
    return home


def lines_of(data, language, count=300):
    return (data / "corpus" / f"{language}.txt").read_text().split("\n")[:count]


def sample_of(folder, **settings):
    config = shardmill.VocabConfig(output_dir="unused", **settings)
    found = files.describe_splits({name: files.match(g) for name, g in config.sources().items()})
    return config, *count_in_process(found, config, str(folder))


@pytest.mark.parametrize("kind", KINDS)
def test_every_file_has_the_bytes_of_the_release(multilingual, kind):
    written = b"".join(path.read_bytes() for path in sorted((multilingual / kind).iterdir()))
    assert hashlib.sha256(written).hexdigest()[:16] == RELEASE_DIGESTS[kind]


def test_special_tokens_have_alberts_ids_and_marks_are_kept(trained):
    model = sentencepiece.SentencePieceProcessor(str(trained / "spiece.model"))
    assert model.id_to_piece([0, 1, 2, 3, 4]) == ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer = shardmill.load_tokenizer(trained)
    assert (tokenizer.vocab_size, tokenizer.strip_accents) == (1000, False)
    assert model.decode(tokenizer.encode("कुल ガス").ids) == "कुल ガス"


def test_the_same_text_gives_the_same_model(run, manual, trained, tmp_path):
    outcome = run("train_vocab", input_file=manual, output_dir=tmp_path, vocab_size=1000)
    assert "1,000 pieces, lower-cased, accents kept" in outcome.out
    assert (tmp_path / "spiece.model").read_bytes() == (trained / "spiece.model").read_bytes()
    assert "--overwrite" in run("train_vocab", input_file=manual, output_dir=tmp_path).error


def test_settings_are_used_and_recorded(run, manual, tmp_path):
    flags = {"vocab_size": 500, "do_lower_case": False, "strip_accents": True}
    assert run("train_vocab", input_file=manual, output_dir=tmp_path, **flags).status == 0
    tokenizer = shardmill.load_tokenizer(tmp_path)
    assert (tokenizer.do_lower_case, tokenizer.strip_accents) == (False, True)
    assert "T" in "".join(tokenizer.pieces)
    assert "ガ" not in "".join(tokenizer.pieces)


@pytest.mark.parametrize("language", ["hi", "th"])
def test_text_decodes_back_with_its_marks(multilingual, data, language):
    model = sentencepiece.SentencePieceProcessor(str(multilingual / "bpe" / "spiece.model"))
    tokenizer = shardmill.load_tokenizer(multilingual / "bpe")

    def marks(text):
        return [c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c)[0] == "M"]

    for line in lines_of(data, language):
        decoded = model.decode(tokenizer.encode(line).ids)
        assert marks(decoded) == marks(line) and decoded.count("ำ") == line.count("ำ")


def test_transformers_gives_the_same_ids(multilingual, data):
    lines = [line for language in LANGUAGES for line in lines_of(data, language)] + AWKWARD
    folders = [multilingual / kind for kind in KINDS]
    answers = oracle("transformers_ids", {"folders": folders, "lines": lines})
    for folder, answer in zip(folders, answers, strict=True):
        tokenizer = shardmill.load_tokenizer(folder)
        assert tokenizer.vocab_size == 6000
        assert answer["ids"] == lists_of(tokenizer.encode_batch(Texts.of(lines))), folder.name
        a, b = (tokenizer.encode(text).ids for text in "ab")
        assert (answer["pair"]["input_ids"], answer["pad"]) == ([2, *a, 3, *b, 3], 0)
        assert answer["pair"]["token_type_ids"] == [0] * (len(a) + 2) + [1] * (len(b) + 1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_report_gives_each_sources_share_and_rates(multilingual, data, kind):
    report = json.loads((multilingual / kind / "vocab_report.json").read_text())["sources"]
    weights = {n: (data / "corpus" / f"{n}.txt").stat().st_size ** 0.3 for n in LANGUAGES}
    for name, source in report.items():
        assert source["sampled_share"] == pytest.approx(
            weights[name] / sum(weights.values()), abs=0.005
        )
    tokenizer, text = shardmill.load_tokenizer(multilingual / kind), lines_of(data, "zh", None)
    ids = tokenizer.encode_batch(Texts.of(text)).ids
    words = sum(word[0].isalnum() for word in words_of("\n".join(text)))
    assert report["zh"]["tokens_per_word"] == pytest.approx(len(ids) / words, rel=0.02)
    assert report["zh"]["unknown_rate"] == pytest.approx((ids == 1).mean(), rel=0.1)
    assert (report["zh"]["unknown_rate"] == 0) == ("byte_fallback" in KINDS[kind])


def test_another_kind_replaces_the_model_that_was_there(run, manual, tmp_path):
    flags = {"input_file": manual, "output_dir": tmp_path, "vocab_size": 300, "sample_mb": 0.05}
    for kind, loaded in (("wordpiece", "wordpiece"), ("bpe", "sentencepiece")):
        assert "tokens per word" in run("train_vocab", "--overwrite", model_type=kind, **flags).out
        assert shardmill.load_tokenizer(tmp_path).kind == loaded


@pytest.mark.parametrize("kind", ["unigram", "wordpiece"])
def test_a_size_that_the_text_cannot_give(run, manual, tmp_path, kind):
    flags = {"input_file": manual, "output_dir": tmp_path, "model_type": kind}
    assert "yields at most" in run("train_vocab", vocab_size=90000, **flags).error
    assert "characters alone need" in run("train_vocab", vocab_size=10, **flags).error


def test_the_sample_is_bounded_and_comes_from_all_over(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_SAMPLED_WINDOWS", 10)
    monkeypatch.setattr(sample, "_MIN_WINDOWS_PER_SOURCE", 1)
    path = tmp_path / "numbers.txt"
    path.write_text("".join(f"{number:09d}\n" for number in range(1_000_000)))
    _, text, drawn = sample_of(tmp_path, input_file=path, sample_mb=0.05)
    numbers = [int(line.removeprefix("▁")) for line in text.lines]
    assert 9 * len(numbers) == pytest.approx(50_000, rel=0.01)
    assert drawn.sizes == pytest.approx([9_000_000], rel=0.03)
    assert {number // 250_000 for number in numbers} == {0, 1, 2, 3}
    assert len(set(numbers)) == len(numbers)


def test_the_sample_is_cleaned_and_a_small_source_repeats_up_to_its_limit(tmp_path):
    source = corpora.write_sources(
        tmp_path,
        big=corpora.COMPRESSIONS["gzip"](corpora.jsonl([[f"line {n:05}"] for n in range(1000)])),
        small=corpora.parquet([["line 00001"], ["1234567890"], ["small text"], ["small text"]]),
    )
    settings = {"dedup": "exact", "min_letter_share": 0.3, "sampling": "unimax", "max_epochs": 3}
    config, text, drawn = sample_of(tmp_path, source=source, **settings)
    assert drawing.quotas(np.array(drawn.sizes), config).tolist() == [9980, 30]
    assert [line for line in text.lines if "line" not in line] == ["▁small▁text"] * 3
    assert drawn.drawn["small"].lines == 3


def test_a_large_sample_keeps_few_lines_whole_and_counts_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(words, "_RUNNING_TEXT_BYTES", 9000)
    (path := tmp_path / "rain.txt").write_text("Rain fell\n" * 10_000)
    _, text, _ = sample_of(tmp_path, input_file=path)
    assert len(text.lines) == pytest.approx(1000, rel=0.1)
    assert text.words == dict.fromkeys(["▁rain", "▁fell"], 10_000 - len(text.lines))
