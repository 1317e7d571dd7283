"""Runs a job on Google Cloud Dataflow. Once it is submitted, the driver may exit."""

import contextlib
import importlib.util
import logging
import re
import signal
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    StandardOptions,
    WorkerOptions,
)

from shardmill import files
from shardmill.beam_runner import shipping
from shardmill.beam_runner.base import Runner, missing_extra_error
from shardmill.errors import Interrupted, MachineError, ShardmillError, decode_error

_REGION = re.compile(r"[a-z]+(-[a-z]+)+\d+")

_log = logging.getLogger(__name__)


class Dataflow(Runner):
    @property
    def outlives_driver(self) -> bool:
        return True

    def check_can_run(self, paths: Sequence[str]) -> None:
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
        if local := next((path for path in paths if not files.is_remote(path)), None):
            raise ShardmillError(
                f"{local} is on this machine, where Dataflow's workers cannot reach it. Put the "
                "input and --output_dir in gs://. Only the tokenizer may be local."
            )
        for name in ("temp_location", "staging_location"):
            if not (getattr(cloud, name) or "gs://").startswith("gs://"):
                raise ShardmillError(f"--{name} is {getattr(cloud, name)}. Put it in gs://.")
        if not importlib.util.find_spec("google.cloud.dataflow"):
            raise missing_extra_error("dataflow")

    def _run(self, transform: Any) -> None:
        _log.info("Gathering what the workers need, and submitting the job to Dataflow.")
        try:
            with _forwarding_warnings():
                self._wait_for(self._submit(transform))
        except Exception as error:
            if isinstance(error, ShardmillError) or decode_error(str(error)):
                raise
            cause = " ".join(str(error).split())[-1500:].rstrip(".")
            raise MachineError(
                f"Dataflow did not finish the job: {cause}. Once that is mended, the same command "
                "goes on with it."
            ) from error

    def _submit(self, transform: Any) -> Any:
        with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
            options = PipelineOptions(self._with_package(folder))
            pipeline = beam.Pipeline(self._create_beam_runner(), options)
            pipeline | transform
            return pipeline.run()

    def _wait_for(self, result: Any) -> None:
        if not getattr(result, "has_job", False):  # A template, or Beam's own dry run.
            return
        options = PipelineOptions(self._arguments())
        cloud, job = options.view_as(GoogleCloudOptions), result.job_id()
        cancel = (
            f"gcloud dataflow jobs cancel {job} --project={cloud.project} --region={cloud.region}"
        )
        _log.info("Job %s goes on without this process. To stop it: %s", job, cancel)
        try:
            if not options.view_as(StandardOptions).no_wait_until_finish:
                result.wait_until_finish()
        except KeyboardInterrupt:
            raise Interrupted(f"The job goes on. To stop it: {cancel}", signal.SIGINT) from None

    def _with_package(self, folder: str) -> list[str]:
        """Returns Beam's flags, plus those that install this shardmill on the workers.

        Its dependencies are added too, unless the user gave a container image or a requirements
        file.
        """
        given = PipelineOptions(self._arguments())
        image = given.view_as(WorkerOptions).sdk_container_image
        wheel = shipping.write_wheel(folder, with_pins=not image)
        arguments = [*self._arguments(), f"--extra_package={wheel}"]
        if not (image or given.view_as(SetupOptions).requirements_file):
            arguments.append(f"--requirements_file={shipping.write_requirements(folder)}")
        return arguments


@contextlib.contextmanager
def _forwarding_warnings() -> Iterator[None]:
    """Forwards Dataflow's warnings, such as an exhausted quota, from Beam's log to ours."""

    def forward(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and not decode_error(message := record.getMessage()):
            _log.warning("Dataflow: %s", message.strip().rpartition("\n")[2])
        return False

    beam_log = logging.getLogger("apache_beam.runners.dataflow.dataflow_runner")
    beam_log.addFilter(forward)
    try:
        yield
    finally:
        beam_log.removeFilter(forward)
