"""Chooses and configures Beam's runner, and runs a pipeline. No other module knows the runner.

Local work uses `FnApiRunner`, because `DirectRunner` would first try to download Prism.
Run as a program, this module is one local worker.
"""

import argparse
import concurrent.futures
import contextlib
import fcntl
import logging
import os
import re
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from shardmill.config.prepare import RunOptions
from shardmill.errors import MachineError, ShardmillError, explaining_os_errors


@contextlib.contextmanager
def _quiet_beam() -> Iterator[None]:
    """Silences Beam, which also logs through the root logger, from its import onwards."""
    root, beam_log, nothing = (
        logging.getLogger(),
        logging.getLogger("apache_beam"),
        logging.NullHandler(),
    )
    propagated, beam_log.propagate = beam_log.propagate, False

    def not_beams(record: logging.LogRecord) -> bool:
        return "apache_beam" not in record.pathname

    root.addFilter(not_beams)
    for logger in (root, beam_log):
        logger.addHandler(nothing)  # Without a handler, Python would add or use one of its own.
    try:
        yield
    finally:
        beam_log.propagate = propagated
        root.removeFilter(not_beams)
        for logger in (root, beam_log):
            logger.removeHandler(nothing)


with _quiet_beam():
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
    from apache_beam.transforms.environments import SubprocessSDKEnvironment

_LOCAL_RUNNERS = ("direct", "fnapi")
_POLL_SECONDS, _PARTING_SECONDS = 0.05, 2
# This variable names a folder in which local workers leave failures for their driver. The driver
# locks a file in it, and workers exit once that lock is gone, however the driver ended.
_MAILBOX, _LIFELINE = "SHARDMILL_MAILBOX", "lifeline"
# A runner hands back a worker's exception as the text of a traceback, at best.
_PACKED_ERROR = re.compile(r"<(ShardmillError|MachineError) ([0-9a-f]*)>")
_WORKER_DIED = MachineError(
    "A worker process died, perhaps for lack of memory. Run the same command again, "
    "with a lower --num_workers if it recurs."
)


def run_pipeline(transform: Any, options: RunOptions, *, small: bool = False) -> None:
    """Runs a root transform. A `small` job stays in this process unless workers were asked for."""
    arguments = list(options.beam_args)
    with _quiet_beam():
        try:
            if options.runner.lower().removesuffix("runner") not in _LOCAL_RUNNERS:
                if options.num_workers:
                    arguments.append(f"--num_workers={options.num_workers}")
                _run(transform, _named_runner(options.runner), arguments)
            elif (workers := options.num_workers or (1 if small else usable_cores())) == 1:
                _run(transform, FnApiRunner(), arguments)
            else:
                _run_on_workers(transform, workers, arguments)
        except Exception as error:
            if unpacked := _unpack(str(error)):
                raise unpacked from None
            raise


def reporting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps what a worker runs, so that a user's mistake reaches the driver as the same error."""

    def wrapped(*arguments: Any) -> Any:
        try:
            with explaining_os_errors():
                return function(*arguments)
        except ShardmillError as error:
            if mailbox := os.environ.get(_MAILBOX):
                # Beam would tell the driver only once every other worker had finished its share.
                with contextlib.suppress(OSError):
                    Path(mailbox, str(os.getpid())).write_text(_pack(error))
            raise RuntimeError(f"{error} {_pack(error)}") from None

    return wrapped


def usable_cores() -> int:
    """Returns the cores that this process may use, within any container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores or 1, -(-quota // period))
    return cores or 1


def beam_parser() -> argparse.ArgumentParser:
    """Returns a parser of Beam's own flags."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    with _quiet_beam():
        groups = {group.__name__: group for group in PipelineOptions.__subclasses__()}
        parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
        for group in groups.values():
            group._add_argparse_args(parser)
    return parser


def _named_runner(name: str) -> Any:
    try:
        return beam.runners.create_runner(name)
    except (ValueError, ImportError) as error:
        raise ShardmillError(f"--runner={name} cannot be used. {error}") from error


def _run(transform: Any, runner: Any, arguments: list[str]) -> None:
    with beam.Pipeline(runner, PipelineOptions(arguments)) as pipeline:
        pipeline | transform


@contextlib.contextmanager
def _open_mailbox() -> Iterator[str]:
    with (
        tempfile.TemporaryDirectory(prefix="shardmill-", ignore_cleanup_errors=True) as mailbox,
        open(os.path.join(mailbox, _LIFELINE), "w") as lifeline,
    ):
        fcntl.flock(lifeline, fcntl.LOCK_EX)
        yield mailbox


def _worker_command(mailbox: str) -> str:
    """Returns a shell command that runs a worker and, should that die, says so in the mailbox."""
    # Workers must find the modules that the driver found, wherever it was started.
    variables = (f"{_MAILBOX}={mailbox}", f"PYTHONPATH={os.pathsep.join(sys.path)}")
    worker = shlex.join(["env", *variables, sys.executable, "-P", "-m", __name__])
    obituary = f"echo {shlex.quote(_pack(_WORKER_DIED))} >{shlex.quote(mailbox)}/died"
    # Ctrl-C is the driver's to handle. The shell itself keeps silent, and never fails.
    return f"trap '' INT; exec 3>&2 2>/dev/null; ({worker} 2>&3) || {obituary} || :"


def _run_on_workers(transform: Any, workers: int, arguments: list[str]) -> None:
    """Runs on local processes, and watches them: Beam would wait for a dead one for ever."""
    arguments = [f"--direct_num_workers={workers}", *arguments]
    with contextlib.ExitStack() as stack:
        mailbox = stack.enter_context(_open_mailbox())
        runner = FnApiRunner(SubprocessSDKEnvironment.from_command_string(_worker_command(mailbox)))
        outcome = _in_background(lambda: _run(transform, runner, arguments))
        try:
            finished = False
            while not finished:
                finished = bool(concurrent.futures.wait([outcome], _POLL_SECONDS).done)
                for letter in sorted(Path(mailbox).iterdir()):
                    if failure := _unpack(letter.read_text()):
                        raise failure
            if outcome.exception() and "closed prematurely" in str(outcome.exception()):
                raise _WORKER_DIED  # Beam noticed before the worker's shell could write.
        except BaseException:
            _silence_abandoned_threads()
            stack.close()  # The workers exit, and Beam usually gives up soon after.
            concurrent.futures.wait([outcome], _PARTING_SECONDS)
            raise
    outcome.result()


def _in_background(function: Callable[[], None]) -> concurrent.futures.Future[None]:
    """Runs `function` in a thread that, unlike an executor's, does not hold up the exit."""
    outcome: concurrent.futures.Future[None] = concurrent.futures.Future()

    def run() -> None:
        try:
            function()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="pipeline", daemon=True).start()
    return outcome


def _silence_abandoned_threads() -> None:
    """Keeps the threads of a stopped pipeline from reporting that their workers are gone."""
    previous = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if not (failure.exc_type.__module__ or "").startswith("grpc"):
            previous(failure)

    threading.excepthook = hook


def _pack(error: ShardmillError) -> str:
    kind = MachineError if isinstance(error, MachineError) else ShardmillError
    return f"<{kind.__name__} {str(error).encode(errors='backslashreplace').hex()}>"


def _unpack(text: str) -> ShardmillError | None:
    if not (found := _PACKED_ERROR.search(text)):
        return None
    kind = MachineError if found[1] == MachineError.__name__ else ShardmillError
    return kind(bytes.fromhex(found[2]).decode())


def _serve() -> None:
    """Works for the driver until it has finished, given up or died."""
    from apache_beam.runners.worker import sdk_worker_main

    def outlive_no_driver() -> None:
        mailbox = os.environ[_MAILBOX]
        with contextlib.suppress(OSError), open(os.path.join(mailbox, _LIFELINE)) as lifeline:
            fcntl.flock(lifeline, fcntl.LOCK_SH)
            shutil.rmtree(mailbox)
        os._exit(0)

    threading.Thread(target=outlive_no_driver, daemon=True).start()
    logging.disable()  # Failures reach the driver as exceptions, but Beam would print them too.
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
        sdk_worker_main.main([])
    os._exit(0)  # Everything is published; tearing the interpreter down would only take time.


if __name__ == "__main__":
    _serve()
