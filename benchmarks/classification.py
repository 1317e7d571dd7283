"""`python -m benchmarks.classification --mrpc=DIR`: memory at ten times the rows."""

import tempfile
from pathlib import Path

from benchmarks.measuring import SHARDMILL, machine, measure, parser_for
from benchmarks.texts import write_pairs

PAIRS = 400_000


def peak_mb(mrpc: Path, count: int) -> float:
    with tempfile.TemporaryDirectory() as home:
        write_pairs(mrpc / "train.tsv", Path(home, "train.tsv"), count)
        paths = f"--data_dir={home}", f"--output_dir={home}/out"
        flags = "--task_name=MRPC", "--tokenizer=google-bert/bert-base-uncased", "--num_workers=2"
        return measure([*SHARDMILL, "prepare_glue", *paths, *flags]).peak_mb


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--mrpc", type=Path, required=True, help="GLUE's MRPC folder")
    mrpc = parser.parse_args().mrpc
    _, small, large = (peak_mb(mrpc, count) for count in (1000, PAIRS, 10 * PAIRS))
    print(
        f"{machine()}\n\n| | {PAIRS:,} pairs | {10 * PAIRS:,} pairs | growth |\n|---|--:|--:|--:|"
    )
    print(f"| peak MB of a process | {small:.0f} | {large:.0f} | {large / small - 1:.0%} |")


if __name__ == "__main__":
    main()
