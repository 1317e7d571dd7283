"""Worker processes that are forked from the driver, and take a step's elements one at a time.

They start at once, and share the libraries and the tokenizer that the driver has loaded.
"""

import contextlib
import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from apache_beam.internal.cloudpickle import cloudpickle

from shardmill.beam_runner.mailbox import WORKER_DIED
from shardmill.garbage_collection import collecting_rarely

_PR_SET_PDEATHSIG = 1
_ALLOCATOR_THREAD = "jemalloc_bg_thd\n"  # Arrow starts it, and it takes care of forks itself.
_FUNCTION, _ELEMENT = range(2)


def can_fork() -> bool:
    """Only on Linux, and with no other thread, since a lock that it holds would stay locked."""
    with contextlib.suppress(OSError):
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        return len(names) - names.count(_ALLOCATOR_THREAD) == 1
    return False


class ForkedWorkers:
    """They end with `close`, or are killed by the system if the driver dies."""

    def __init__(self) -> None:
        self._processes: list[BaseProcess] = []
        self._pipes: list[Connection] = []

    def start(self, count: int) -> None:
        context = multiprocessing.get_context("fork")
        gc.freeze()  # Otherwise a worker's collector would write to, and so copy, shared pages.
        for _ in range(count):
            ours, theirs = context.Pipe()
            with theirs:
                (worker := context.Process(target=_serve, args=(theirs, os.getpid()))).start()
            self._processes.append(worker)
            self._pipes.append(ours)

    def close(self) -> None:
        for worker in self._processes:
            worker.kill()
        for worker in self._processes:
            worker.join()

    def map(self, function: Callable[[Any], Any], elements: Sequence[Any]) -> list[Any]:
        """Gives each element, in order, to the first worker that is free."""
        results: list[Any] = [None] * len(elements)
        waiting, busy = enumerate(elements), dict[Connection, int]()
        free = self._pipes[: len(elements)]
        message = cloudpickle.dumps((_FUNCTION, function))
        try:
            for pipe in free:
                pipe.send_bytes(message)
            while True:
                for pipe, (number, element) in zip(free, waiting, strict=False):
                    pipe.send((_ELEMENT, element))
                    busy[pipe] = number
                if not busy:
                    return results
                ready = wait(list(busy))
                free = [pipe for pipe in busy if pipe in ready]
                for pipe in free:
                    results[busy.pop(pipe)], failure = pipe.recv()
                    if failure:
                        raise RuntimeError(f"A worker failed:\n{failure}")
        except (EOFError, OSError):
            raise WORKER_DIED from None


def _serve(pipe: Connection, driver: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Only the driver handles Ctrl-C.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    logging.disable()
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere), collecting_rarely():
        while os.getppid() == driver:
            try:
                kind, value = pipe.recv()
                if kind == _FUNCTION:
                    function = value
                else:
                    pipe.send((function(value), ""))
            except Exception:
                pipe.send((None, traceback.format_exc()))
