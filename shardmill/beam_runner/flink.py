"""Runs a job on Flink through Beam's portable runner, which downloads its own job server."""

import shutil
from collections.abc import Sequence
from typing import Any

from apache_beam.options.pipeline_options import JobServerOptions, PipelineOptions, PortableOptions

from shardmill.beam_runner.base import Runner
from shardmill.errors import MachineError, ShardmillError


class Flink(Runner):
    _workers_flag = "--parallelism"

    def check_can_run(self, paths: Sequence[str]) -> None:
        super().check_can_run(paths)
        options = PipelineOptions(self._arguments())
        java = options.view_as(JobServerOptions).job_server_java_launcher
        if not options.view_as(PortableOptions).job_endpoint and not shutil.which(java):
            raise ShardmillError(f"Flink's job server needs Java, and {java} is not on the PATH.")

    def _arguments(self) -> list[str]:
        """By default all slots of a task manager share one Python process, and so one core."""
        return ["--sdk_worker_parallelism=0", *super()._arguments()]

    def _run(self, transform: Any) -> None:
        try:
            super()._run(transform)
        except RuntimeError as error:
            if "job server jar" not in str(error):
                raise
            raise MachineError(
                "Beam's Flink job server could not be downloaded from Maven Central. Fetch the jar "
                "for your versions of Beam and Flink, and pass it as --flink_job_server_jar."
            ) from error
