"""The inputs that the rows share, and how a row is measured."""

import dataclasses
import functools
import json
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download

import shardmill
from benchmarks.languages import shared_vocabulary
from benchmarks.measuring import SHARDMILL, Cost, measure
from benchmarks.texts import TINY_CORPUS, fresh_copies, write_corpus

MB = 1_000_000
Row = tuple[str, str, str, str, str]
Rows = Iterator[Row]


def row(work: str, ours: float, peer: str, theirs: float, unit: str) -> Row:
    def shown(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    return work, f"{shown(ours)} {unit}", peer, shown(theirs), shown(ours / theirs)


@dataclasses.dataclass
class Bench:
    """`home` is for inputs, and `out`, on a RAM disk, for one dataset at a time."""

    data: Path
    home: Path
    out: Path
    repeats: int

    def __post_init__(self) -> None:
        self.albert = Path(hf_hub_download("albert/albert-base-v2", "spiece.model"))
        self.bert = Path(hf_hub_download("google-bert/bert-base-uncased", "vocab.txt"))
        self.tiny = self.home / "tiny.txt"
        self.tiny.write_text(TINY_CORPUS)

    def on_disk(self) -> "Bench":
        return dataclasses.replace(self, out=self.home / "out")

    @functools.cached_property
    def seven_languages(self) -> Path:
        return shared_vocabulary(self.data / "corpus", self.home / "vocab") / "spiece.model"

    def corpus(self, language: str, size: int, copies=fresh_copies) -> Path:
        path = self.home / f"{language}-{size}-{copies.__name__}.txt"
        source = self.data / "corpus" / f"{language}.txt"
        return path if path.exists() else write_corpus(source, path, size, copies)

    def build(self, command: str, *flags: object, workers: int = 1, program=SHARDMILL) -> Cost:
        shutil.rmtree(self.out, ignore_errors=True)
        return measure(
            [*program, command, *flags, f"--output_dir={self.out}", f"--num_workers={workers}"]
        )

    def pretrain(self, text: object, tokenizer: object, *flags: str, **options) -> Cost:
        paths = f"--input_file={text}", f"--tokenizer={tokenizer}"
        return self.build("prepare_pretraining", *paths, *flags, **options)

    def in_process(self, prepare: Callable, config: type, **settings: object) -> float:
        """Returns the CPU-seconds of a build on one worker, which empties its word cache."""
        shutil.rmtree(self.out, ignore_errors=True)
        options, started = shardmill.RunOptions(num_workers=1, progress=False), time.process_time()
        prepare(config(output_dir=self.out, **settings), options)
        return time.process_time() - started

    def count(self, what: str) -> int:
        splits = json.loads((self.out / "meta_data.json").read_text())["splits"].values()
        return sum(split[what] for split in splits)

    def in_turns(self, *runs: Callable[[], float]) -> list[float]:
        """Returns each one's median. They take turns, since a shared machine has slow spells."""
        rounds = [[run() for run in runs] for _ in range(self.repeats)]
        return list(map(statistics.median, zip(*rounds, strict=True)))
