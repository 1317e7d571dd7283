"""The base class of all runners. It is used as it is for a runner that has no subclass."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from shardmill.beam_runner.quiet import quiet_beam
from shardmill.config.prepare import RunOptions
from shardmill.errors import ShardmillError, decode_error
from shardmill.garbage_collection import collecting_rarely


@dataclasses.dataclass(frozen=True)
class Runner:
    options: RunOptions
    small: bool = False
    _workers_flag: ClassVar[str] = "--num_workers"

    @property
    def outlives_driver(self) -> bool:
        """Whether a job can continue after the process that started it has exited."""
        return False

    @property
    def works_in_driver(self) -> bool:
        """Whether the job has no other process than the one that started it."""
        return False

    def started(self, warm_up: Callable[[], None]) -> contextlib.AbstractContextManager["Runner"]:
        """Starts any workers that are forked, and so must precede this process's threads and locks.

        It then calls `warm_up` first, which loads what the workers can share.
        """
        return contextlib.nullcontext(self)

    def check_can_run(self, paths: Sequence[str]) -> None:
        """Raises, before anything is written, if the job cannot run or cannot reach `paths`."""
        with quiet_beam():
            self._create_beam_runner()
        if "--no_wait_until_finish" in self.options.beam_args and not self.outlives_driver:
            raise ShardmillError(
                f"A job on {self.options.runner} ends with this process. Leave out "
                "--no_wait_until_finish."
            )

    def run(self, transform: Any) -> None:
        """Runs a root transform, and re-raises here any `ShardmillError` from a worker."""
        with quiet_beam(), collecting_rarely():
            try:
                self._run(transform)
            except Exception as error:
                if worker_error := decode_error(str(error)):
                    raise worker_error from None
                cause: BaseException | None = error
                while cause := cause and (cause.__cause__ or cause.__context__):
                    if isinstance(cause, KeyboardInterrupt):  # Beam wraps Ctrl-C too.
                        raise cause from None
                raise

    def _run(self, transform: Any) -> None:
        run_pipeline(transform, self._create_beam_runner(), self._arguments())

    def _arguments(self) -> list[str]:
        workers = self.options.num_workers
        return [*([f"{self._workers_flag}={workers}"] if workers else []), *self.options.beam_args]

    def _create_beam_runner(self) -> Any:
        try:
            return beam.runners.create_runner(self.options.runner)
        except (ValueError, ImportError) as error:
            raise ShardmillError(
                f"--runner={self.options.runner} cannot be used. {error}"
            ) from error


class _Options(PipelineOptions):
    @functools.lru_cache(64)  # noqa: B019
    def view_as(self, cls: Any) -> Any:
        """Caches views, because Beam would parse all flags again for each of its type checks."""
        return super().view_as(cls)


def run_pipeline(transform: Any, runner: Any, arguments: Sequence[str]) -> None:
    with beam.Pipeline(runner, _Options(list(arguments))) as pipeline:
        pipeline | transform


def missing_extra_error(name: str) -> ShardmillError:
    return ShardmillError(
        f"This runner needs shardmill's extra `{name}`. In its checkout: pip install '.[{name}]'."
    )
