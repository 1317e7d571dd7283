"""BERT-base on a GPU, beside `transformers` with SDPA and `torch.compile`, from random weights.

First make the datasets on any machine, with `--prepare --text=FILE --glue=DIR`. Measuring them
needs JAX and PyTorch, but neither Beam nor a network.
"""

import argparse
import dataclasses
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import SHARDMILL, measure

TOKENIZER, UPDATES_IN_A_LINE = "google-bert/bert-base-uncased", 20


@dataclasses.dataclass(frozen=True)
class Job:
    """`peer_data` is the dataset that `transformers` gets, since its BERT cannot pack."""

    title: str
    data: str
    peer_data: str
    batch_size: int
    updates: int
    length_buckets: bool


JOBS = {
    "padded": Job("Pretraining, 64 x 512", "padded", "padded", 64, 100, False),
    "packed": Job("The same text with `--pack`", "packed", "padded", 64, 100, False),
    "mrpc": Job("Fine-tuning on MRPC, 32 x up to 128", "mrpc", "mrpc", 32, 400, True),
}


def prepare(text: Path, glue: Path, folder: Path) -> None:
    common = (f"--tokenizer={TOKENIZER}", "--overwrite")
    for name, pack in (("padded", False), ("packed", True)):
        flags = (f"--input_file={text}", "--masking=dynamic", f"--pack={pack}")
        output = ("--max_seq_length=512", f"--output_dir={folder / name}")
        measure([*SHARDMILL, "prepare_pretraining", *flags, *common, *output])
    flags = ("--task_name=MRPC", f"--data_dir={glue}", f"--output_dir={folder / 'mrpc'}")
    measure([*SHARDMILL, "prepare_glue", *flags, *common])


def ours(job: Job, folder: Path) -> dict[str, float]:
    """Returns the medians of the lines in `metrics.jsonl`, which leaves compilation out."""
    with tempfile.TemporaryDirectory() as run:
        flags = {
            "engine": "jax",
            "precision": "mixed_bfloat16",
            "model_config": "bert-base",
            "data_dir": folder / job.data,
            "output_dir": run,
            "train_batch_size": job.batch_size,
            "length_buckets": job.length_buckets,
            "num_train_steps": job.updates,
            "eval_steps": job.updates,
            "log_steps": UPDATES_IN_A_LINE,
        }
        measure([*SHARDMILL, "train", *(f"--{name}={value}" for name, value in flags.items())])
        lines = list(map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines()))
    names = ("tokens_per_second", "model_flops_utilization", "input_wait_share")
    return {name: statistics.median(line[name] for line in lines) for name in names}


def theirs(job: Job, folder: Path) -> float:
    flags = [f"--data_dir={folder / job.peer_data}", f"--batch_size={job.batch_size}"]
    flags += [f"--updates={job.updates}", *["--length_buckets"] * job.length_buckets]
    said = measure([sys.executable, "-m", "benchmarks.torch_trainer", *flags]).output
    return json.loads(next(line for line in said.splitlines() if line.startswith("{")))["tokens"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=Path, required=True)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--glue", type=Path)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    arguments = parser.parse_args()
    if arguments.prepare:
        return prepare(arguments.text, arguments.glue, arguments.datasets)
    print(measure(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).output)
    print("| job | real tokens a second | `transformers` | ratio | utilization | input wait |")
    print("|---|--:|--:|--:|--:|--:|")
    peers: dict[str, float] = {}
    for job in map(JOBS.get, arguments.only):
        tokens, utilization, wait = ours(job, arguments.datasets).values()
        peer = peers[job.peer_data] = peers.get(job.peer_data) or theirs(job, arguments.datasets)
        cells = (f"{tokens:,.0f}", f"{peer:,.0f}", f"{tokens / peer:.2f}", f"{utilization:.1%}")
        print(f"| {job.title} | {' | '.join(cells)} | {wait:.1%} |", flush=True)
    return None


if __name__ == "__main__":
    main()
