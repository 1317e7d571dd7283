"""What more workers gain, and the part of a build that no worker shares."""

import collections
import functools
import os
import shutil
import time
from unittest import mock

import shardmill
from benchmarks.speed.bench import MB, Bench, Rows, row
from shardmill.builds.ledger import Ledger
from shardmill.dataset.folder import DatasetFolder

MANY_WORKERS, GB = 64, 4


def linked_files(bench: Bench, count: int) -> str:
    """Returns a pattern for `count` links to one file. It has far more words than the cache."""
    if not (folder := bench.home / f"{count}-files").exists():
        folder.mkdir()
        for number in range(count):
            os.link(bench.corpus("en", 200 * MB), folder / f"{number}.txt")
    return f"{folder}/*.txt"


def two_workers(bench: Bench) -> Rows:
    peaks, text = [], linked_files(bench, 5 * GB)

    def seconds(own: Bench, workers: int) -> float:
        cost = own.pretrain(text, bench.albert, "--masking=dynamic", workers=workers)
        peaks.extend([cost.peak_mb] * (workers > 1))
        return cost.wall_seconds

    for work, own in (f"Two workers, on {GB} GB", bench), ("The same, to a disk", bench.on_disk()):
        two, one = bench.in_turns(*(functools.partial(seconds, own, count) for count in (2, 1)))
        work += f" ({one:.0f} s for one)"
        yield row(work, 1000 * GB / two, "one worker", 1000 * GB / one, "MB/s")
    yield "Peak memory of a worker there", f"{max(peaks):.0f} MB", "", "", ""


def serial_share(bench: Bench) -> Rows:
    """Times each unit of a build in this process. Everything between the units is serial.

    The exception is the removal of the working files, which has a thread on each core.
    """
    for count in (1, 3, 5 * GB):
        serial, removal, units = _timed(bench, linked_files(bench, count))
        total = serial + removal + sum(map(sum, units))
        # Beam deals a stage's units out in turn, and the next stage waits for the last of them.
        longest = sum(max(sum(own[n::MANY_WORKERS]) for n in range(MANY_WORKERS)) for own in units)
        if count > 1:  # The first build loads the code.
            work, peer = (
                f"The serial part, on {count / 5} GB",
                f"the units, dealt to {MANY_WORKERS}",
            )
            yield row(f"{work} ({serial / total:.1%} of all)", serial, peer, longest, "s")
            yield "Removing the working files there", f"{removal:.2f} s", "", "", ""


def _timed(bench: Bench, pattern: str) -> tuple[float, float, list[list[float]]]:
    units, once = collections.defaultdict(list), Ledger.once

    def timed(ledger, stage, *arguments):
        started = time.perf_counter()
        receipt = once(ledger, stage, *arguments)
        units[stage.name].append(time.perf_counter() - started)
        return receipt

    def timed_removal(folder):
        started = time.perf_counter()
        remove_work(folder)
        removals.append(time.perf_counter() - started)

    removals, remove_work = [], DatasetFolder.remove_work
    shutil.rmtree(bench.out, ignore_errors=True)
    settings = {"input_file": pattern, "tokenizer": bench.albert, "masking": "dynamic"}
    with (
        mock.patch.object(Ledger, "once", timed),
        mock.patch.object(DatasetFolder, "remove_work", timed_removal),
    ):
        started = time.perf_counter()
        bench.in_process(shardmill.prepare_pretraining, shardmill.PretrainingConfig, **settings)
    between = time.perf_counter() - started - sum(map(sum, units.values()))
    return between - sum(removals), sum(removals), list(units.values())
