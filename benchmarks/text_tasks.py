"""Trains the manual's recipes for tags, labels, choices and embeddings here and in PyTorch.

Each side reads the raw files itself, keeps its last model, and scores it on the test split.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL, LENGTH, BATCH = "google/bert_uncased_L-2_H-128_A-2", 128, 32
# Each task's files, its metric, its epochs and learning rate, and its command.
RECIPES = {
    "tagging": ("ner/wnut17/{}.conll", "f1", 5, 1e-3, ["prepare_tagging"]),
    "multi_label": (
        "multilabel/goemotions/{}.tsv",
        "micro_f1",
        1,
        5e-4,
        ["prepare_classification", "--multi_label", "--text_columns=0", "--label_column=1"],
    ),
    "choice": (
        "choice/openbookqa/{}.jsonl",
        "accuracy",
        2,
        3e-4,
        ["prepare_choice", "--max_seq_length=48"],
    ),
    "pairs": ("retrieval/selqa/{}.jsonl", "ndcg_at_10", 2, 3e-4, ["prepare_pairs"]),
}
_TRAIN_FLAGS = {"multi_label": ["--class_weights=balanced"], "choice": ["--length_buckets=false"]}


def output_of(module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def ours(task: str, home: Path, seed: int) -> dict[str, float]:
    _, metric, epochs, rate, _ = RECIPES[task]
    flags = [f"--num_train_epochs={epochs}", f"--learning_rate={rate}", f"--random_seed={seed}"]
    flags += [f"--init_checkpoint={MODEL}", "--eval_steps=100000", "--overwrite"]
    flags += _TRAIN_FLAGS.get(task, [])
    data, run = f"--data_dir={home / task}", home / "run"
    output_of("shardmill", "train", data, f"--output_dir={run}", *flags)
    scores = json.loads(
        output_of("shardmill", "evaluate", data, f"--model_dir={run}", "--split=test")
    )
    return {"shardmill": scores[metric], "baseline": scores[f"baseline/{metric}"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", default=",".join(RECIPES))
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    for task in flags.tasks.split(","):
        pattern, metric, *_, command = RECIPES[task]
        paths = [f"--{n}_file={flags.data / pattern.format(n)}" for n in ("train", "dev", "test")]
        with tempfile.TemporaryDirectory() as folder:
            home, rows = Path(folder), []
            output_of(
                "shardmill", *command, *paths, f"--tokenizer={MODEL}", f"--output_dir={home / task}"
            )
            for seed in range(flags.seeds):
                started = time.perf_counter()
                row = ours(task, home, seed)
                row["seconds"] = (between := time.perf_counter()) - started
                peer = output_of("benchmarks.torch_text_tasks", task, flags.data / pattern, seed)
                row |= json.loads(peer.splitlines()[-1])
                rows.append(row | {"peer's seconds": time.perf_counter() - between})
        for name in rows[0]:
            values = [row[name] for row in rows]
            spread = statistics.stdev(values) if len(values) > 1 else 0
            print(
                f"{task} {metric}, {name}: {statistics.mean(values):.3f} ± {spread:.3f}", flush=True
            )


if __name__ == "__main__":
    main()
