"""`python -m benchmarks.languages --corpus=FOLDER`: each step in seven languages, and cleaning."""

import contextlib
import dataclasses
import itertools
import json
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import shardmill
from benchmarks.measuring import SHARDMILL, Cost, machine, measure, median_of, parser_for
from benchmarks.texts import TINY_CORPUS, fresh_copies, write_corpus
from shardmill import files
from shardmill.curation import minhash
from shardmill.dataset.records import encode_records
from shardmill.features.documents import pack
from shardmill.features.masked_lm import pretraining_schema
from shardmill.readers.corpora.detecting import detect_format
from shardmill.readers.corpora.filters import filtered
from shardmill.readers.corpora.reading import read_documents
from shardmill.readers.corpora.sentences import split_sentences
from shardmill.tasks.pretraining.block_schedule import ScheduleSlice
from shardmill.tasks.pretraining.examples import PretrainingExamples
from shardmill.tokenization.words import find_word_starts

MB = 1_000_000
LANGUAGES = ("en", "de", "ar", "hi", "ja", "zh", "th")


def write_raw(text: str, path: Path, joiner: str = " ") -> Path:
    """Writes JSON Lines whose paragraphs have five of the text's lines each."""
    with path.open("w", encoding="utf-8") as out:
        for lines in (one.split("\n") for one in text.strip().split("\n\n")):
            paragraphs = (joiner.join(lines[at : at + 5]) for at in range(0, len(lines), 5))
            out.write(json.dumps({"text": "\n".join(paragraphs)}, ensure_ascii=False) + "\n")
    return path


def shared_vocabulary(corpus: Path, folder: Path) -> Path:
    sources = {language: corpus / f"{language}.txt" for language in LANGUAGES}
    mix = {"source": sources, "sampling": "temperature", "vocab_size": 32000}
    shardmill.train_vocab(shardmill.VocabConfig(output_dir=folder, **mix))
    return folder


def time_steps(config: shardmill.PretrainingConfig, language: str) -> dict[str, float]:
    """Returns the CPU-seconds of each step on one file, starting with an empty word cache."""
    seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def step(name: str) -> Iterator[None]:
        started = time.process_time()
        yield
        seconds[name] = seconds.get(name, 0) + time.process_time() - started

    tokenizer, packs = shardmill.load_tokenizer(config.tokenizer), []
    (file,) = files.describe([str(config.input_file)])
    with step("reading JSON Lines"):
        (extent,) = detect_format(file, config).extents(1 << 30)
        passages = list(read_documents(extent, config))
    for documents in passages:
        with step("all filters"):
            filtered(documents, config)
        with step("exact fingerprints"):
            minhash.digests(documents.sentences, documents.first_sentences)
        with step("MinHash"):
            minhash.min_hashes(documents.sentences, documents.first_sentences)
        with step("splitting sentences"):
            documents = split_sentences(documents, [language] * len(documents))
        with step("tokenizing"):
            tokens = tokenizer.encode_batch(documents.sentences)
        with step("finding words"):
            starts = find_word_starts(tokenizer, documents.sentences, tokens)
        packs.append(pack(tokens.ids, starts, tokens.bounds, documents.first_sentences)[0])
    with step("a pass of examples"):
        packed, zero = np.concatenate(packs), np.zeros(1, np.int64)
        whole = {0: ScheduleSlice(zero, zero, zero)}
        examples = PretrainingExamples(
            config, tokenizer, packed, np.array([0, len(packed)]), whole, 0
        )
        for first in range(0, len(examples), 512):
            batch = examples.batch(first, min(first + 512, len(examples)))
            encode_records(pretraining_schema(512, config.predictions), batch.columns)
    return seconds


@dataclasses.dataclass
class Bench:
    corpus: Path
    home: Path
    repeats: int

    def steps(self) -> None:
        paths = {language: self.corpus / f"{language}.txt" for language in LANGUAGES}
        vocab = shared_vocabulary(self.corpus, self.home / "vocab")
        limits = {"min_document_chars": 20, "min_letter_share": 0.5, "max_repeated_lines": 0.3}
        rates = {}
        for language, path in paths.items():
            joiner = "" if language in ("ja", "zh") else " "
            raw = write_raw(path.read_text(encoding="utf-8"), self.home / "raw.jsonl", joiner)
            config = shardmill.PretrainingConfig(
                input_file=raw, tokenizer=vocab, output_dir="unused", **limits
            )
            rounds = [time_steps(config, language) for _ in range(self.repeats + 1)][1:]
            seconds = {name: np.median([one[name] for one in rounds]) for name in rounds[0]}
            seconds["all of these"] = sum(seconds.values())
            rates[language] = {name: path.stat().st_size / MB / s for name, s in seconds.items()}
        print(f"\n| MB per CPU-second | {' | '.join(rates)} |\n|---|{'--:|' * len(rates)}")
        for name in rates["en"]:
            cells = (f"{own[name]:,.{int(own[name] < 10)}f}" for own in rates.values())
            print(f"| {name} | {' | '.join(cells)} |")

    def raw(self) -> None:
        plain = write_corpus(self.corpus / "en.txt", self.home / "plain.txt", 200 * MB)
        raw = write_raw(plain.read_text(encoding="utf-8"), self.home / "raw.jsonl")
        cases = [(plain,), (raw, "--split_sentences", "--dedup=exact")]
        print("\n| dupe_factor | plain | raw | ratio |\n|--:|--:|--:|--:|")
        for passes in (1, 10):
            # Taking turns spreads a shared machine's slow spells over both sides.
            rounds = [
                [self._net(*case, f"--dupe_factor={passes}") for case in cases]
                for _ in range(self.repeats)
            ]
            first, second = (median_of(costs).cpu_seconds for costs in zip(*rounds, strict=True))
            print(f"| {passes} | {first:.1f} | {second:.1f} | {second / first:.2f} |")

    def near(self) -> None:
        text = (self.corpus / "en.txt").read_text(encoding="utf-8") + "\n"
        for name, content in (
            ("small", text[:2000]),
            ("large", "".join([text, *itertools.islice(fresh_copies(text, 0.01), 2)])),
        ):
            (self.home / name).mkdir()
            raw = write_raw(content, self.home / name / "documents.jsonl")
        ours = self._net(raw, "--split_sentences=false", "--dedup=near", "--token_budget=1000")
        small, large = (
            measure(
                [sys.executable, "-m", "benchmarks.datatrove_minhash", folder, f"{folder}.work"]
            )
            for folder in (self.home / "small", self.home / "large")
        )
        size, theirs = raw.stat().st_size / MB, large.net_of(small).cpu_seconds
        print(f"\n| {size:.0f} MB | CPU-seconds | MB per CPU-second | removed |\n|---|--:|--:|--:|")
        for title, seconds, removed in (
            ("shardmill", ours.cpu_seconds, ours.output),
            ("datatrove", theirs, re.findall(r"removed (\d+)", large.output)[-1]),
        ):
            print(f"| {title} | {seconds:.1f} | {size / seconds:.2f} | {int(removed):,} |")
        print(f"\nshardmill is {theirs / ours.cpu_seconds:.0f} times as fast.")

    def memory(self) -> None:
        """Short documents make the most fingerprints for their size."""
        print("\n| MB of text | documents | peak MB of a process |\n|--:|--:|--:|")
        words = (self.corpus / "en.txt").read_text(encoding="utf-8").split()
        rng, path = np.random.default_rng(0), self.home / "short.txt"
        for count in (200_000, 2_000_000):
            with path.open("w", encoding="utf-8") as out:
                for places in rng.integers(0, len(words) - 10, (count, 8)).tolist():
                    out.write(" ".join(w for at in places for w in words[at : at + 10]) + "\n\n")
            flags = ("--input_format=sentences", "--dedup=near", "--token_budget=1000")
            cost = self._build(path, *flags)
            print(f"| {path.stat().st_size // MB:,} | {count:,} | {cost.peak_mb:.0f} |")

    def _net(self, path: Path, *flags: str) -> Cost:
        tiny = self.home / "tiny.txt"
        tiny.write_text(TINY_CORPUS)
        start_up = median_of([self._build(tiny, *flags) for _ in range(2)])
        return self._build(path, *flags).net_of(start_up)

    def _build(self, path: Path, *flags: str) -> Cost:
        """The cost's `output` is the number of copies removed."""
        out = self.home / "out"
        paths = (f"--input_file={path}", "--tokenizer=albert/albert-base-v2", f"--output_dir={out}")
        cost = measure([*SHARDMILL, "prepare_pretraining", *paths, "--num_workers=2", *flags])
        dropped = json.loads((out / "meta_data.json").read_text())["splits"]["train"]["dropped"]
        shutil.rmtree(out)
        copies = sum(count for reason, count in dropped.items() if "duplicate" in reason)
        return dataclasses.replace(cost, output=str(copies))


def main() -> None:
    parser = parser_for(__doc__, ["steps", "raw", "near", "memory"], ram_gb=8)
    parser.add_argument("--corpus", type=Path, required=True, help="has en.txt, de.txt and so on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.ram_disk) as home:
        bench = Bench(arguments.corpus, Path(home), arguments.repeats)
        bench._build(
            arguments.corpus / "de.txt", "--dedup=near"
        )  # Fills the cache of compiled code.
        print(machine())
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
