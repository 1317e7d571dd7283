"""The code of version 0.1.0, for the benchmarks that compare with it. This needs a git checkout."""

import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

_COMMIT = "1759c0da511f6e0114d8ff282c29ea467ff73a3f"


def extract_release(folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", _COMMIT, "shardmill"], cwd=ROOT)
    subprocess.run(["tar", "--extract", f"--directory={folder}"], input=archive, check=True)


def python_with(source: Path) -> tuple[str, ...]:
    """Returns the command for a Python that imports shardmill from that folder."""
    return "env", f"PYTHONPATH={source}", sys.executable, "-P"
