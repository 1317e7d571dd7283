"""`python -m benchmarks.pretraining --text=FILE`: memory, on large and on awkward input."""

import re
import shutil
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.measuring import (
    SHARDMILL,
    Cost,
    machine,
    measure,
    parser_for,
)
from benchmarks.texts import write_corpus

MB = 1_000_000


class Bench:
    def __init__(self, text: Path, disk: Path, ram: Path) -> None:
        self.text, self.disk, self.ram = text, disk, ram
        self.albert = hf_hub_download("albert/albert-base-v2", "spiece.model")

    def corpus(self, size: int) -> Path:
        path = self.disk / f"{size}.txt"
        return path if path.exists() else write_corpus(self.text, path, size)

    def ours(self, corpus: Path, *flags: str) -> Cost:
        out = self.ram / "ours"
        paths = (f"--input_file={corpus}", f"--output_dir={out}")
        cost = measure([*SHARDMILL, "prepare_pretraining", *paths, "--objective=nsp", *flags])
        shutil.rmtree(out)
        return cost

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


def main() -> None:
    parser = parser_for(__doc__, ["memory", "awkward"], ram_gb=8)
    parser.add_argument("--text", type=Path, required=True, help="English, a sentence per line")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as disk,
        tempfile.TemporaryDirectory(dir=arguments.ram_disk) as ram,
    ):
        bench = Bench(arguments.text, Path(disk), Path(ram))
        bench.ours(bench.corpus(100_000), f"--tokenizer={bench.albert}")  # This may compile.
        print(machine())
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
