"""Calls a function in a new Python process, as if it ran in this one.

`multiprocessing` would import the caller's main module again, and so run an unguarded script twice.
"""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from shardmill.errors import Interrupted, MachineError, ShardmillError
from shardmill.lazy import resolve
from shardmill.process import may_tune, tune_process

_LOG, _RESULT, _ERROR = range(3)


def call_in_child(function: str, *arguments: Any) -> Any:
    """The child's log, its result and a user's mistake come back through a pipe."""
    ours, theirs = os.pipe()
    command = [sys.executable, "-P", "-m", __name__, str(theirs)]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        open(ours, "rb") as messages,
        subprocess.Popen(command, stdin=subprocess.PIPE, env=variables, pass_fds=[theirs]) as child,
        _passing_sigterm_to(child),
    ):
        os.close(theirs)
        assert child.stdin
        try:
            pickle.dump((function, arguments, may_tune()), child.stdin)
            child.stdin.close()
            return _outcome(messages)
        except EOFError:
            raise MachineError("The child process that ran the job died. Run it again.") from None
        except KeyboardInterrupt:
            child.terminate()  # A training run saves itself first.
            messages.read()
            raise


@contextlib.contextmanager
def _passing_sigterm_to(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Otherwise this process would end at once, and leave the child running."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _outcome(messages: BinaryIO) -> Any:
    while (message := pickle.load(messages))[0] == _LOG:
        logging.getLogger("shardmill").log(*message[1:])
    if message[0] == _ERROR:
        raise message[1]
    return message[1]


class _Forwarding(logging.Handler):
    def __init__(self, pipe: BinaryIO) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        pickle.dump((_LOG, record.levelno, "%s", record.getMessage()), self._pipe)


def _serve(pipe: BinaryIO) -> None:
    function, arguments, tune = pickle.load(sys.stdin.buffer)
    if tune:
        tune_process()
    logger = logging.getLogger("shardmill")
    logger.addHandler(_Forwarding(pipe))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        pickle.dump((_RESULT, resolve(function)(*arguments)), pipe)
    except (ShardmillError, Interrupted) as error:
        pickle.dump((_ERROR, error), pipe)
    except KeyboardInterrupt as stop:
        pickle.dump((_ERROR, KeyboardInterrupt(str(stop))), pipe)


if __name__ == "__main__":
    with open(int(sys.argv[1]), "wb", buffering=0) as stream:
        _serve(stream)
