"""`python -m benchmarks.pretraining --text=FILE`: shardmill beside Model Garden's script."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.measuring import (
    SHARDMILL,
    Cost,
    machine,
    measure,
    median_cost,
    median_of,
    parser_for,
)
from benchmarks.texts import TINY_CORPUS, write_corpus

MB = 1_000_000
GARDEN = (sys.executable, "-m", "official.nlp.data.create_pretraining_data")


class Bench:
    def __init__(self, text: Path, disk: Path, ram: Path, repeats: int) -> None:
        self.text, self.disk, self.ram, self.repeats = text, disk, ram, repeats
        self.albert = hf_hub_download("albert/albert-base-v2", "spiece.model")
        self.bert = hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")
        self.tiny = disk / "tiny.txt"
        self.tiny.write_text(TINY_CORPUS)

    def corpus(self, size: int) -> Path:
        path = self.disk / f"{size}.txt"
        return path if path.exists() else write_corpus(self.text, path, size)

    def ours(self, corpus: Path, *flags: str) -> Cost:
        """The cost's `output` is the number of examples."""
        out = self.ram / "ours"
        paths = (f"--input_file={corpus}", f"--output_dir={out}")
        cost = measure([*SHARDMILL, "prepare_pretraining", *paths, "--objective=nsp", *flags])
        examples = json.loads((out / "meta_data.json").read_text())["train_data_size"]
        shutil.rmtree(out)
        return Cost(cost.cpu_seconds, cost.wall_seconds, cost.peak_mb, str(examples))

    def garden(self, corpus: Path, *flags: str) -> Cost:
        out = self.ram / "garden.tfrecord"
        masking = ("--do_whole_word_mask", "--max_ngram_size=3")
        cost = measure(
            [*GARDEN, f"--input_file={corpus}", f"--output_file={out}", *masking, *flags]
        )
        (examples,) = re.findall(r"Wrote (\d+) total", cost.output)
        out.unlink()
        return Cost(cost.cpu_seconds, cost.wall_seconds, cost.peak_mb, examples)

    def speed(self) -> None:
        print("\n| examples per CPU-second | shardmill | Model Garden | ratio |\n|---|--:|--:|--:|")
        albert = ("--tokenization=SentencePiece", f"--sp_model_file={self.albert}")
        self._compare("SentencePiece", 512, 77, self.albert, *albert)
        self._compare("WordPiece", 128, 20, self.bert, f"--vocab_file={self.bert}")

    def _compare(self, kind: str, length: int, slots: int, vocab: str, *theirs: str) -> None:
        shared = (f"--max_seq_length={length}", f"--max_predictions_per_seq={slots}")
        shared_flags = (*shared, "--dupe_factor=10")
        ours = (*shared_flags, f"--tokenizer={vocab}", "--num_workers=2")
        rates = []
        for run, flags, size in (
            (self.ours, ours, 200 * MB),
            (self.garden, (*shared_flags, *theirs), 2 * MB),
        ):
            start_up = median_of([run(self.tiny, *flags) for _ in range(3)])
            whole = median_of([run(self.corpus(size), *flags) for _ in range(self.repeats)])
            examples = int(whole.output) - int(start_up.output)
            rates.append(examples / whole.net_of(start_up).cpu_seconds)
        figures = f"{rates[0]:,.0f} | {rates[1]:,.0f} | {rates[0] / rates[1]:.0f}"
        print(f"| {kind}, length {length} | {figures} |")

    def scaling(self) -> None:
        print("\n| workers | slowest round | fastest | start-up | net | speed-up |")
        print("|---|--:|--:|--:|--:|--:|")
        tiny, corpus, flag = self.tiny, self.corpus(200 * MB), f"--tokenizer={self.albert}"
        cases = [(text, f"--num_workers={n}") for n in (1, 2) for text in (tiny, corpus)]
        # Taking turns spreads a shared machine's slow spells over both sides.
        rounds = [[self.ours(text, flag, n) for text, n in cases] for _ in range(self.repeats)]
        # Such spells only ever add time, so the fastest round is the least disturbed.
        columns = [sorted(cost.wall_seconds for cost in col) for col in zip(*rounds, strict=True)]
        costs = [column[0] for column in columns]
        alone = costs[1] - costs[0]
        for workers, (start_up, whole) in enumerate((costs[:2], costs[2:]), 1):
            net = whole - start_up
            seconds = (columns[2 * workers - 1][-1], whole, start_up, net)
            print(f"| {workers} | {' | '.join(f'{s:.1f}' for s in seconds)} | {alone / net:.2f} |")

    def memory(self) -> None:
        print("\n| peak MB of a process | 100 MB of text | 1 GB of text | growth |")
        print("|---|--:|--:|--:|")
        flags = (f"--tokenizer={self.albert}", "--dupe_factor=1", "--num_workers=2")
        for title, extra in (("default shards", ()), ("`--num_shards=1`", ("--num_shards=1",))):
            small, large = (
                self.ours(self.corpus(size), *flags, *extra).peak_mb
                for size in (100 * MB, 1000 * MB)
            )
            print(f"| {title} | {small:.0f} | {large:.0f} | {large / small - 1:.0%} |")

    def awkward(self) -> None:
        print("\n| awkward input | seconds | peak MB of a process |\n|---|--:|--:|")
        text, path = self.corpus(200 * MB).read_bytes(), self.disk / "awkward.txt"
        for title, data in (
            ("200 MB with no blank line", re.sub(rb"\n\s*\n", b"\n", text)),
            ("one line of 50 MB", text[: 50 * MB].replace(b"\n", b" ")),
            ("one word of 50 MB", re.sub(rb"\s", b"", text[: 62 * MB])[: 50 * MB]),
        ):
            path.write_bytes(data)
            cost = self.ours(path, f"--tokenizer={self.albert}", "--dupe_factor=1")
            print(f"| {title} | {cost.wall_seconds:.1f} | {cost.peak_mb:.0f} |")

    def latency(self) -> None:
        flags = ("--tokenizer=albert/albert-base-v2",)
        cost = median_cost(lambda: self.ours(self.corpus(100_000), *flags), 5)
        print(f"\nA 100 kB job takes {cost.wall_seconds:.1f} s from start to finish.")


def main() -> None:
    parser = parser_for(__doc__, ["speed", "scaling", "memory", "awkward", "latency"], ram_gb=8)
    parser.add_argument("--text", type=Path, required=True, help="English, a sentence per line")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as disk,
        tempfile.TemporaryDirectory(dir=arguments.ram_disk) as ram,
    ):
        bench = Bench(arguments.text, Path(disk), Path(ram), arguments.repeats)
        for vocab in (bench.albert, bench.bert):  # Fills the cache of compiled code.
            bench.ours(bench.corpus(100_000), f"--tokenizer={vocab}")
        print(machine())
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
