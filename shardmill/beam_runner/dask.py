"""Runs a job on an existing Dask cluster, or on a local one that is started for the job."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from shardmill.beam_runner.base import Runner, missing_extra_error, run_pipeline
from shardmill.cores import usable_cores
from shardmill.errors import MachineError

_PARTITIONS_PER_THREAD = 4


def import_dask_runner() -> Any:
    try:
        import distributed  # noqa: F401
        from apache_beam.runners.dask import dask_runner
    except ImportError:
        raise missing_extra_error("dask") from None
    return dask_runner


class Dask(Runner):
    def _create_beam_runner(self) -> Any:
        """Returns Beam's Dask runner, patched so that stages run in parallel and only once.

        Beam keeps a collection in as many partitions as its source had, which is one here. It also
        recomputes a side input, and everything upstream of it, for each reader.
        """
        stock = import_dask_runner().DaskRunner
        import distributed
        from apache_beam.runners.dask.overrides import _GroupByKeyOnly

        class Visitor(beam.pipeline.PipelineVisitor):
            def __init__(self, inner: Any) -> None:
                self._inner, self.bags = inner, inner.bags

            def visit_transform(self, node: Any) -> None:
                if isinstance(node.transform, _GroupByKeyOnly):
                    threads = sum(distributed.get_client().nthreads().values())
                    source = node.inputs[0].producer
                    count = _PARTITIONS_PER_THREAD * max(1, threads)
                    self.bags[source] = self.bags[source].repartition(npartitions=count)
                self._inner.visit_transform(node)
                if isinstance(node.transform, beam.ParDo):
                    self.bags[node] = self.bags[node].persist()

        class PatchedRunner(stock):  # type: ignore[misc, valid-type]
            def to_dask_bag_visitor(self, *arguments: Any) -> Any:
                # Dask forgets a persisted side input unless its bag is held until the job's end.
                self._visitor = Visitor(stock.to_dask_bag_visitor(*arguments))
                return self._visitor

        return PatchedRunner()

    def _run(self, transform: Any) -> None:
        import dask
        import distributed

        # Dask's other shuffle method needs a disk that all workers share.
        with dask.config.set({"dataframe.shuffle.method": "tasks"}), self._cluster() as arguments:
            try:
                run_pipeline(transform, self._create_beam_runner(), arguments)
            except distributed.KilledWorker as error:
                raise MachineError(
                    "Dask's workers kept dying, perhaps for lack of memory. Allow each 1 GB, and "
                    "run the same command again."
                ) from error
            finally:
                with contextlib.suppress(ValueError):  # Beam leaves the client that it made open.
                    distributed.default_client().close()

    @contextlib.contextmanager
    def _cluster(self) -> Iterator[list[str]]:
        """Yields Beam's flags, starting a local cluster unless they name a scheduler."""
        import distributed

        arguments = list(self.options.beam_args)
        given = PipelineOptions(arguments).view_as(import_dask_runner().DaskOptions)
        if given.address or given.scheduler_file:
            yield arguments
            return
        with distributed.LocalCluster(
            n_workers=self.options.num_workers or usable_cores(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster:
            yield [f"--dask_client_address={cluster.scheduler_address}", *arguments]
