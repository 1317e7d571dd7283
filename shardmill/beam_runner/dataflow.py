"""Google Cloud Dataflow. The job has all that it needs, so the driver may leave."""

import importlib.util
import logging
import re
import tempfile
from collections.abc import Sequence
from typing import Any

from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    WorkerOptions,
)

from shardmill import files
from shardmill.beam_runner import shipping
from shardmill.beam_runner.base import Runner, lacking_extra, run_on
from shardmill.errors import MachineError, ShardmillError, unpack

_REGION = re.compile(r"[a-z]+(-[a-z]+)+\d+")

_log = logging.getLogger(__name__)


class Dataflow(Runner):
    def require_reachable(self, paths: Sequence[str]) -> None:
        cloud = PipelineOptions(self._arguments()).view_as(GoogleCloudOptions)
        if missing := [f"--{name}" for name in ("project", "region") if not getattr(cloud, name)]:
            raise ShardmillError(
                f"Dataflow needs {' and '.join(missing)}, as in --project=my-project "
                "--region=us-central1."
            )
        if not _REGION.fullmatch(cloud.region):
            raise ShardmillError(
                f"--region is {cloud.region!r}. Give a region such as us-central1, not a zone."
            )
        for path in (*paths, cloud.temp_location, cloud.staging_location):
            if path and not files.is_remote(path):
                raise ShardmillError(
                    f"{path} is on this machine, where Dataflow's workers cannot reach it. Put the "
                    "input, --output_dir and --temp_location in gs://. Only the tokenizer may be "
                    "local."
                )
        if not importlib.util.find_spec("apitools"):
            raise lacking_extra("dataflow")

    def _run(self, transform: Any) -> None:
        _log.info(
            "Submitting to Dataflow. Once the job has started, it goes on without this process."
        )
        with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
            try:
                run_on(transform, self._beams_runner(), self._with_package(folder))
            except Exception as error:
                if isinstance(error, ShardmillError) or unpack(str(error)):
                    raise
                cause = " ".join(str(error).split())[-1500:].rstrip(".")
                raise MachineError(
                    f"Dataflow did not finish the job: {cause}. Once that is mended, the same "
                    "command goes on with it."
                ) from error

    def _with_package(self, folder: str) -> list[str]:
        """Ships this very shardmill and, unless the user has seen to those, its libraries."""
        arguments = [*self._arguments(), f"--extra_package={shipping.write_wheel(folder)}"]
        given = PipelineOptions(arguments)
        if not (
            given.view_as(WorkerOptions).sdk_container_image
            or given.view_as(SetupOptions).requirements_file
        ):
            arguments.append(f"--requirements_file={shipping.write_requirements(folder)}")
        return arguments
