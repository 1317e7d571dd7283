"""Runs a job on Prism, Beam's own portable runner, which speaks to its workers as Dataflow does."""

import contextlib
import copy
import json
import logging
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions, PortableOptions

from shardmill.beam_runner import shipping
from shardmill.beam_runner.base import Runner, run_pipeline
from shardmill.beam_runner.local import run_with_workers
from shardmill.beam_runner.mailbox import WORKER_DIED
from shardmill.cores import usable_cores
from shardmill.errors import MachineError, ShardmillError, decode_error

_WORKERS, _RESTARTS = "shardmill_workers", 3
# Prism passes --id='ID' and --provision_endpoint=URL, and serves everything at that URL.
_LAUNCHER = """#!/bin/sh
WORKER_ID=$(echo "${{1#--id=}}" | tr -d "'")
CONTROL_API_SERVICE_DESCRIPTOR="url: '${{2#--provision_endpoint=}}'"
export WORKER_ID CONTROL_API_SERVICE_DESCRIPTOR
{command}
"""

_log = logging.getLogger(__name__)


class Prism(Runner):
    def _run(self, transform: Any) -> None:
        """Prism fails a job that loses a worker. The receipts make it cheap to start again."""
        for restarts_left in reversed(range(_RESTARTS + 1)):
            try:
                self._run_once(copy.copy(transform))  # A transform is tied to its first pipeline.
                return
            except Exception as error:
                if not _is_lost_worker(error):
                    raise _explained(error) from None
                if not restarts_left:
                    raise WORKER_DIED from None
                _log.warning("A worker died. The job starts again, and keeps its finished work.")

    def _run_once(self, transform: Any) -> None:
        """Prism would wait forever for a worker that died while idle, so processes are watched."""

        def run(*more: str) -> None:
            workers = f"--experiments={_WORKERS}={self.options.num_workers or usable_cores()}"
            run_pipeline(transform, runner, [workers, *arguments, *more])

        def run_watched(command: str) -> None:
            (launcher := Path(folder, "worker")).write_text(_LAUNCHER.format(command=command))
            launcher.chmod(0o700)
            process = json.dumps(own | {"command": str(launcher)})
            run("--environment_type=PROCESS", f"--environment_config={process}")

        arguments = list(self.options.beam_args)
        given = PipelineOptions(arguments).view_as(PortableOptions)
        own = (
            json.loads(given.environment_config or "{}")
            if given.environment_type == "PROCESS"
            else {}
        )
        with tempfile.TemporaryDirectory(prefix="shardmill-") as folder, _own_server() as runner:
            if given.environment_type:
                arguments.append(f"--extra_package={shipping.write_wheel(folder, with_pins=False)}")
            if own or not given.environment_type:
                run_with_workers(
                    run_watched, f'{shlex.quote(own["command"])} "$@"' if own else None
                )
            else:
                run()


@contextlib.contextmanager
def _own_server() -> Iterator[Any]:
    """Yields a runner whose server ends with the job. Beam's would take over the Ctrl-C handler."""
    from apache_beam.runners.portability.prism_runner import PrismJobServer, PrismRunner

    class JobServer(PrismJobServer):
        def prism_arguments(self, port: int) -> list[Any]:  # In case the driver is killed.
            return [*super().prism_arguments(port), "--idle_shutdown_timeout=1m"]

    class OwnRunner(PrismRunner):
        def default_job_server(self, options: Any) -> Any:
            stack.callback(_stop, server := JobServer(options))
            return server

    with contextlib.ExitStack() as stack:
        yield OwnRunner()


def _stop(server: Any) -> None:
    with contextlib.suppress(AttributeError):  # It may never have started.
        server.stop()


def on_all_workers(elements: Any, make_step: Callable[[], Any]) -> Any:
    """Groups elements by their keys, which are numbers, and applies a step to each group.

    Without a grouping, the worker that made the elements would process them all. Prism starts one
    worker for each environment. So there, the elements are first divided among copies of the step,
    each with a resource hint of its own.
    """
    count = int(elements.pipeline.options.view_as(DebugOptions).lookup_experiment(_WORKERS, 1))
    if count == 1:
        return elements | "Spread" >> beam.GroupByKey() | "Run" >> make_step()
    divided = elements | "Divide" >> beam.Partition(lambda pair, count: pair[0] % count, count)
    shares = [share | f"Spread{n}" >> beam.GroupByKey() for n, share in enumerate(divided)]
    done = [shares[0] | "Run" >> make_step()]
    for number in range(1, count):
        entered = beam.ParDo(_OwnMetricIds(number)).with_resource_hints(min_ram=number)
        step = make_step().with_resource_hints(min_ram=number)
        done.append(shares[number] | f"Enter{number}" >> entered | f"Run{number}" >> step)
    return done | beam.Flatten()


class _OwnMetricIds(beam.DoFn):
    """Each worker numbers its metrics from 1, and Prism would take one's for another's and fail."""

    def __init__(self, worker: int) -> None:
        self._first_id = worker << 32

    def setup(self) -> None:
        from apache_beam.runners.worker.sdk_worker import SHORT_ID_CACHE

        SHORT_ID_CACHE._last_short_id = max(SHORT_ID_CACHE._last_short_id, self._first_id)

    def process(self, element: Any) -> Iterator[Any]:
        yield element


def _is_lost_worker(error: Exception) -> bool:
    return str(error) == str(WORKER_DIED) or "disconnected" in str(error)


def _explained(error: Exception) -> ShardmillError:
    if own := error if isinstance(error, ShardmillError) else decode_error(str(error)):
        return own
    cause = " ".join(str(error).split())[-1500:].rstrip(".")
    return MachineError(
        f"Prism did not finish the job: {cause}. If Beam could not download Prism, pass its "
        "program as --prism_location."
    )
