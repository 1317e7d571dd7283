"""The spine: what every `prepare_*` command does around its own reading and planning."""

import abc
import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic

import apache_beam as beam
from rich.console import Console

from shardmill import beam_runner, files
from shardmill.config.prepare import PrepareConfig, RunOptions
from shardmill.dataset.folder import MANIFEST
from shardmill.dataset.ledger import Stage
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.progress import showing_progress
from shardmill.errors import MachineError, ShardmillError, explaining_os_errors
from shardmill.files import InputFile
from shardmill.pipelines.build import Build, Config, start_build
from shardmill.pipelines.writing import JOIN, WRITE, WriteDataset
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import load_tokenizer

# Starting workers takes about as long as one process needs for this much text.
_SMALL_BYTES = 12_000_000

_log = logging.getLogger(__name__)


class Prepare(beam.PTransform, Generic[Config]):
    """A root transform that builds a dataset, and gives a collection of one manifest.

    Making one checks the inputs and the tokenizer, and claims the output folder, so that most
    mistakes are found before any worker starts.
    """

    _command: ClassVar[str]
    _reading_stages: ClassVar[tuple[Stage, ...]]

    def __init__(
        self,
        config: Config,
        inputs: Sequence[InputFile],
        splits: Sequence[str],
        resolved: Mapping[str, Any],
        tokenizer: Tokenizer | None = None,
    ) -> None:
        super().__init__()
        tokenizer = tokenizer or tokenizer_of(config)
        self._inputs = inputs
        self._build: Build[Config]
        self._build, self._finished = start_build(
            self._command, config, tokenizer, inputs, splits, resolved
        )

    def expand(self, root: Any) -> Any:
        if self._finished:
            return root | "AlreadyBuilt" >> beam.Create([self._finished])
        return self._plan(root) | WriteDataset(self._build)

    @abc.abstractmethod
    def _plan(self, root: Any) -> Any:
        """Reads the input, and returns a collection of one `Plan`."""

    def _workload(self) -> float:
        """Returns about how many bytes of text take as long to tokenize as this job takes."""
        return sum(file.size for file in self._inputs)


def tokenizer_of(config: PrepareConfig) -> Tokenizer:
    return load_tokenizer(
        config.tokenizer, do_lower_case=config.do_lower_case, strip_accents=config.strip_accents
    )


def run_build(task: Prepare[Any], options: RunOptions | None) -> Manifest:
    """Runs a task to its end, and returns the manifest."""
    options, build = options or RunOptions(), task._build
    if task._finished:
        _log.info("%s already holds this build; there is nothing to do.", build.config.output_dir)
        return task._finished
    stages = (*task._reading_stages, WRITE, JOIN)
    progress = showing_progress(build.ledger, stages, Console(stderr=True))
    with explaining_os_errors():
        try:
            with progress if options.progress else contextlib.nullcontext():
                beam_runner.run_pipeline(task, options, small=task._workload() < _SMALL_BYTES)
        except ShardmillError as error:
            if not isinstance(error, MachineError):
                build.folder.reject()
            raise
        build.folder.remove_work()
        manifest: Manifest = files.read_json(build.folder.path(MANIFEST))
    return manifest
