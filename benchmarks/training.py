"""`python -m benchmarks.training --glue=DIR`: the trainer beside `transformers`, and its input."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import shardmill
from benchmarks.measuring import SHARDMILL, machine, measure
from benchmarks.texts import write_pairs

MODEL, BATCH = "google/bert_uncased_L-2_H-128_A-2", 32
UPDATES = {"SST-2": 600, "MRPC": 344}
LARGE_PAIRS, FED_EXAMPLES, PEERS_UPDATES = 500_000, 100_000, 170
SETTINGS = ("--xla", "--engine=jax")


def prepare(task: str, folder: Path, out: Path) -> Path:
    flags = (f"--data_dir={folder}", f"--tokenizer={MODEL}", f"--output_dir={out}")
    measure([*SHARDMILL, "prepare_glue", f"--task_name={task}", *flags])
    return out


def ours(data: Path, out: Path, updates: int, *flags: str) -> tuple[float, float]:
    """Returns the examples a second, without the updates that compile, and the dev accuracy."""
    paths = (f"--data_dir={data}", f"--init_checkpoint={MODEL}", f"--output_dir={out}")
    length = (f"--{name}_steps={updates}" for name in ("num_train", "eval", "save_checkpoints"))
    measure([*SHARDMILL, "train", *paths, *length, "--overwrite", *flags])
    lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    tokens_a_second = np.median([line["tokens_per_second"] for line in lines])
    train = shardmill.open_dataset(data).manifest["splits"]["train"]
    accuracy = json.loads((out / "eval_results.json").read_text())["accuracy"]
    return tokens_a_second * train["examples"] / train["stats"]["tokens"], accuracy


def theirs(data: Path, *flags: str) -> float:
    flags += (f"--data_dir={data}", f"--init_checkpoint={MODEL}", f"--batch_size={BATCH}")
    program = (sys.executable, "-m", "benchmarks.torch_trainer", f"--updates={PEERS_UPDATES}")
    return json.loads(measure([*program, *flags]).output.splitlines()[-1])["examples"]


def compare(data: Path, disk: Path, updates: int, seeds: int) -> dict[str, str]:
    runs = [
        [ours(data, disk / "run", updates, f"--random_seed={seed}", flag) for seed in range(seeds)]
        for flag in ("--length_buckets", "--nolength_buckets")
    ]
    (rate, score), (fixed, fixed_score) = np.mean(runs, axis=1)
    mixed, grouped = theirs(data), theirs(data, "--length_buckets")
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


def settings(data: Path, disk: Path, updates: int) -> dict[str, str]:
    default, *others = (
        ours(data, disk / "run", updates // 2, *flags)[0] for flags in ((), *zip(SETTINGS))
    )
    return {f"`{one}`": f"{own / default:.2f}" for one, own in zip(SETTINGS, others, strict=True)}


def print_table(title: str, columns: list[dict[str, str]]) -> None:
    print(f"\n| {title} | {' | '.join(UPDATES)} |\n|---|--:|--:|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(own[row] for own in columns)} |", flush=True)


def fed(data: Path, start: int = 0) -> tuple[float, float]:
    """Returns the seconds to the first batch, and then the examples a second."""
    started = time.monotonic()
    loader = shardmill.open_dataset(data).loader("train", BATCH, epochs=None, length_buckets=True)
    loader.load_state_dict(loader.state_dict() | {"step": start // BATCH})
    next(stream := iter(loader))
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
        datasets = {task: prepare(task, arguments.glue, disk / task) for task in UPDATES}
        runs = [(datasets[task], disk, updates) for task, updates in UPDATES.items()]
        print_table("BERT-Tiny", [compare(*run, arguments.seeds) for run in runs])
        print_table("times the defaults' speed", [settings(*run) for run in runs])

        (disk / "pairs").mkdir()
        write_pairs(mrpc / "train.tsv", disk / "pairs" / "train.tsv", LARGE_PAIRS)
        large = prepare("MRPC", disk / "pairs", disk / "large")
        print("\n| input | seconds to the first batch | examples a second |")
        print("|---|--:|--:|")
        for title, data, start in (
            ("MRPC, held in memory", datasets["MRPC"], 0),
            (f"{LARGE_PAIRS:,} pairs, read in runs", large, 0),
            ("the same, resumed after a billion examples", large, 10**9),
        ):
            wait, supply = fed(data, start)
            print(f"| {title} | {wait:.1f} | {supply:,.0f} |")


if __name__ == "__main__":
    main()
