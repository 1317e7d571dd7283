"""`python -m benchmarks.loader --text=FILE`: the loader's speed, and what it reads from a bucket.

It needs a git checkout, for the release that it compares with, and `make servers`.
"""

import os
import statistics
import tempfile
from pathlib import Path

import boto3

import shardmill
from benchmarks.measuring import SHARDMILL, machine, measure, parser_for
from benchmarks.release import extract_release, python_with
from tests import servers
from tests.support import ROOT, upload

BATCH, RANKS = 256, (1, 7, 20)


def prepare(text: Path, folder: Path, *flags: str) -> Path:
    paths = (f"--input_file={text}", "--tokenizer=albert/albert-base-v2", f"--output_dir={folder}")
    measure([*SHARDMILL, "prepare_pretraining", *paths, *flags])
    return folder


def rate(method: str, data: Path, source: Path) -> float:
    program = (*python_with(source), ROOT / "benchmarks/feeder.py")
    return float(measure([*program, method, data]).output.split()[-1])


def speed(text: Path, home: Path, repeats: int) -> None:
    extract_release(home)
    print("\n| masked sequences of 512 per CPU-second | `loader` | 0.1.0's `tf_dataset` | ratio |")
    print("|---|--:|--:|--:|")
    for title, pack in (("Dynamic", False), ("Dynamic and packed", True)):
        data = prepare(text, home / title, "--masking=dynamic", f"--pack={pack}")
        rounds = [
            (rate("loader", data, ROOT), rate("tf_dataset", data, home)) for _ in range(repeats)
        ]
        ours, before = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {title} | {ours:,.0f} | {before:,.0f} | {ours / before:.1f} |", flush=True)


def over_read(url: str, proxy: servers.FlakyProxy, world_size: int) -> float:
    """Returns the bytes that all ranks fetch in one epoch, over the bytes of the shards.

    It counts the shards, indexes and seek tables, but not the manifest and the tokenizer.
    """
    proxy.requests.clear()
    for rank in range(world_size):
        data = shardmill.open_dataset(url)
        for _ in data.loader("train", BATCH, rank=rank, world_size=world_size):
            pass
    used = sum(shard["bytes"] for shard in data.manifest["splits"]["train"]["shards"])
    return sum(size for _, path, size in proxy.requests if "/train-" in path) / used


def reading(text: Path, home: Path, _: int) -> None:
    kinds = {
        "small": ("--masking=dynamic",),
        "small-gzip": ("--masking=dynamic", "--compression=gzip"),
        "large": ("--dupe_factor=12",),
        "large-gzip": ("--dupe_factor=12", "--compression=gzip"),
    }
    # `measure` waits for every child process, so the server starts after it.
    datasets = {name: prepare(text, home / name, *flags) for name, flags in kinds.items()}
    with servers.minio(ROOT / ".venv/servers/bin/minio", home) as port:
        proxy = servers.FlakyProxy(port)
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{proxy.server_port}"
        boto3.client("s3").create_bucket(Bucket="bucket")
        print("\n| bytes fetched for each byte used | MB | 1 rank | 7 ranks | 20 ranks |")
        print("|---|--:|" + "--:|" * len(RANKS))
        for name, data in datasets.items():
            url = upload(data, f"s3://bucket/{name}")
            size = sum(path.stat().st_size for path in data.glob("train-*")) / 1e6
            ratios = (f"{over_read(url, proxy, ranks):.2f}" for ranks in RANKS)
            print(f"| {name} | {size:,.0f} | {' | '.join(ratios)} |", flush=True)


def main() -> None:
    sections = {"speed": speed, "reading": reading}
    parser = parser_for(__doc__, list(sections))
    parser.add_argument("--text", type=Path, required=True, help="about 16 MB of English")
    arguments = parser.parse_args()
    os.environ |= servers.DUMMY_CREDENTIALS
    print(machine())
    for section in arguments.only:
        with tempfile.TemporaryDirectory() as home:
            sections[section](arguments.text, Path(home), arguments.repeats)


if __name__ == "__main__":
    main()
