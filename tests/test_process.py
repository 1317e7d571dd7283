"""The library leaves its host process alone, unless it is asked."""

import os
import subprocess
import sys

from tests.support import ROOT, slow

PROGRAM = """
import ctypes, os, sys, types

calls, library = [], ctypes.CDLL
libc = types.SimpleNamespace(mallopt=lambda *arguments: calls.append(arguments))
import shardmill

load_model = shardmill.load_model
ctypes.CDLL = lambda name, *more, **options: library(name, *more, **options) if name else libc
load_model(sys.argv[1])
print(os.environ["KERAS_BACKEND"], "TF_CPP_MIN_LOG_LEVEL" in os.environ, len(calls))
shardmill.tune_process()
load_model(sys.argv[1])
print(len(calls))
"""


@slow
def test_loading_a_model_changes_neither_the_environment_nor_malloc():
    variables = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, ROOT / "tests" / "fixtures" / "v1" / "run"],
        env=variables | {"KERAS_BACKEND": "torch"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["torch False 0", "3"], done.stderr
    assert "KERAS_BACKEND is torch" in done.stderr
