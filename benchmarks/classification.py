"""`python -m benchmarks.classification --mrpc=DIR`: shardmill beside BERT's converter."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.measuring import SHARDMILL, Cost, machine, measure, median_cost, parser_for
from benchmarks.texts import write_pairs

PAIRS, PEER_PAIRS = 400_000, 40_000


class Bench:
    def __init__(self, mrpc: Path, disk: Path, repeats: int) -> None:
        self.mrpc, self.disk, self.repeats = mrpc, disk, repeats
        self.vocab = hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")
        self.albert = hf_hub_download("albert/albert-base-v2", "spiece.model")

    def pairs(self, count: int) -> Path:
        folder = self.disk / str(count)
        if not folder.exists():
            folder.mkdir()
            write_pairs(self.mrpc / "train.tsv", folder / "train.tsv", count)
        return folder

    def ours(self, folder: Path, *flags: str) -> Cost:
        out = self.disk / "ours"
        paths = (f"--data_dir={folder}", f"--tokenizer={self.vocab}", f"--output_dir={out}")
        cost = measure([*SHARDMILL, "prepare_glue", "--task_name=MRPC", *paths, *flags])
        assert not json.loads((out / "meta_data.json").read_text())["splits"]["train"]["dropped"]
        shutil.rmtree(out)
        return cost

    def on_workers(self, count: int) -> Cost:
        return self.ours(self.pairs(count), "--num_workers=2")

    def with_albert(self, count: int) -> Cost:
        return self.ours(self.pairs(count), "--num_workers=2", f"--tokenizer={self.albert}")

    def bert(self, count: int) -> Cost:
        arguments = (self.pairs(count), self.vocab, self.disk / "bert.tf_record")
        return measure([sys.executable, "-m", "benchmarks.bert_converter", *arguments])

    def speed(self) -> None:
        rates = []
        for run, count in (
            (self.on_workers, PAIRS),
            (self.with_albert, PAIRS),
            (self.bert, PEER_PAIRS),
        ):
            start_up, whole = (
                median_cost(lambda: run(n), self.repeats)  # noqa: B023
                for n in (1, count)
            )
            rates.append((count - 1) / whole.net_of(start_up).cpu_seconds)
        print("\n| pairs per CPU-second | shardmill | BERT, WordPiece | ratio |\n|---|--:|--:|--:|")
        for kind, rate in zip(("WordPiece", "SentencePiece"), rates, strict=False):
            print(f"| {kind} | {rate:,.0f} | {rates[-1]:,.0f} | {rate / rates[-1]:.0f} |")

    def memory(self) -> None:
        small, large = (self.on_workers(count).peak_mb for count in (PAIRS, 10 * PAIRS))
        print(f"\n| | {PAIRS:,} pairs | {10 * PAIRS:,} pairs | growth |\n|---|--:|--:|--:|")
        print(f"| peak MB of a process | {small:.0f} | {large:.0f} | {large / small - 1:.0%} |")

    def latency(self) -> None:
        cost = median_cost(lambda: self.ours(self.mrpc), 5)
        print(f"\nMRPC takes {cost.wall_seconds:.1f} s from start to finish.")


def main() -> None:
    parser = parser_for(__doc__, ["speed", "memory", "latency"])
    parser.add_argument("--mrpc", type=Path, required=True, help="GLUE's MRPC folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as disk:
        bench = Bench(arguments.mrpc, Path(disk), arguments.repeats)
        bench.ours(arguments.mrpc)  # Fills the cache of compiled code.
        print(machine())
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
