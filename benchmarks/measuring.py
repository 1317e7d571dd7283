"""Runs a command, and measures it together with every process that it starts."""

import argparse
import contextlib
import ctypes
import dataclasses
import os
import platform
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
SHARDMILL = (sys.executable, "-m", "shardmill")


@dataclasses.dataclass(frozen=True)
class Cost:
    """`peak_mb` is the largest resident size of any one process, and `worker_mb` of any child."""

    cpu_seconds: float
    wall_seconds: float
    peak_mb: float
    output: str = ""
    worker_mb: float = 0

    def net_of(self, start_up: "Cost") -> "Cost":
        return dataclasses.replace(
            self,
            cpu_seconds=self.cpu_seconds - start_up.cpu_seconds,
            wall_seconds=self.wall_seconds - start_up.wall_seconds,
        )


def measure(command: Sequence[object], kill_at: Path | None = None) -> Cost:
    """If the file `kill_at` appears, the command gets SIGKILL."""
    # Adopting orphans means that no worker's time is lost, however it ends.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    before, started, peaks = _children_cpu(), time.monotonic(), dict[int, float]()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        while True:
            for one in psutil.Process().children(recursive=True):
                peaks[one.pid] = max(peaks.get(one.pid, 0), _peak_kb(one) * 1024 / 1e6)
            if kill_at and kill_at.exists():
                process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
                break
        wall = time.monotonic() - started
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        log.seek(0)
        output = log.read()
    if process.returncode != (-signal.SIGKILL if kill_at else 0):
        raise SystemExit(f"{command} failed:\n{output[-3000:]}")
    own, worker = peaks.pop(process.pid, 0), max(peaks.values(), default=0)
    return Cost(_children_cpu() - before, wall, max(own, worker), output, worker)


def median_cost(run: Callable[[], Cost], times: int) -> Cost:
    return median_of([run() for _ in range(times)])


def median_of(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.cpu_seconds for cost in costs),
        statistics.median(cost.wall_seconds for cost in costs),
        statistics.median(cost.peak_mb for cost in costs),
        costs[0].output,
    )


def parser_for(doc: str, sections: Sequence[str] = (), ram_gb: int = 0) -> argparse.ArgumentParser:
    """Returns a parser with the flags that several benchmarks have."""
    parser = argparse.ArgumentParser(description=doc)
    if sections:
        parser.add_argument("--repeats", type=int, default=3)
        parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    if ram_gb:
        parser.add_argument("--ram_disk", default="/dev/shm", help=f"needs {ram_gb} GB free")
    return parser


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cores} cores"


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _peak_kb(process: psutil.Process) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(found[1])
    return 0
