"""How long a small job waits, also when it is the first after installing."""

import shutil
import sys
import zipfile
from pathlib import Path

from benchmarks.measuring import measure
from benchmarks.speed.bench import Bench, Rows, row

CHECKOUT = Path(__file__).parents[2]


def small_job(bench: Bench) -> Rows:
    def ours() -> float:
        return bench.pretrain(bench.corpus("en", 100_000), bench.albert).cpu_seconds

    def beam() -> float:
        return measure([sys.executable, "-c", "import apache_beam"]).cpu_seconds

    ours()
    own, theirs = bench.in_turns(ours, beam)
    yield row("A 100 kB job, start to end", own, "`import apache_beam`", theirs, "CPU-s")


def first_job(bench: Bench) -> Rows:
    """Builds a wheel from a clean copy of the checkout, and runs that with empty caches."""
    source, installed, wheels = (bench.home / name for name in ("source", "installed", "wheels"))
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build"))
    build = "env", f"PIP_CONSTRAINT={source}/constraints.txt", sys.executable, "-m", "build"
    building = measure([*build, "--wheel", "--outdir", wheels, source])
    zipfile.ZipFile(next(wheels.glob("*.whl"))).extractall(installed)
    measure([sys.executable, "-m", "compileall", "-q", installed])  # As pip does.
    variables = f"PYTHONPATH={installed}", f"XDG_CACHE_HOME={bench.home}"
    program = ("env", "-u", "NUMBA_CACHE_DIR", *variables, sys.executable, "-P", "-m", "shardmill")
    first, second = (
        bench.pretrain(bench.corpus("en", 100_000), bench.albert, program=program).wall_seconds
        for _ in range(2)
    )
    yield row("That job, first after installing", first, "the second time", second, "s")
    yield "Building the wheel", f"{building.wall_seconds:.0f} s", "", "", ""
