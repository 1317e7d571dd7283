"""One build, as every worker knows it: its settings, its tokenizer, its folder and ledger."""

import dataclasses
import functools
import importlib.metadata
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from shardmill import files
from shardmill.builds.fingerprint import describe_job, files_digest
from shardmill.builds.ledger import Ledger
from shardmill.config.prepare import PrepareConfig
from shardmill.dataset.folder import BUILD, TOKENIZER, DatasetFolder
from shardmill.errors import MachineError
from shardmill.files import InputFile
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import read_tokenizer
from shardmill.version import VERSION

BuildConfig = TypeVar("BuildConfig", bound=PrepareConfig, covariant=True)

_LIBRARIES = (
    "chardet",
    "icu4py",
    "numba",
    "numpy",
    "pyarrow",
    "sentencepiece",
    "sentencex",
    "zlib-ng",
)
_loaded: dict[str, Tokenizer] = {}


@dataclasses.dataclass(frozen=True)
class Build(Generic[BuildConfig]):
    """`settings` are those that shape the records, with the tokenizer's defaults filled in."""

    config: BuildConfig
    settings: dict[str, Any]
    tokenizer_identity: dict[str, Any]
    tokenizer_digest: str
    versions: dict[str, str]
    ledger: Ledger

    @property
    def folder(self) -> DatasetFolder:
        return self.ledger.folder

    @property
    def tokenizer(self) -> Tokenizer:
        """The dataset's own copy. A process keeps it, with its word cache, from unit to unit."""
        self._require_same_versions()
        tokenizer = _loaded.get(self.tokenizer_digest)
        if tokenizer is None:
            tokenizer, _ = read_tokenizer(self.folder.path(TOKENIZER))
            _loaded.clear()
            _loaded[self.tokenizer_digest] = tokenizer
        return tokenizer

    def inputs(self) -> list[InputFile]:
        """Reads the list of inputs back, since it can be too long for a job's graph."""
        self.ledger.require_open()
        return [InputFile(**entry) for entry in files.read_json(self.folder.path(BUILD))["inputs"]]

    def checked(self, work: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        """Gives the config to work that needs no tokenizer, on a worker with the right versions."""
        self._require_same_versions()
        return work(self.config, *arguments)

    def _require_same_versions(self) -> None:
        for name, own in _versions().items():
            if own != self.versions[name]:
                raise MachineError(
                    f"A worker has {name} {own}, and the driver {self.versions[name]}, so their "
                    "records could differ. Install the same versions on both."
                )


@functools.cache
def _versions() -> dict[str, str]:
    """Returns the versions of what makes the records."""
    return {
        "shardmill": VERSION,
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "unicode": unicodedata.unidata_version,
        **{name: importlib.metadata.version(name) for name in _LIBRARIES},
    }


def describe_build(
    command: str,
    config: PrepareConfig,
    tokenizer: Tokenizer,
    inputs: Sequence[InputFile],
    splits: Sequence[str],
    resolved: Mapping[str, Any],
) -> tuple[Build[Any], dict[str, Any]]:
    """Returns a build and the contents of its `build.json`, and writes nothing.

    `resolved` gives the values that the task chose for settings left open.
    """
    identity = tokenizer.identity()
    casing = {name: identity[name] for name in ("do_lower_case", "strip_accents")}
    settings = config.recorded() | casing | dict(resolved)
    versions = dict(_versions())
    job = describe_job(command, settings, splits, tokenizer, config.tokenizer, inputs, versions)
    ledger = Ledger(DatasetFolder(files.locate(config.output_dir)), job["fingerprint"])
    return Build(config, settings, identity, files_digest(tokenizer), versions, ledger), job
