"""Chooses and configures Beam's runner, and runs a pipeline. No other package knows the runner."""

from shardmill.beam_runner import importing  # isort: skip  # noqa: F401  It must import Beam first.

import argparse

from apache_beam.options.pipeline_options import PipelineOptions

from shardmill.beam_runner.base import Runner
from shardmill.beam_runner.dask import Dask, import_dask_runner
from shardmill.beam_runner.dataflow import Dataflow
from shardmill.beam_runner.flink import Flink
from shardmill.beam_runner.local import Local
from shardmill.beam_runner.mailbox import with_error_reporting
from shardmill.beam_runner.prism import Prism, on_all_workers
from shardmill.beam_runner.quiet import quiet_beam
from shardmill.config.prepare import RunOptions

__all__ = ["beam_parser", "choose_runner", "on_all_workers", "with_error_reporting"]

_RUNNERS: dict[str, type[Runner]] = {
    "direct": Local,
    "fnapi": Local,
    "dask": Dask,
    "dataflow": Dataflow,
    "flink": Flink,
    "prism": Prism,
}


def choose_runner(options: RunOptions, *, small: bool = False) -> Runner:
    """Returns the runner that `options` names.

    A `small` job stays in this process, unless workers or another runner were asked for.
    """
    return _RUNNERS.get(options.runner.lower().removesuffix("runner"), Runner)(options, small)


def beam_parser(with_dask: bool = False) -> argparse.ArgumentParser:
    """Returns a parser of Beam's own flags. Dask's flags are included only if `with_dask`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    with quiet_beam():
        if with_dask:
            import_dask_runner()
        groups = {group.__name__: group for group in PipelineOptions.__subclasses__()}
        parser.add_value_provider_argument = parser.add_argument  # type: ignore[attr-defined]
        for group in groups.values():
            group._add_argparse_args(parser)
    return parser
