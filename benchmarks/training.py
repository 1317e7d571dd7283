"""`python -m benchmarks.training --glue=DIR`: the trainer beside `transformers`, and its input."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tensorflow.python.summary.summary_iterator import summary_iterator

from benchmarks.measuring import SHARDMILL, machine, measure
from benchmarks.texts import write_pairs
from shardmill.data.opening import open_dataset
from shardmill.dataset.reading import Split
from shardmill.training.devices import bucket_width
from shardmill.training.input_pipeline.batches import batches
from shardmill.training.input_pipeline.order import Grouping, is_small

MODEL, BATCH = "google/bert_uncased_L-2_H-128_A-2", 32
UPDATES = {"SST-2": 600, "MRPC": 344}
FEATURES = ("input_ids", "input_mask", "segment_ids", "label_ids")
LARGE_PAIRS, FED_EXAMPLES, PEERS_UPDATES = 500_000, 100_000, 170
SETTINGS = ("--xla", "TF_NUM_INTEROP_THREADS=1", "TF_NUM_INTRAOP_THREADS=1")
GROUPING = Grouping(BATCH, bucket_width(128))


def prepare(task: str, folder: Path, out: Path) -> Split:
    flags = (f"--data_dir={folder}", f"--tokenizer={MODEL}", f"--output_dir={out}")
    measure([*SHARDMILL, "prepare_glue", f"--task_name={task}", *flags])
    return open_dataset(str(out)).splits("train")[0]


def ours(split: Split, out: Path, updates: int, *words: str) -> tuple[float, float]:
    """Returns the examples a second, once the first tenth has compiled, and the dev accuracy.

    Each word is a flag, or sets a variable.
    """
    flags = [word for word in words if word.startswith("--")]
    variables = [word for word in words if word not in flags]
    paths = (f"--data_dir={split.root}", f"--init_checkpoint={MODEL}", f"--output_dir={out}")
    length = (f"--{name}_steps={updates}" for name in ("num_train", "eval", "save_checkpoints"))
    measure(["env", *variables, *SHARDMILL, "train", *paths, *length, "--overwrite", *flags])
    (events,) = (out / "tensorboard").glob("*tfevents*")
    times = {event.step: event.wall_time for event in summary_iterator(str(events))}
    first, *_, last, _ = (step for step in sorted(times) if step >= updates // 10)
    accuracy = json.loads((out / "eval_results.json").read_text())["accuracy"]
    return BATCH * (last - first) / (times[last] - times[first]), accuracy


def theirs(split: Split, path: Path, grouping: Grouping | None) -> float:
    stream = batches(split, FEATURES, BATCH, seed=12345, grouping=grouping)
    np.savez(path, **next(stream.batch(PEERS_UPDATES).as_numpy_iterator()))
    said = measure([sys.executable, "-m", "benchmarks.torch_trainer", MODEL, path]).output
    return float(said.split()[-1])


def compare(split: Split, disk: Path, updates: int, seeds: int) -> dict[str, str]:
    runs = [
        [ours(split, disk / "run", updates, f"--random_seed={seed}", flag) for seed in range(seeds)]
        for flag in ("--length_buckets", "--nolength_buckets")
    ]
    (rate, score), (fixed, fixed_score) = np.mean(runs, axis=1)
    mixed, grouped = (theirs(split, disk / "batches.npz", one) for one in (None, GROUPING))
    others = {
        "`--length_buckets=false`": fixed,
        "`transformers`, dynamic padding": mixed,
        "`transformers`, on our grouped batches": grouped,
    }
    return {
        "examples a second": f"{rate:,.0f}",
        **{f"times as fast as {name}": f"{rate / own:.2f}" for name, own in others.items()},
        "dev accuracy": f"{score:.3f}",
        "with `--length_buckets=false`": f"{fixed_score:.3f}",
    }


def settings(split: Split, disk: Path, updates: int) -> dict[str, str]:
    default, *others = (
        ours(split, disk / "run", updates // 2, *words)[0] for words in ((), *zip(SETTINGS))
    )
    return {f"`{one}`": f"{own / default:.2f}" for one, own in zip(SETTINGS, others, strict=True)}


def print_table(title: str, columns: list[dict[str, str]]) -> None:
    print(f"\n| {title} | {' | '.join(UPDATES)} |\n|---|--:|--:|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(own[row] for own in columns)} |", flush=True)


def fed(split: Split, start: int = 0) -> tuple[float, float]:
    """Returns the seconds to the first batch, and then the examples a second."""
    started = time.monotonic()
    stream = iter(batches(split, FEATURES, BATCH, seed=0, grouping=GROUPING, start=start))
    next(stream)
    first = time.monotonic()
    for _ in range(FED_EXAMPLES // BATCH):
        next(stream)
    return first - started, FED_EXAMPLES / (time.monotonic() - first)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glue", type=Path, required=True, help="has SST-2 and MRPC")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        disk, mrpc = Path(name), arguments.glue / "MRPC"
        splits = {task: prepare(task, arguments.glue, disk / task) for task in UPDATES}
        runs = [(splits[task], disk, updates) for task, updates in UPDATES.items()]
        print_table("BERT-Tiny", [compare(*run, arguments.seeds) for run in runs])
        print_table("times the defaults' speed", [settings(*run) for run in runs])

        (disk / "pairs").mkdir()
        write_pairs(mrpc / "train.tsv", disk / "pairs" / "train.tsv", LARGE_PAIRS)
        large = prepare("MRPC", disk / "pairs", disk / "large")
        assert not is_small(large)
        print("\n| input | seconds to the first batch | examples a second |")
        print("|---|--:|--:|")
        for title, split, start in (
            ("MRPC, held in memory", splits["MRPC"], 0),
            (f"{LARGE_PAIRS:,} pairs, read in runs", large, 0),
            ("the same, resumed after a billion examples", large, 10**9),
        ):
            wait, supply = fed(split, start)
            print(f"| {title} | {wait:.1f} | {supply:,.0f} |")


if __name__ == "__main__":
    main()
