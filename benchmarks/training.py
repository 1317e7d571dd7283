"""`python -m benchmarks.training --mrpc=DIR`: the trainer beside `transformers`, and its input."""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import SHARDMILL, machine, measure
from benchmarks.texts import write_pairs
from shardmill.dataset.reading import Split, open_dataset
from shardmill.training.feeding.batches import batches
from shardmill.training.feeding.order import is_small

MODEL, BATCH, UPDATES = "google/bert_uncased_L-2_H-128_A-2", 32, 200
FEATURES = ("input_ids", "input_mask", "segment_ids", "label_ids")
LARGE_PAIRS, FED_EXAMPLES = 500_000, 100_000


def prepare(folder: Path, out: Path) -> Split:
    flags = (f"--data_dir={folder}", f"--tokenizer={MODEL}", f"--output_dir={out}")
    measure([*SHARDMILL, "prepare_glue", "--task_name=MRPC", *flags])
    return open_dataset(str(out)).splits("train")[0]


def ours(split: Split, out: Path) -> float:
    flags = (f"--data_dir={split.root}", f"--init_checkpoint={MODEL}", f"--output_dir={out}")
    length = (f"--num_train_steps={UPDATES}", f"--eval_steps={UPDATES}")
    said = measure([*SHARDMILL, "train", *flags, *length]).output
    return float(re.findall(r"Update .* ([\d,.]+) examples/s", said)[-1].replace(",", ""))


def theirs(split: Split, path: Path) -> float:
    stream = batches(split, FEATURES, BATCH, seed=12345)
    np.savez(path, **next(stream.batch(UPDATES).as_numpy_iterator()))
    said = measure([sys.executable, "-m", "benchmarks.torch_trainer", MODEL, path]).output
    return float(said.split()[-1])


def fed(split: Split, start: int = 0) -> tuple[float, float]:
    """Returns the seconds to the first batch, and then the examples a second."""
    started = time.monotonic()
    stream = iter(batches(split, FEATURES, BATCH, seed=0, start=start))
    next(stream)
    first = time.monotonic()
    for _ in range(FED_EXAMPLES // BATCH):
        next(stream)
    return first - started, FED_EXAMPLES / (time.monotonic() - first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mrpc", type=Path, required=True, help="GLUE's MRPC folder")
    mrpc = parser.parse_args().mrpc
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        disk = Path(name)
        small = prepare(mrpc, disk / "small")
        rate, peer = ours(small, disk / "run"), theirs(small, disk / "batches.npz")
        print("\n| examples a second | shardmill | transformers | ratio |\n|---|--:|--:|--:|")
        print(f"| BERT-Tiny | {rate:,.0f} | {peer:,.0f} | {rate / peer:.2f} |")

        (disk / "pairs").mkdir()
        write_pairs(mrpc / "train.tsv", disk / "pairs" / "train.tsv", LARGE_PAIRS)
        large = prepare(disk / "pairs", disk / "large")
        assert not is_small(large)
        print("\n| input | seconds to the first batch | examples a second | times BERT-Tiny's |")
        print("|---|--:|--:|--:|")
        for title, split, start in (
            ("MRPC, held in memory", small, 0),
            (f"{LARGE_PAIRS:,} pairs, read in runs", large, 0),
            ("the same, resumed after a billion examples", large, 10**9),
        ):
            wait, supply = fed(split, start)
            print(f"| {title} | {wait:.1f} | {supply:,.0f} | {supply / rate:.0f} |")


if __name__ == "__main__":
    main()
