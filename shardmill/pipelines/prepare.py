"""The base transform of every `prepare_*` command. A task adds its own reading and planning."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic

import apache_beam as beam

from shardmill import files
from shardmill.builds.cards import write_cards, write_job_file
from shardmill.builds.fingerprint import files_of
from shardmill.builds.ledger import Ledger, Receipts, Stage
from shardmill.builds.output_dir import prepare_output_dir
from shardmill.config.prepare import PrepareConfig
from shardmill.config.settings import Names
from shardmill.dataset.folder import TOKENIZER, DatasetFolder
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.files import InputFile
from shardmill.pipelines.build import Build, BuildConfig, InputList, describe_build
from shardmill.pipelines.plan.costs import StageCosts
from shardmill.pipelines.plan.parts import WritePlan
from shardmill.pipelines.read.elements import WriteElements
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.pipelines.write.shards import WriteDataset
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import load_tokenizer


@dataclasses.dataclass(frozen=True)
class ReadStage:
    """The task's own steps: `read` runs once for each unit, and `plan` gets all the receipts.

    `read` takes the build, an attempt, the unit and any context.
    """

    stage: Stage
    read: Callable[..., dict[str, Any]]
    plan: Callable[[Build[Any], Receipts], Any]


SplitScales = Mapping[str, tuple[str, float, float]]
"""Each split's stand-in in the sample, and the factors that scale up its inputs and examples."""


@dataclasses.dataclass(frozen=True)
class InputSample:
    """A few units that represent the whole input, for estimating a build.

    They are read with `changes` applied to the config, and `plan` turns their receipts into a plan
    of the sample. Reading the whole input takes `factor` times as long. `costs` describes the whole
    build's stages, given that plan, its scales and each split's examples.
    """

    units: Sequence[Any]
    plan: Callable[[Build[Any], Receipts], tuple[WritePlan, SplitScales]]
    factor: float
    costs: Callable[[Any, SplitScales, Mapping[str, int]], StageCosts]
    changes: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class OwnOutput:
    """How a command that writes something other than records does that, and estimates it.

    `write` takes the place of `WriteDataset`. `estimate` takes a build in a temporary folder, and
    the number of workers if the time is wanted.
    """

    write: Callable[[Build[Any], bool], beam.PTransform]
    estimate: Callable[[Build[Any], int | None], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class BuildJob(Generic[BuildConfig]):
    """Everything needed to run or estimate a `Prepare`, which keeps these members private.

    `stages` are the stages before writing. `plan` turns a pipeline's root into a collection of one
    `WritePlan`. The fields from `workload` on come from `Prepare`'s members of the same names.
    """

    label: str
    build: Build[BuildConfig]
    description: Mapping[str, Any]
    tokenizer: Tokenizer | None
    inputs: Sequence[InputFile]
    reading: ReadStage
    stages: Sequence[Stage]
    plan: Callable[[Any], Any]
    workload: float
    size_bound: float
    sample: Callable[[Build[Any]], InputSample]
    other_paths: Sequence[str]
    own_output: OwnOutput | None
    warm_up: Callable[[], None]

    def expand(self, root: Any, clean_up: bool) -> Any:
        """Adds a started job to a pipeline. With `clean_up`, it removes its own working files."""
        write: Callable[..., Any] = self.own_output.write if self.own_output else WriteDataset
        return self.plan(root) | write(self.build, clean_up)


class Prepare(beam.PTransform, Generic[BuildConfig]):
    """A root transform that builds a dataset, and outputs a collection of one manifest.

    Constructing it checks the inputs and the tokenizer, so that most mistakes are found before any
    worker starts. Applying it claims the output folder. If the config names no files, a task that
    has `_describe_collections` can be applied to a collection, or to a dict of them.
    """

    _command: str
    _listing_stages: tuple[Stage, ...] = ()
    _later_stages: tuple[Stage, ...] = ()
    _waiting: BuildConfig | None = None
    _other_paths: Sequence[str] = ()
    """The files that workers read besides the inputs."""
    _own_output: OwnOutput | None = None

    def __init__(
        self,
        config: BuildConfig,
        inputs: Sequence[InputFile],
        splits: Sequence[str],
        resolved: Mapping[str, Any],
        reading: ReadStage,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        super().__init__()
        self._inputs, self._reading, self._waiting = InputList(inputs), reading, None
        self._tokenizer = tokenizer or (
            tokenizer_of(config) if isinstance(config, PrepareConfig) else None
        )
        self._build: Build[BuildConfig]
        self._build, self._description = describe_build(
            self._command, config, self._tokenizer, self._inputs, splits, resolved
        )

    def expand(self, root: Any) -> Any:
        with explaining_os_errors():
            if has_elements := not isinstance(root, beam.pvalue.PBegin):
                collections, fields = self._describe_collections(root)
            with files.locked(job_of(self).build.folder.final.root) as lock:
                job, finished = start_job(self, lock, keeps_lock=False)
        if finished:
            return root | "AlreadyBuilt" >> beam.Create([finished])
        if has_elements:
            root = collections | WriteElements(job.build.ledger, fields)
        return job.expand(root, clean_up=True)

    def _await_collections(self, config: Any) -> None:
        """Takes the place of `__init__` if the config names no files."""
        super().__init__()
        self._waiting = config

    def _describe_collections(self, given: Any) -> tuple[dict[str, Any], Sequence[str]]:
        """Calls `__init__`. Returns the collections by split or source, and the fields to keep."""
        raise ShardmillError(
            f"This {type(self).__name__} reads the files in its config, so apply it to the "
            "pipeline and not to a PCollection."
        )

    def _plan(self, root: Any) -> Any:
        build, reading, units = self._build, self._reading, self._units(root)
        return (
            units
            | RunUnits(build.ledger, reading.stage, self._reader(), *self._context(units))
            | "PlanParts" >> MapSingleton(functools.partial(reading.plan, build))
        )

    def _reader(self) -> Callable[..., dict[str, Any]]:
        """Returns the work of one unit."""
        return functools.partial(self._reading.read, self._build)

    def _context(self, units: Any) -> list[Any]:
        """Returns the singleton collections that are passed to `read` as side inputs."""
        return []

    def _warm_up(self) -> None:
        """Builds the tables that forked workers can share, and would otherwise each build."""
        if self._tokenizer:
            self._build.load_tokenizer_ahead(self._tokenizer)
            self._build.tokenizer.warm_up()

    def _workload(self) -> float:
        """Returns how many bytes of plain text would take as long to tokenize as this job takes."""
        return sum(file.size for file in self._inputs)

    def _size_bound(self) -> float:
        """Returns a generous upper bound on the dataset's size, padding included."""
        return getattr(self._build.config, "max_seq_length", 1) * self._workload()

    @abc.abstractmethod
    def _units(self, root: Any) -> Any:
        """Returns a collection of one list of the units to read."""

    def _sample(self, scratch: Build[BuildConfig]) -> InputSample:
        """Samples a few megabytes of input in this process, writing any files to `scratch`."""
        raise NotImplementedError


def job_of(transform: Prepare[BuildConfig]) -> BuildJob[BuildConfig]:
    if transform._waiting:
        transform._waiting.require_input()
    return BuildJob(
        label=type(transform).__name__,
        build=transform._build,
        description=transform._description,
        tokenizer=transform._tokenizer,
        inputs=transform._inputs,
        reading=transform._reading,
        stages=(*transform._listing_stages, transform._reading.stage, *transform._later_stages),
        plan=transform._plan,
        workload=transform._workload(),
        size_bound=transform._size_bound(),
        sample=transform._sample,
        other_paths=transform._other_paths,
        own_output=transform._own_output,
        warm_up=transform._warm_up,
    )


def start_job(
    transform: Prepare[BuildConfig], lock: files.Lock, keeps_lock: bool
) -> tuple[BuildJob[BuildConfig], Manifest | None]:
    """Claims the locked output folder. Returns the manifest too if the build is already done.

    `keeps_lock` says that the lock will be held until the job ends.
    """
    build = transform._build
    folder, finished = prepare_output_dir(lock, transform._description, build.config.overwrite)
    ledger = Ledger(folder, build.ledger.fingerprint, lock if keeps_lock else None)
    transform._build = dataclasses.replace(build, ledger=ledger)
    transform._build.share_inputs(transform._inputs)
    for name, data in files_of(transform._tokenizer).items():
        if not finished or files.size(folder.path(TOKENIZER, name)) != len(data):
            folder.publish(f"{TOKENIZER}/{name}", data)
    if transform._inputs:
        write_job_file(folder, transform._command, build.config, replace=not finished)
    if finished:
        write_cards(folder, finished, replace=False)
        dataclasses.replace(ledger, lock=lock).close()
    else:
        ledger.open()
    return job_of(transform), finished


def inputs_of(config: PrepareConfig, patterns: Mapping[str, Names]) -> list[InputFile]:
    """Finds each split's files. The build's own output is skipped if a glob matches it."""
    output = DatasetFolder(files.locate(config.output_dir))
    found = {
        split: files.match(own, output.owns, config.requester_pays)
        for split, own in patterns.items()
    }
    return files.describe_splits(found, config.encoding)


def require_folder(config: PrepareConfig, flag: str, path: str) -> str:
    """Returns the resolved path that a flag gives, or raises if it is not a folder."""
    folder = files.locate(path)
    folder = files.with_requester_paying(folder) if config.requester_pays else folder
    if not files.is_folder(folder):
        raise ShardmillError(f"--{flag} is {folder}, which is not a folder. Check the path.")
    return folder


def tokenizer_of(config: PrepareConfig) -> Tokenizer:
    return load_tokenizer(
        config.tokenizer, do_lower_case=config.do_lower_case, strip_accents=config.strip_accents
    )
