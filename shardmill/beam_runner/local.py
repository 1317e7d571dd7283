"""Runs a job on this machine, without `DirectRunner`, which would download Prism."""

import concurrent.futures
import contextlib
import dataclasses
import fcntl
import os
import shlex
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineResult, PipelineState
from apache_beam.transforms.environments import SubprocessSDKEnvironment

from shardmill.beam_runner.base import Runner, run_pipeline
from shardmill.beam_runner.forking import ForkedWorkers, can_fork
from shardmill.beam_runner.importing import CORE_ONLY
from shardmill.beam_runner.inline import InlineRunner
from shardmill.beam_runner.mailbox import DRIVER_LOCK, MAILBOX, WORKER_DIED
from shardmill.cores import usable_cores
from shardmill.errors import decode_error, encode_error
from shardmill.process import has_only_our_code, needs_only_core_beam

_POLL_SECONDS, _SHUTDOWN_SECONDS = 0.05, 2


@dataclasses.dataclass(frozen=True)
class Local(Runner):
    """Calls a pipeline's steps itself, here or in `forks`. Failing that, it uses `FnApiRunner`."""

    forks: ForkedWorkers | None = None

    @property
    def works_in_driver(self) -> bool:
        return self._workers == 1

    @contextlib.contextmanager
    def started(self, warm_up: Callable[[], None]) -> Iterator[Runner]:
        """It forks no user's code, whose open files and connections the workers would share."""
        if may_fork := self._workers > 1 and has_only_our_code():
            warm_up()
        if may_fork and can_fork():
            with contextlib.closing(ForkedWorkers()) as forks:
                forks.start(self._workers)
                yield dataclasses.replace(self, forks=forks)
        else:
            yield self

    @property
    def _workers(self) -> int:
        return self.options.num_workers or (1 if self.small else usable_cores())

    def _create_beam_runner(self) -> Any:
        return FnApiRunner()

    def _run(self, transform: Any) -> None:
        arguments = [f"--direct_num_workers={self._workers}", *self.options.beam_args]
        if self.works_in_driver:
            run_pipeline(transform, InlineRunner(FnApiRunner()), self.options.beam_args)
        elif self.forks:
            with contextlib.closing(self.forks):  # After a failure, none may go on writing.
                run_pipeline(transform, InlineRunner(_SubprocessRunner(), self.forks), arguments)
        else:
            run_pipeline(transform, _SubprocessRunner(), arguments)


class _SubprocessRunner(FnApiRunner):
    """Starts a new Python for each worker."""

    def run_pipeline(self, pipeline: Any, options: Any) -> Any:
        def run(command: str) -> None:
            environment = SubprocessSDKEnvironment.from_command_string(command)
            FnApiRunner(environment).run_pipeline(pipeline, options)

        run_with_workers(run)
        return PipelineResult(PipelineState.DONE)


@contextlib.contextmanager
def _open_mailbox() -> Iterator[str]:
    with (
        tempfile.TemporaryDirectory(prefix="shardmill-", ignore_cleanup_errors=True) as mailbox,
        open(os.path.join(mailbox, DRIVER_LOCK), "w") as lock_file,
    ):
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield mailbox


def _worker_command(mailbox: str, own: str | None) -> str:
    """Returns a shell command that runs a worker, and reports to the mailbox if it dies."""
    # Workers must find the modules that the driver found, wherever it was started. They multiply no
    # matrices, so OpenBLAS need not start a busy thread on every core.
    variables = (
        f"{MAILBOX}={mailbox}",
        f"PYTHONPATH={os.pathsep.join(sys.path)}",
        "OPENBLAS_NUM_THREADS=1",
        *[f"{CORE_ONLY}=1"] * needs_only_core_beam(),
    )
    worker = own or shlex.join(
        ["env", *variables, sys.executable, "-P", "-m", f"{__package__}.worker"]
    )
    report_death = f"echo {shlex.quote(encode_error(WORKER_DIED))} >{shlex.quote(mailbox)}/died"
    # Only the driver handles Ctrl-C. The shell itself prints nothing, and never fails.
    return f"trap '' INT; exec 3>&2 2>/dev/null; ({worker} 2>&3) || {report_death} || :"


def run_with_workers(run: Callable[[str], None], own_command: str | None = None) -> None:
    """Watches local workers, since Beam would wait forever for a dead one.

    `run` runs the pipeline, given the shell command that starts a worker. `own_command` starts
    another program than our worker.
    """
    with contextlib.ExitStack() as stack:
        mailbox = stack.enter_context(_open_mailbox())
        earlier_hook = _silence_abandoned_threads()
        outcome = _in_background(lambda: run(_worker_command(mailbox, own_command)))
        try:
            finished = False
            while not finished:
                finished = bool(concurrent.futures.wait([outcome], _POLL_SECONDS).done)
                for error_file in sorted(Path(mailbox).iterdir()):
                    if failure := decode_error(error_file.read_text()):
                        raise failure
            if outcome.exception() and "closed prematurely" in str(outcome.exception()):
                raise WORKER_DIED  # Beam noticed before the worker's shell could write.
        except BaseException:
            stack.close()  # The workers exit, and Beam usually gives up soon after.
            concurrent.futures.wait([outcome], _SHUTDOWN_SECONDS)
            raise
    outcome.result()
    threading.excepthook = earlier_hook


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


def _silence_abandoned_threads() -> Any:
    """Keeps Beam's threads from reporting that their workers are gone. Returns the old hook."""
    previous = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if not (failure.exc_type.__module__ or "").startswith("grpc"):
            previous(failure)

    threading.excepthook = hook
    return previous
