import unicodedata

import sentencepiece

import shardmill
from shardmill import files
from shardmill.readers import corpus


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


def test_hindi_survives_the_round_trip(data, tmp_path):
    text = data / "corpus" / "hi.txt"
    config = shardmill.VocabConfig(input_file=text, output_dir=tmp_path, vocab_size=4000)
    tokenizer = shardmill.train_vocab(config)
    line = next(line for line in text.read_text().splitlines() if "\u094d" in line)
    spelled = "".join(tokenizer.pieces[token] for token in tokenizer.encode(line).ids)
    assert spelled.replace("▁", " ").split() == unicodedata.normalize("NFKC", line).split()


def test_a_size_that_the_text_cannot_give(run, manual, tmp_path):
    flags = {"input_file": manual, "output_dir": tmp_path}
    assert "yields at most" in run("train_vocab", vocab_size=90000, **flags).error
    assert "characters alone need" in run("train_vocab", vocab_size=10, **flags).error


def test_the_sample_is_bounded_and_comes_from_all_over(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_SAMPLED_WINDOWS", 20)
    path = tmp_path / "numbers.txt"
    path.write_text("".join(f"{number:09d}\n" for number in range(1_000_000)))
    numbers = [int(line) for line in corpus.sample_lines(files.describe([str(path)]), 50_000, 0)]
    assert 45_000 < 10 * len(numbers) < 55_000
    assert {number // 250_000 for number in numbers} == {0, 1, 2, 3}
    assert len(set(numbers)) == len(numbers)
