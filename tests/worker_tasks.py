"""Work for the runner's tests. Workers import it, as they would a user's module."""

import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

from shardmill import ShardmillError


def report_process(attempt, unit):
    return {"pid": os.getpid(), "tensorflow": "tensorflow" in sys.modules}


def misbehave(attempt, unit):
    Path(attempt.folder.root, f"{os.getpid()}.pid").touch()
    if unit == "refuse":
        raise ShardmillError("naïve.txt, line 3: a mistake. Mend it.")
    if unit == "crash":
        raise ZeroDivisionError("a bug")
    if unit == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if unit == "linger":
        time.sleep(3600)
    last = Path(attempt.folder.root, "last")
    if unit == "last":
        last.touch()
    for _ in range(6000 if unit == "wait for the last" else 0):
        time.sleep(0 if last.exists() else 0.01)
    return {"pid": os.getpid(), "is_forked": bool(multiprocessing.parent_process())}


def leave_a_mark(attempt, unit):
    Path(attempt.folder.root, f"{time.monotonic_ns()}.mark").touch()
    time.sleep(0.1)
    return {"pid": os.getpid()}
