"""`python -m benchmarks.buckets --data=FOLDER`: builds on MinIO, behind a proxy that counts.

It needs `make servers`, and 55 GB of disk.
"""

import argparse
import bz2
import contextlib
import itertools
import json
import os
import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import psutil
from zlib_ng import gzip_ng

import shardmill
from benchmarks.estimates import dry_run
from benchmarks.measuring import SHARDMILL, machine
from benchmarks.texts import write_corpus, write_questions
from shardmill import files
from tests import servers, stalls
from tests.gcs_mock import GcsMock
from tests.support import ROOT, contents_of, objects_in, write_vocab

ALBERT, FILE_BYTES = "albert/albert-base-v2", 130_000_000
_INPUT = "--input_file=s3://bucket/in"
PRETRAINING = f"prepare_pretraining --tokenizer={ALBERT} {_INPUT}"
DYNAMIC = f"{PRETRAINING} --masking=dynamic"
# Each has a title, a command, and the number of input files' worth of text.
BUILDS = [
    ("Dynamic", DYNAMIC, 12),
    ("Dynamic", DYNAMIC, 120),
    ("Static", PRETRAINING, 0.46),
    ("Static", PRETRAINING, 4.6),
    ("Dynamic, 32 workers", f"{DYNAMIC} --num_workers=32", 12),
    ("Dynamic, to gzipped shards", f"{DYNAMIC} --compression=gzip", 18),
]
_COLUMNS = (
    "\n| build | GB written | requests per GB | requests | GB of working files | seconds |\n"
    "|---|--:|--:|--:|--:|--:|"
)


class Bench:
    def __init__(self, data: Path, home: Path, port: int) -> None:
        self.data, self.text, self.home = data, data / "corpus/en.txt", home
        self.proxy, self.gcs = servers.FlakyProxy(port), servers.FlakyProxy(GcsMock().server_port)
        os.environ["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{self.gcs.server_port}"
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

    def compare(self, title: str, command: str) -> None:
        """Prints a build's row, with the estimates in brackets."""
        guess = dry_run(*(words := [*command.split(), "--output_dir=s3://bucket/out"]))
        self.proxy.requests.clear()
        self.proxy.uploads.clear()
        started = time.monotonic()
        subprocess.run([*SHARDMILL, *words], check=True, capture_output=True)
        seconds, made = time.monotonic() - started, len(self.proxy.requests)
        scratch = sum(size for path, size in self.proxy.uploads if "shardmill-work" in path)
        splits = files.read_json("s3://bucket/out/meta_data.json")["splits"].values()
        size = sum(shard["bytes"] for split in splits for shard in split["shards"]) / 1e9
        print(
            f"| {title} | {size:.1f} | {made / size:,.0f} | {made:,} ({guess['requests']:,}) | "
            f"{scratch / 1e9:.2f} ({guess['working_bytes'] / 1e9:.2f}) | "
            f"{seconds:.0f} ({guess['seconds']:.0f}) |",
            flush=True,
        )
        files.remove_folder("s3://bucket/out")

    def corpus(self, count: float) -> str:
        """Uploads `count` files' worth of text."""
        size = int(FILE_BYTES * count / max(1, int(count)))
        text = write_corpus(self.text, self.home / "corpus.txt", size)
        for number in range(max(1, int(count))):
            self.client.upload_file(str(text), "bucket", f"in/{number}.txt")
        return "s3://bucket/in"

    def requests(self) -> None:
        print(_COLUMNS)
        for title, command, count in BUILDS:
            self.corpus(count)
            self.compare(title, command)
            files.remove_folder("s3://bucket/in")

    def other_jobs(self) -> None:
        """The documents are drawn at random, since an estimate does not remove duplicates."""
        rng, lines = random.Random(0), self.text.read_text().replace('"', "").split("\n")
        lines = [" ".join(line.split()) for line in lines if line.strip()]

        def upload(name: str, pieces: Iterable[str]) -> None:
            self.client.put_object(Bucket="bucket", Key=name, Body="".join(pieces).encode())

        for number in range(8):
            drawn = enumerate(rng.choices(lines, k=10**6), 1)
            texts = (f"{rng.randrange(10**6)} {line}\n" + "\n" * (n % 20 == 0) for n, line in drawn)
            upload(f"in/{number}.txt", [first := next(texts) + "\n", *texts, first])
        rows = (f"{line}\t{n % 3}\n" for n, line in enumerate(rng.choices(lines, k=2 * 10**6)))
        upload("rows.tsv", ["text\tlabel\n", *rows])
        for count in (10**5, 4 * 10**5):
            path = write_questions(self.data / "squad/train-part-v1.1.json", self.home / "q", count)
            self.client.upload_file(str(path), "bucket", f"{count}.json")
        labelled = f"--tokenizer={ALBERT} --train_file=s3://bucket"
        classify = f"prepare_classification {labelled}/rows.tsv"
        print(_COLUMNS)
        self.compare("Dynamic, `--dedup=near`", f"{DYNAMIC} --dedup=near")
        self.compare("Dynamic, `--dedup_lines`", f"{DYNAMIC} --dedup_lines")
        self.compare("`prepare_corpus`", f"prepare_corpus {_INPUT}")
        with gzip_ng.open(packed := self.home / "text.gz", "wb", 2) as stream:
            stream.writelines(files.read_bytes(f"s3://bucket/in/{n % 8}.txt") for n in range(11))
        self.client.upload_file(str(packed), "bucket", "in.gz")
        self.compare("Dynamic, from one gzip file", DYNAMIC.replace(_INPUT, f"{_INPUT}.gz"))
        self.compare("Classification", classify)
        self.compare("The same with a dev split", f"{classify} --dev_fraction=0.1")
        for count in (10**5, 4 * 10**5):
            self.compare("SQuAD", f"prepare_squad {labelled}/{count}.json")
        files.remove_folder("s3://bucket/in")

    def projections(self) -> None:
        """Estimates for 1,000 workers. The files are links, since only a sample is read."""
        print("\n| GB of text | requests per GB, dynamic | static |\n|--:|--:|--:|")
        for gigabytes in (2, 3, 7, 10, 30, 100, 1000, 10_000):
            count = min(10 * gigabytes, 10_000)
            text = write_corpus(self.text, self.home / "corpus.txt", gigabytes * 10**9 // count)
            with tempfile.TemporaryDirectory(dir=self.home) as folder:
                for number in range(count):
                    os.link(text, f"{folder}/{number}.txt")
                settings = {"input_file": folder, "output_dir": "s3://bucket/none"}
                guesses = [
                    dry_run(*command.split(), num_workers=1000, **settings)
                    for command in (DYNAMIC.replace(_INPUT, ""), PRETRAINING.replace(_INPUT, ""))
                ]
            rates = (f"{guess['requests'] / guess['bytes'] * 1e9:.0f}" for guess in guesses)
            print(f"| {gigabytes:,} | {' | '.join(rates)} |", flush=True)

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
        text = write_corpus(self.text, self.home / "small.txt", 50_000)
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

        def race(url: str) -> bool:
            winners: list[int] = []
            jobs = [threading.Thread(target=job, args=(url, seed, winners)) for seed in (1, 2)]
            for step in ("start", "join"):
                for one in jobs:
                    getattr(one, step)()
            problems = shardmill.verify(shardmill.VerifyConfig(data_dir=url))["problems"]
            seed = json.loads(objects_in(url)["meta_data.json"])["config"]["random_seed"]
            return winners == [seed] and not problems

        for scheme in ("s3", "gs"):
            won = sum(race(f"{scheme}://bucket/race{trial}") for trial in range(trials))
            print(f"\n{scheme}: one winner and a whole dataset in {won} of {trials} races.")
        files.locked = locked

    def stalls(self) -> None:
        """Stalls a job at each of its writes and deletions in turn, while another takes over."""
        tokenizer = write_vocab(self.home / "vocab.txt", ["a", "b", "rain"])
        stores = {"s3": self.proxy, "gs": self.gcs}
        for scheme, replacing in itertools.product(stores, (False, True)):
            url = f"{scheme}://bucket/stalls-{replacing}"
            rivals = stalls.Rivals(stores[scheme], self.home, tokenizer, replacing, replacing)
            with stalls.short_leases(), ThreadPoolExecutor(4) as pool:
                expected, (changes, *_) = rivals.expected(f"{url}/a"), rivals.race(f"{url}/b")
                numbers = range(len(changes))
                races = pool.map(rivals.race, (f"{url}/race{n}" for n in numbers), numbers)
                whole = sum(found == expected for _, _, found in races)
            print(f"\n{url}: exactly the second job's files in {whole} of {len(changes)} trials.")

    def bzip2(self) -> None:
        text = self.text.read_bytes()
        streams = b"".join(bz2.compress(text[at : at + 10**6]) for at in range(0, len(text), 10**6))
        (path := self.home / "dump.bz2").write_bytes(streams * -(-(10**9) // len(streams)))
        self.client.upload_file(str(path), "bucket", "dump.bz2")
        flags = ("--masking=dynamic", "--num_workers=4")
        job = self.start("s3://bucket/dump.bz2", "s3://bucket/dump", *flags)
        self.proxy.requests.clear()
        written, memory, unpacking = {}, 0, {}
        while job.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                workers = _workers_of(job)
                written |= {one.pid: one.io_counters().write_bytes for one in workers}
                memory = max(memory, 0, *(one.memory_info().rss for one in workers))
                if not any("/tokens/" in path for _, path, _ in self.proxy.requests):
                    unpacking |= {one.pid: round(one.cpu_times().user) for one in workers}
            time.sleep(0.5)
        assert job.returncode == 0, job.communicate()[1]
        print(f"\nCPU-seconds of each worker until tokenizing: {list(unpacking.values())}.")
        print(f"Most MB that a worker wrote to a disk: {max(written.values()) / 1e6}.")
        print(f"Peak MB of a worker's memory: {memory / 1e6:.0f}.")


def _workers_of(job: subprocess.Popen[str]) -> list[psutil.Process]:
    family = psutil.Process(job.pid).children(recursive=True)
    return [one for one in family if one.name().startswith("python")]


def _shards(contents: dict[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in contents.items() if "train-" in name}


def main() -> None:
    sections = ["requests", "other_jobs", "projections", "faults", "races", "stalls", "bzip2"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    os.environ |= servers.DUMMY_CREDENTIALS
    print(machine())
    with (
        tempfile.TemporaryDirectory() as home,
        servers.minio(ROOT / ".venv/servers/bin/minio", Path(home)) as port,
    ):
        bench = Bench(arguments.data, Path(home), port)
        for section in arguments.only:
            getattr(bench, section)()


if __name__ == "__main__":
    main()
