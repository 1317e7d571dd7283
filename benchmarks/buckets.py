"""`python -m benchmarks.buckets --text=FILE`: builds on MinIO, behind a proxy that counts.

It needs `make servers`, and 55 GB of disk.
"""

import argparse
import bz2
import contextlib
import json
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import boto3
import psutil

import shardmill
from benchmarks.estimates import dry_run
from benchmarks.measuring import SHARDMILL, machine
from benchmarks.texts import write_corpus
from shardmill import files
from tests import servers
from tests.support import ROOT, contents_of, objects_in

ALBERT, FILE_BYTES = "albert/albert-base-v2", 130_000_000
BUILDS = [("dynamic", 12), ("dynamic", 120), ("static", 0.46), ("static", 4.6)]


class Bench:
    def __init__(self, text: Path, home: Path, port: int) -> None:
        self.text, self.home, self.proxy = text, home, servers.FlakyProxy(port)
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{self.proxy.server_port}"
        os.environ["TMPDIR"] = tempfile.mkdtemp(dir=home)
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}")
        self.client.create_bucket(Bucket="bucket")

    def start(self, corpus: object, output: object, *flags: str) -> subprocess.Popen[str]:
        paths = (f"--input_file={corpus}", f"--tokenizer={ALBERT}", f"--output_dir={output}")
        command = [*SHARDMILL, "prepare_pretraining", *paths, *flags]
        return subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def build(self, corpus: object, output: object, *flags: str) -> float:
        started, job = time.monotonic(), self.start(corpus, output, *flags)
        said = job.communicate()[1]
        assert job.returncode == 0, said
        return time.monotonic() - started

    def estimate(self, corpus: str, masking: str) -> dict[str, float]:
        settings = {"tokenizer": ALBERT, "output_dir": "s3://bucket/none", "masking": masking}
        return dry_run("prepare_pretraining", input_file=corpus, **settings)

    def corpus(self, count: float) -> str:
        """Uploads `count` files' worth of text."""
        size = int(FILE_BYTES * count / max(1, int(count)))
        text = write_corpus(self.text, self.home / "corpus.txt", size)
        for number in range(max(1, int(count))):
            self.client.upload_file(str(text), "bucket", f"in/{number}.txt")
        return "s3://bucket/in"

    def requests(self) -> None:
        measured = ("requests", "GB of scratch", "seconds")
        titles = "".join(f" {title} | estimated |" for title in measured)
        print(f"\n| masking | GB | requests per GB |{titles}")
        print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
        for masking, count in BUILDS:
            guess = self.estimate(corpus := self.corpus(count), masking)
            self.proxy.requests.clear()
            self.proxy.uploads.clear()
            seconds = self.build(corpus, "s3://bucket/out", f"--masking={masking}")
            made = len(self.proxy.requests)
            scratch = sum(size for path, size in self.proxy.uploads if "shardmill-work" in path)
            train = shardmill.open_dataset("s3://bucket/out").manifest["splits"]["train"]
            size = sum(shard["bytes"] for shard in train["shards"]) / 1e9
            print(
                f"| {masking} | {size:.1f} | {made / size:.0f} | {made:,} | "
                f"{guess['requests']:,} | {scratch / 1e9:.2f} | "
                f"{guess['working_bytes'] / 1e9:.2f} | {seconds:.0f} | {guess['seconds']:.0f} |",
                flush=True,
            )
            for folder in ("in", "out"):
                files.remove_folder(f"s3://bucket/{folder}")

    def projections(self) -> None:
        """Estimates from hard links to one file, since only a sample of them is read."""
        print("\n| masking | TB of text | TB | estimated requests per GB |\n|---|--:|--:|--:|")
        text = write_corpus(self.text, self.home / "corpus.txt", 1_000_000_000)
        for count in (1000, 10_000):
            (folder := self.home / str(count)).mkdir()
            for number in range(count):
                os.link(text, folder / f"{number}.txt")
            for masking in ("dynamic", "static"):
                guess = self.estimate(str(folder), masking)
                rate = guess["requests"] / guess["bytes"] * 1e9
                print(f"| {masking} | {count // 1000} | {guess['bytes'] / 1e12:.1f} | {rate:.0f} |")

    def faults(self) -> None:
        def go_dark() -> None:
            while not any("/train-" in path for _, path, _ in self.proxy.requests[-50:]):
                time.sleep(0.1)
            self.proxy.dark_until = time.monotonic() + 120

        corpus = self.corpus(0.2)
        self.build(self.home / "corpus.txt", self.home / "local")
        self.proxy.requests.clear()
        self.proxy.per_second, self.proxy.rate = 50, 0.05
        threading.Thread(target=go_dark, daemon=True).start()
        seconds = self.build(corpus, "s3://bucket/faults")
        self.proxy.per_second, self.proxy.rate = float("inf"), 0
        same = _shards(objects_in("s3://bucket/faults")) == _shards(
            contents_of(self.home / "local")
        )
        print(f"\nSame shards: {same}, after {seconds:.0f} s and {dict(self.proxy.failures)}.")

    def races(self, trials: int = 50) -> None:
        """Two threads stand in for the jobs, so that they reach the lock within a millisecond."""
        text, outcomes = write_corpus(self.text, self.home / "small.txt", 50_000), []
        tokenizer = str(self.home / "tokenizer")
        shardmill.load_tokenizer(ALBERT).write_to(tokenizer)
        locked, together = files.locked, threading.Barrier(2, timeout=60)
        files.locked = lambda folder: (together.wait(), locked(folder))[1]

        def job(url: str, seed: int, winners: list[int]) -> None:
            settings = {"tokenizer": tokenizer, "output_dir": url, "random_seed": seed}
            config = shardmill.PretrainingConfig(input_file=text, num_shards=3, **settings)
            with contextlib.suppress(shardmill.ShardmillError):
                shardmill.prepare_pretraining(config, shardmill.RunOptions(progress=False))
                winners.append(seed)

        for url, winners in ((f"s3://bucket/race{trial}", []) for trial in range(trials)):
            jobs = [threading.Thread(target=job, args=(url, seed, winners)) for seed in (1, 2)]
            for step in ("start", "join"):
                for one in jobs:
                    getattr(one, step)()
            problems = shardmill.verify(shardmill.VerifyConfig(data_dir=url))["problems"]
            seed = json.loads(objects_in(url)["meta_data.json"])["config"]["random_seed"]
            outcomes.append(winners == [seed] and not problems)
        files.locked = locked
        print(f"\nOne winner and a whole dataset in {sum(outcomes)} of {trials} races.")

    def bzip2(self) -> None:
        text = self.text.read_bytes()
        streams = b"".join(bz2.compress(text[at : at + 10**6]) for at in range(0, len(text), 10**6))
        (path := self.home / "dump.bz2").write_bytes(streams * -(-(10**9) // len(streams)))
        self.client.upload_file(str(path), "bucket", "dump.bz2")
        job = self.start("s3://bucket/dump.bz2", "s3://bucket/dump", "--masking=dynamic")
        self.proxy.requests.clear()
        disk, memory, unpacking = 0, 0, {}
        while job.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                workers = _workers_of(job)
                for one in workers:
                    opened = Path(f"/proc/{one.pid}/fd").iterdir()
                    written = (fd for fd in opened if fd.is_file() and fd.lstat().st_mode & 0o200)
                    disk = max(disk, sum(fd.stat().st_size for fd in written))
                    memory = max(memory, one.memory_info().rss)
                if not any("/tokens/" in path for _, path, _ in self.proxy.requests):
                    unpacking |= {one.pid: round(one.cpu_times().user) for one in workers}
            time.sleep(0.5)
        assert job.returncode == 0, job.communicate()[1]
        print(f"\nCPU-seconds of each worker until tokenizing: {list(unpacking.values())}.")
        print(f"Peak MB in open files: {disk / 1e6:.1f}. Of a worker's memory: {memory / 1e6:.0f}.")


def _workers_of(job: subprocess.Popen[str]) -> list[psutil.Process]:
    family = psutil.Process(job.pid).children(recursive=True)
    return [one for one in family if one.name().startswith("python")]


def _shards(contents: dict[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in contents.items() if "train-" in name}


def main() -> None:
    sections = ["requests", "projections", "faults", "races", "bzip2"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="about 16 MB of English")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    os.environ |= servers.DUMMY_CREDENTIALS
    print(machine())
    with (
        tempfile.TemporaryDirectory() as home,
        servers.minio(ROOT / ".venv/servers/bin/minio", Path(home)) as port,
    ):
        bench = Bench(arguments.text, Path(home), port)
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
