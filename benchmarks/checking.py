"""`python -m benchmarks.checking --text=FILE`: the speed of `verify` and `inspect`."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from rich import filesize

from benchmarks.measuring import SHARDMILL, Cost, machine, measure, median_cost

_READ_WITH_TENSORFLOW = """
import glob, sys, tensorflow as tf
records = tf.data.TFRecordDataset(glob.glob(sys.argv[1] + "/*.tfrecord"), buffer_size=1 << 20)
print(sum(len(batch) for batch in records.batch(4096)))
"""


def build(text: Path, out: Path, length: int, passes: int) -> dict:
    model = hf_hub_download("albert/albert-base-v2", "spiece.model")
    flags = (f"--max_seq_length={length}", f"--dupe_factor={passes}", f"--output_dir={out}")
    measure(
        [*SHARDMILL, "prepare_pretraining", f"--input_file={text}", f"--tokenizer={model}", *flags]
    )
    return json.loads((out / "meta_data.json").read_text())


def size_of(manifest: dict) -> int:
    return sum(shard["bytes"] for shard in manifest["splits"]["train"]["shards"])


def multiply(folder: Path, manifest: dict, shards: int) -> None:
    """Makes a dataset of so many shards, all links to the first."""
    train = manifest["splits"]["train"]
    first, train["shards"] = train["shards"][0], []
    for number in range(shards):
        stem = f"train-{number:05d}-of-{shards:05d}"
        names = {"file": f"{stem}.tfrecord", "index": f"index/{stem}.index"}
        for key, name in names.items():
            os.symlink(folder / first[key], folder / name)
        train["shards"].append(first | names)
    manifest["train_data_size"] = train["examples"] = shards * first["examples"]
    (folder / "meta_data.json").write_text(json.dumps(manifest, indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--passes", type=int, default=60)
    arguments = parser.parse_args()

    def cost(*command: object) -> Cost:
        measure(command)  # Fills the caches.
        return median_cost(lambda: measure(command), 3)

    print(machine())
    print(
        "\n| MB per CPU-second | size | checksums | everything | TensorFlow reading | two cores |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        tiny, few_lines = Path(scratch, "tiny"), Path(scratch, "tiny.txt")
        few_lines.write_text("Rain falls.\nIt stops.\n\nSun shines.\nIt sets.\n")
        manifests = {tiny: build(few_lines, tiny, 512, 1)}
        for length in (128, 512):
            out = Path(scratch, str(length))
            manifests[out] = build(arguments.text, out, length, arguments.passes)
            size, cells = size_of(manifests[out]), []
            verify = (*SHARDMILL, "verify")
            for command in (
                (*verify, "--num_workers=1", "--checksums_only"),
                (*verify, "--num_workers=1"),
                (sys.executable, "-c", _READ_WITH_TENSORFLOW),
                (*verify, "--num_workers=2"),
            ):
                cells.append(cost(*command, out).net_of(cost(*command, tiny)))
            rates = " | ".join(f"{size / 1e6 / one.cpu_seconds:,.0f}" for one in cells[:3])
            gain = cells[1].wall_seconds / cells[3].wall_seconds
            print(f"| length {length} | {size / 1e9:.1f} GB | {rates} | {gain:.1f}x |")

        print("\n| inspect | shards | seconds |\n|--:|--:|--:|")
        for folder, shards in ((tiny, 0), (out, 0), (out, 99_999)):
            if shards:
                multiply(folder, manifests[folder], shards)
            size, count = (
                size_of(manifests[folder]),
                len(manifests[folder]["splits"]["train"]["shards"]),
            )
            seconds = cost(*SHARDMILL, "inspect", folder).wall_seconds
            print(f"| {filesize.decimal(size)} | {count:,} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
