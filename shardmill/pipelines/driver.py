"""Runs a build from the driver, the process in which the command was started."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from rich.console import Console

from shardmill import beam_runner, files
from shardmill.builds.detected_encodings import report_encodings
from shardmill.builds.output_dir import mark_rejected, require_usable_output_dir
from shardmill.builds.progress import StageProgress, showing_progress
from shardmill.config.prepare import RunOptions
from shardmill.cores import usable_cores
from shardmill.dataset.folder import MANIFEST
from shardmill.dataset.manifest import Manifest
from shardmill.errors import MachineError, ShardmillError, explaining_os_errors
from shardmill.pipelines.plan.disk_space import checking_disk
from shardmill.pipelines.plan.estimate import estimate
from shardmill.pipelines.prepare import BuildJob, Prepare, job_of, start_job
from shardmill.pipelines.write.shards import JOIN, WRITE

# Starting workers takes about as long as one process needs for this much text.
_SMALL_BYTES = 12_000_000

_log = logging.getLogger(__name__)


class _StartedJob(beam.PTransform):
    """A transform that runs a job whose output folder is already claimed."""

    def __init__(self, job: BuildJob[Any], clean_up: bool) -> None:
        super().__init__(job.label)
        self._job, self._clean_up = job, clean_up

    def expand(self, root: Any) -> Any:
        return self._job.expand(root, self._clean_up)


@explaining_os_errors()
def run_build(transform: Prepare[Any], options: RunOptions | None) -> Manifest:
    """Runs a build to its end, and returns the manifest.

    The result is empty if the job continues without the driver. A dry run returns its estimate
    instead.
    """
    job = job_of(transform)
    options, build = options or RunOptions(), job.build
    if options.dry_run:
        try:
            with explaining_os_errors():
                require_usable_output_dir(build.folder, job.description, build.config.overwrite)
        except ShardmillError as refusal:
            _log.warning("The real run would stop. %s", refusal)
        return estimate(job, options.num_workers or usable_cores())
    runner = beam_runner.choose_runner(options, small=job.workload < _SMALL_BYTES)
    runner.check_can_run([build.folder.root, *job.other_paths, *(file.path for file in job.inputs)])
    with runner.started(job.warm_up) as runner, files.locked(build.folder.final.root) as lock:
        job, finished = start_job(transform, lock, keeps_lock=not runner.outlives_driver)
        build = job.build
        if finished:
            _log.info(
                "%s already holds this build; there is nothing to do.", build.config.output_dir
            )
            return finished
        try:
            with checking_disk(job, not runner.works_in_driver), _reporting_progress(job, options):
                runner.run(_StartedJob(job, clean_up=runner.outlives_driver))
        except ShardmillError as error:
            # A late retry can fail a job whose dataset is already complete.
            if not build.ledger.manifest():
                if not isinstance(error, MachineError) and build.ledger.holds_folder():
                    report_encodings(build.ledger)
                    mark_rejected(build.folder)
                raise
        report_encodings(build.ledger)
        if manifest := build.ledger.manifest():
            dataclasses.replace(build.ledger, lock=lock).close()
        else:
            build.ledger.require_open()
            last = build.folder.final.path(MANIFEST)
            _log.info("The job goes on. It is done when it has written %s.", last)
    return manifest


@contextlib.contextmanager
def _reporting_progress(job: BuildJob[Any], options: RunOptions) -> Iterator[None]:
    stages = (*job.stages, WRITE, JOIN)
    states = [StageProgress(job.build.ledger, stage) for stage in stages]
    if reused := [state.describe_reuse() for state in states if state.reused]:
        _log.info("Resuming, with these units reused: %s.", "; ".join(reused))
    with (
        showing_progress(states, Console(stderr=True))
        if options.progress
        else contextlib.nullcontext()
    ):
        yield
