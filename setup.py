"""Checks the platform, and compiles the hot loops. The rest is in pyproject.toml."""

import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# On an older Python, pip goes on to say which version is needed.
PRECOMPILES = os.environ.get("SHARDMILL_PRECOMPILE") != "0" and sys.version_info >= (3, 11)
# What the modules with compiled loops import.
NEEDED = {"google-crc32c", "icu4py", "msgspec", "numba", "numpy", "pyyaml", "sentencepiece"}
NEEDED |= {"tenacity", "tokenizers", "wcmatch", "zlib-ng"}


class BuildWithMachineCode(build_py):
    """Numba brings its own compiler. If this fails, each loop is compiled at its first use."""

    def run(self) -> None:
        super().run()
        command = [sys.executable, "-B", "-m", "shardmill.precompile"]
        if PRECOMPILES and self.editable_mode:
            subprocess.run(command)
        elif PRECOMPILES:
            with tempfile.TemporaryDirectory() as cache:
                variables = {"NUMBA_CACHE_DIR": cache, **os.environ}
                subprocess.run([*command, "--ship"], cwd=self.build_lib, env=variables)


def build_requirements() -> list[str]:
    """They are not in pyproject.toml, so that pip builds none of them on a refused platform."""
    if not PRECOMPILES:
        return []
    import tomllib

    listed = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    return [one for one in listed if re.split("[<>=]", one)[0] in NEEDED]


runpy.run_path("shardmill/platforms.py")["require_supported_platform"]()
setup(cmdclass={"build_py": BuildWithMachineCode}, setup_requires=build_requirements())
