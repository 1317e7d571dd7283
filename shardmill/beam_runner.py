"""Chooses and configures Beam's runner, and runs a pipeline. No other module knows the runner.

Local work uses `FnApiRunner`, because `DirectRunner` would first try to download Prism.
Run as a program, this module is one local worker.
"""

import argparse
import concurrent.futures
import contextlib
import logging
import os
import re
import shlex
import signal
import sys
import tempfile
import threading
import time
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
_POLL_SECONDS = 0.05
# Names a folder that a local worker shares with its driver. Workers leave failures in it, and
# exit when it goes.
_MAILBOX = "SHARDMILL_MAILBOX"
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


def _run_on_workers(transform: Any, workers: int, arguments: list[str]) -> None:
    """Runs on local processes, and watches them: Beam would wait for a dead one for ever."""
    with tempfile.TemporaryDirectory(prefix="shardmill-", ignore_cleanup_errors=True) as mailbox:
        # Workers must find the modules that the driver found, wherever it was started.
        variables = {_MAILBOX: mailbox, "PYTHONPATH": os.pathsep.join(sys.path)}
        worker = [
            *("env", *(f"{name}={value}" for name, value in variables.items())),
            *(sys.executable, "-P", "-m", __name__, str(os.getpid())),
        ]
        obituary = f"echo {shlex.quote(_pack(_WORKER_DIED))} >{shlex.quote(mailbox)}/died"
        command = (
            f"trap '' INT; exec 3>&2 2>/dev/null; ({shlex.join(worker)} 2>&3) || {obituary} || :"
        )
        runner = FnApiRunner(SubprocessSDKEnvironment.from_command_string(command))
        arguments = [f"--direct_num_workers={workers}", *arguments]
        outcome = _in_background(lambda: _run(transform, runner, arguments))
        try:
            while not concurrent.futures.wait([outcome], _POLL_SECONDS).done:
                for letter in sorted(Path(mailbox).iterdir()):
                    if failure := _unpack(letter.read_text()):
                        raise failure
        except BaseException:
            _silence_abandoned_threads()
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


def _serve(driver: int) -> None:
    """Works for the driver until it has finished, given up or died."""
    from apache_beam.runners.worker import sdk_worker_main

    def watch() -> None:
        with contextlib.suppress(ProcessLookupError):
            while os.path.isdir(os.environ[_MAILBOX]):
                os.kill(driver, 0)
                time.sleep(_POLL_SECONDS)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle.
    threading.Thread(target=watch, name="lifeline", daemon=True).start()
    logging.disable()  # Failures reach the driver as exceptions.
    sdk_worker_main.main([])
    os._exit(0)  # Everything is published; tearing the interpreter down would only take time.


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
