"""What more workers gain, and the part of a build that no worker shares."""

import functools
import os
import sys

from benchmarks.speed.bench import MB, Bench, Rows, row

MANY_WORKERS, GB = 64, 4
# The main thread starts the workers, deals the units out, plans, and writes the manifest.
_TIMED_DRIVER = """
import resource, sys, time
from shardmill.cli.main import main
status, workers = main(), resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.thread_time(), workers.ru_utime + workers.ru_stime)
sys.exit(status)
"""


def linked_files(bench: Bench, count: int) -> str:
    """Returns a pattern for `count` links to one file. It has far more words than the cache."""
    if not (folder := bench.home / f"{count}-files").exists():
        folder.mkdir()
        for number in range(count):
            os.link(bench.corpus("en", 200 * MB), folder / f"{number}.txt")
    return f"{folder}/*.txt"


def two_workers(bench: Bench) -> Rows:
    costs, text = [], linked_files(bench, 5 * GB)

    def seconds(workers: int) -> float:
        cost = bench.pretrain(text, bench.albert, "--masking=dynamic", workers=workers)
        costs.extend([cost] * (workers > 1))
        return cost.wall_seconds

    two, one = bench.in_turns(*(functools.partial(seconds, count) for count in (2, 1)))
    work = f"Two workers, on {GB} GB ({one:.0f} s for one)"
    yield row(work, 1000 * GB / two, "one worker", 1000 * GB / one, "MB/s")
    worker, largest = max(one.worker_mb for one in costs), max(one.peak_mb for one in costs)
    yield row("Peak memory of a worker there", worker, "of any process", largest, "MB")


def serial_share(bench: Bench) -> Rows:
    """Starts that many workers whatever the cores, and so compares CPU times and not the clock."""

    def seconds(text: object) -> list[float]:
        options = {"workers": MANY_WORKERS, "program": (sys.executable, "-c", _TIMED_DRIVER)}
        said = bench.on_disk().pretrain(text, bench.albert, "--masking=dynamic", **options).output
        return list(map(float, said.split()[-2:]))

    for size, text in ("a few lines", bench.tiny), (f"{4 * GB} GB", linked_files(bench, 20 * GB)):
        driver, workers = seconds(text)
        work = f"The driver of {MANY_WORKERS} workers, on {size}"
        yield row(work, driver, "each worker", workers / MANY_WORKERS, "CPU-s")
