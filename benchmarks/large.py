"""`python -m benchmarks.large --text=FILE`: a 5 GB build that is killed once, and a 10 TB plan."""

import argparse
import functools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.dumps import into
from benchmarks.measuring import SHARDMILL, Cost, machine, measure, median_cost
from benchmarks.simulated_corpus import window_receipt
from benchmarks.texts import write_corpus
from shardmill.beam_runner.importing import CORE_ONLY

FILE_BYTES, FILES = 500_000_000, 10
PLANNED = [(10_000, "auto"), (10_000, "sentences"), (100_000, "sentences")]
LINKED_BYTES, _MOST_LINKS = 100_000_000, 50_000


class Bench:
    def __init__(self, text: Path, disk: Path) -> None:
        self.text, self.disk, self.out = text, disk, disk / "out"
        self.albert = hf_hub_download("albert/albert-base-v2", "spiece.model")

    def build(self, corpus: Path, *flags: str, kill_at: Path | None = None) -> Cost:
        paths = (f"--input_file={corpus}", f"--tokenizer={self.albert}", f"--output_dir={self.out}")
        command = [*SHARDMILL, "prepare_pretraining", *paths, "--dupe_factor=1", "--num_workers=2"]
        return measure([*command, *flags], kill_at)

    def finish(self) -> tuple[int, int]:
        """Returns the dataset's examples and bytes, and removes it."""
        train = json.loads((self.out / "meta_data.json").read_text())["splits"]["train"]
        shutil.rmtree(self.out)
        return train["examples"], sum(shard["bytes"] for shard in train["shards"])

    def interrupted(self) -> None:
        (corpus := self.disk / "corpus").mkdir()
        first = write_corpus(self.text, corpus / "0.txt", FILE_BYTES)
        for number in range(1, FILES):
            shutil.copy(first, corpus / f"{number}.txt")
        for _ in range(2):  # The first also fills the cache of compiled code.
            start_up = self.build(write_corpus(self.text, self.disk / "tiny.txt", 1000))
            self.finish()

        print("\n| text | examples | GB written | CPU-seconds | MB per CPU-second | peak MB |")
        print("|---|--:|--:|--:|--:|--:|")

        def row(title: str, size: int, *costs: Cost) -> None:
            seconds = sum(cost.net_of(start_up).cpu_seconds for cost in costs)
            (examples, written), peak = self.finish(), max(cost.peak_mb for cost in costs)
            figures = (
                f"{written / 1e9:.2f} | {seconds:.0f} | {size / 1e6 / seconds:.1f} | {peak:.0f}"
            )
            print(f"| {title} | {examples:,} | {figures} |", flush=True)

        row("500 MB, before", FILE_BYTES, self.build(first))
        killed = self.build(corpus, kill_at=self.out / ".shardmill-work/receipts/write/20")
        resumed = self.build(corpus)
        row("5 GB, killed once", FILES * FILE_BYTES, killed, resumed)
        row("500 MB, after", FILE_BYTES, self.build(first))
        print("", *(line for line in resumed.output.splitlines() if "Resuming" in line), sep="\n")
        print(self.build(corpus, "--dry_run").output, flush=True)
        shutil.rmtree(corpus)

    def planning(self) -> None:
        """The files are links, since nothing reads more than a few windows of each."""
        window = window_receipt(self.text, self.albert, str(self.disk / "window"))
        (receipt := self.disk / "receipt.json").write_text(json.dumps(window))
        (corpus := self.disk / "links").mkdir()
        # A command on the local runner also leaves out Beam's optional modules.
        program = ["env", f"{CORE_ONLY}=1", "OPENBLAS_NUM_THREADS=1", sys.executable, "-m"]
        print("\n| TB | files | format | units | parts | kB of plan | seconds | peak MB |")
        print("|--:" * 8 + "|")
        for count, input_format in PLANNED:
            for number in range(len(os.listdir(corpus)), count):
                if number % _MOST_LINKS == 0:
                    original = write_corpus(self.text, self.disk / str(number), LINKED_BYTES)
                    os.truncate(original, LINKED_BYTES)
                (corpus / f"{number:06d}.txt").hardlink_to(original)
            arguments = (corpus, input_format, self.albert, receipt, self.out)
            command = [*program, "benchmarks.simulated_corpus", *arguments]
            repeats = 1 if input_format == "auto" else 3
            cost = median_cost(functools.partial(into, self.out, command), repeats)
            _print_plan(count, input_format, cost)
        _print_plan(count, f"{input_format}, resumed", measure(command))
        paths = (
            f"--input_file={corpus}",
            f"--tokenizer={self.albert}",
            f"--output_dir={self.out}2",
        )
        cost = measure([*SHARDMILL, "prepare_pretraining", *paths, "--dry_run"])
        print(f"\nIts dry run takes {cost.wall_seconds:.1f} s and {cost.peak_mb:.0f} MB.")


def _print_plan(count: int, title: str, cost: Cost) -> None:
    counts = " | ".join(f"{n:,}" for n in json.loads(cost.output.splitlines()[-1]))
    print(
        f"| {count * LINKED_BYTES // 10**12} | {count:,} | {title} | {counts} | "
        f"{cost.wall_seconds:.1f} | {cost.peak_mb:,.0f} |",
        flush=True,
    )


def main() -> None:
    sections = ["interrupted", "planning"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="English, a sentence per line")
    parser.add_argument("--disk", help="a folder with 20 GB free; by default the temporary one")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.disk) as disk:
        print(machine())
        for section in arguments.only:
            getattr(Bench(arguments.text, Path(disk)), section)()


if __name__ == "__main__":
    main()
