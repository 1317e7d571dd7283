"""`python -m benchmarks.tables --data=FOLDER`: shardmill beside TAPAS's converter."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.measuring import SHARDMILL, Cost, machine, measure, median_of
from tests.support import oracle

FILES = ["random-split-1-train", "random-split-1-dev", "test"]


def ours(task: str, folder: Path, out: Path) -> Cost:
    vocab = hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")
    paths = (f"--data_dir={folder}", f"--tokenizer={vocab}", f"--output_dir={out}")
    shutil.rmtree(out, ignore_errors=True)
    return measure([*SHARDMILL, "prepare_tables", f"--task_name={task}", *paths, "--num_workers=1"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has sqa/ and wtq/")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print(machine())
    print("\n| questions per CPU-second | questions | shardmill | TAPAS | ratio |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        tiny, out = Path(scratch, "tiny"), Path(scratch, "out")
        tiny.mkdir()
        (tiny / "t.csv").write_text("year\n1999\n")
        (tiny / "train.tsv").write_text("question\ttable_file\tanswer_text\n2000?\tt.csv\t1999\n")
        for task in ("sqa", "wtq"):
            folder = arguments.data / task
            # Taking turns spreads a shared machine's slow spells over both.
            rounds = [
                [ours(task, source, out) for source in (tiny, folder)]
                for _ in range(arguments.repeats + 1)
            ]
            start_up, whole = map(median_of, zip(*rounds[1:], strict=True))
            splits = json.loads((out / "meta_data.json").read_text())["splits"].values()
            count = sum(split["inputs_read"] for split in splits)
            job = {
                "task": task.upper(),
                "folder": folder,
                "files": FILES,
                "mend": False,
            }
            job |= {"vocab": out / "tokenizer" / "vocab.txt", "length": 512, "output": scratch}
            (theirs,) = oracle("tapas_features", {"jobs": [job]})
            own, other = count / whole.net_of(start_up).cpu_seconds, count / theirs["seconds"]
            print(f"| {task.upper()} | {count:,} | {own:,.0f} | {other:,.0f} | {own / other:.0f} |")


if __name__ == "__main__":
    main()
