"""Pretraining data, beside Model Garden's script and beside tokenizers alone."""

import functools
import re
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

import shardmill
from benchmarks.measuring import measure
from benchmarks.speed.bench import MB, Bench, Row, Rows, row
from benchmarks.texts import fresh_copies, unseen_copies

GARDEN = (sys.executable, "-m", "official.nlp.data.create_pretraining_data")


def static(bench: Bench) -> Rows:
    albert = ("--tokenization=SentencePiece", f"--sp_model_file={bench.albert}")
    yield from _static(bench, "SentencePiece", 512, 77, bench.albert, *albert)
    yield from _static(bench, "WordPiece", 128, 20, bench.bert, f"--vocab_file={bench.bert}")


def _static(bench: Bench, kind: str, length: int, slots: int, vocab: Path, *theirs: str) -> Rows:
    shared = f"--max_seq_length={length}", f"--max_predictions_per_seq={slots}", "--dupe_factor=10"

    def ours(own: Bench, text: Path) -> float:
        return own.pretrain(text, vocab, "--objective=nsp", *shared).cpu_seconds

    def garden(text: Path) -> tuple[int, float]:
        paths = f"--input_file={text}", f"--output_file={bench.out}.tfrecord"
        cost = measure(
            [*GARDEN, *paths, "--do_whole_word_mask", "--max_ngram_size=3", *shared, *theirs]
        )
        return int(re.findall(r"Wrote (\d+) total", cost.output)[0]), cost.cpu_seconds

    garden(bench.tiny)
    (few, start), (many, whole) = garden(bench.tiny), garden(bench.corpus("en", 2 * MB))
    rate = (many - few) / (whole - start)
    works = f"Static, English, {kind}, length {length}", "The same, to a disk"
    for work, own in zip(works, (bench, bench.on_disk()), strict=True):
        texts = bench.tiny, bench.corpus("en", 200 * MB)
        start, whole = bench.in_turns(*(functools.partial(ours, own, text) for text in texts))
        yield row(work, own.count("examples") / (whole - start), "Model Garden", rate, "examples")


def dynamic(bench: Bench) -> Rows:
    beside = functools.partial(_dynamic, bench, "sentencepiece")
    yield beside("English", bench.corpus("en", 400 * MB), bench.albert)
    hindi = bench.home / "hindi"
    only = {"input_file": bench.data / "corpus" / "hi.txt", "vocab_size": 8000}
    shardmill.train_vocab(shardmill.VocabConfig(output_dir=hindi, **only))
    yield beside("Hindi, its own vocabulary", bench.corpus("hi", 600 * MB), hindi / "spiece.model")
    for title, language, size, copies in (
        ("Hindi", "hi", 600, fresh_copies),
        ("Hindi, no word shared", "hi", 100, unseen_copies),
        ("Arabic", "ar", 200, fresh_copies),
        ("Arabic, no word shared", "ar", 50, unseen_copies),
        ("Chinese, no word shared", "zh", 100, unseen_copies),
        ("Japanese, no word shared", "ja", 100, unseen_copies),
        ("Thai, no word shared", "th", 50, unseen_copies),
    ):
        yield beside(title, bench.corpus(language, size * MB, copies), bench.seven_languages)


def beside_fast_tokenizers(bench: Bench) -> Rows:
    for title, peer, name in (
        ("WordPiece", "tokie", "google-bert/bert-base-uncased"),
        ("byte-level BPE", "gigatoken", "FacebookAI/roberta-base"),
    ):
        tokenizer = Path(hf_hub_download(name, "tokenizer.json"))
        yield _dynamic(bench, peer, f"English, {title}", bench.corpus("en", 200 * MB), tokenizer)


def _dynamic(bench: Bench, peer: str, title: str, text: Path, tokenizer: Path) -> Row:
    def ours(text: Path) -> float:
        return bench.pretrain(text, tokenizer, "--masking=dynamic").cpu_seconds

    def theirs() -> float:
        command = sys.executable, "-m", "benchmarks.peers", peer, read, tokenizer, bench.home
        return float(measure(command).output.split()[-1])

    read = text
    if peer == "sentencepiece":  # It has no cache, so a part of the text gives the same rate.
        with text.open("rb") as stream:
            (read := bench.home / "part.txt").write_bytes(b"".join(stream.readlines(40 * MB)))

    start, whole, bare = bench.in_turns(lambda: ours(bench.tiny), lambda: ours(text), theirs)
    size, part = (path.stat().st_size / MB for path in (text, read))
    return row(f"Dynamic, {title}", size / (whole - start), f"`{peer}`", part / bare, "MB")
