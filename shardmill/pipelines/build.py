"""A build is one run of a `prepare_*` command. This is the state that its workers share."""

import dataclasses
import functools
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from shardmill import files
from shardmill.builds.fingerprint import describe_job, files_digest
from shardmill.builds.ledger import Ledger
from shardmill.config.prepare import OutputConfig
from shardmill.dataset.folder import BUILD, TOKENIZER, DatasetFolder
from shardmill.errors import MachineError
from shardmill.files import InputFile
from shardmill.libraries import library_versions
from shardmill.process import return_freed_memory
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.fast_tokenizer import FastTokenizer
from shardmill.tokenization.loading import read_tokenizer
from shardmill.tokenization.template import Template

BuildConfig = TypeVar("BuildConfig", bound=OutputConfig, covariant=True)


class InputList(list[InputFile]):
    """Unlike a plain list, it can be referred to weakly."""


_loaded: dict[str, Tokenizer] = {}
_listed = weakref.WeakValueDictionary[tuple[str, str], InputList]()


@dataclasses.dataclass(frozen=True)
class Build(Generic[BuildConfig]):
    """The config, output folder and ledger of a build, as they are sent to every worker.

    `settings` are those that affect the records, with the tokenizer's defaults filled in. If the
    command needs no tokenizer, the fields that describe one are empty.
    """

    config: BuildConfig
    settings: dict[str, Any]
    tokenizer_identity: dict[str, Any]
    tokenizer_digest: str
    versions: dict[str, str]
    ledger: Ledger
    template: Template
    tokenizer_source: dict[str, str] | None = None

    @property
    def folder(self) -> DatasetFolder:
        return self.ledger.folder

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer saved in the dataset. Each process loads it once, and keeps its cache."""
        self.require_same_versions()
        digest = self.tokenizer_digest
        return _loaded.get(digest) or _keep(digest, read_tokenizer(self.folder.path(TOKENIZER))[0])

    def load_tokenizer_ahead(self, original: Tokenizer) -> None:
        """Makes `tokenizer` work before the dataset has its files. It gives what they will hold."""
        if self.tokenizer_digest not in _loaded:
            with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
                original.write_to(folder)
                _keep(self.tokenizer_digest, read_tokenizer(folder)[0])

    def share_inputs(self, inputs: InputList) -> None:
        """Spares this process a second copy of the list, for as long as the caller keeps it.

        Call this whenever `build.json` is written, since the paths may have moved.
        """
        _listed[self.folder.root, self.ledger.fingerprint] = inputs

    def inputs(self) -> Sequence[InputFile]:
        """Reads the input files' list from `build.json`, since it may not fit in a job graph."""
        self.ledger.require_open()
        shared = _listed.get((self.folder.root, self.ledger.fingerprint))
        return shared or list(files.read_json(self.folder.path(BUILD), _as_input)["inputs"])

    def run_checked(self, work: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        """Checks this worker's library versions, and then calls `work` with the config.

        This is for work that does not use `tokenizer`, which makes the same check.
        """
        self.require_same_versions()
        return work(self.config, *arguments)

    def require_same_versions(self) -> None:
        for name, own in library_versions().items():
            if own != self.versions[name]:
                raise MachineError(
                    f"A worker has {name} {own}, and the driver {self.versions[name]}, so their "
                    "records could differ. Install the same versions on both."
                )


def _keep(digest: str, tokenizer: Tokenizer) -> Tokenizer:
    _loaded.clear()
    return _loaded.setdefault(digest, tokenizer)


def _as_input(entry: dict[str, Any]) -> Any:
    """Converts each file's entry as it is parsed, since the dicts would take far more memory."""
    return InputFile(**entry) if type(entry.get("modified_ns")) is int else entry


@functools.lru_cache(1)
def free_tokenizer_memory(fingerprint: str) -> None:
    """Empties this process's word caches, which the stages after tokenizing do not need.

    It acts once for a build's `fingerprint`. Otherwise every part would wait for fresh pages.
    """
    for tokenizer in list(_loaded.values()):
        tokenizer.free_memory()
    return_freed_memory()


def describe_build(
    command: str,
    config: OutputConfig,
    tokenizer: Tokenizer | None,
    inputs: Sequence[InputFile],
    splits: Sequence[str],
    resolved: Mapping[str, Any],
) -> tuple[Build[Any], dict[str, Any]]:
    """Returns a build and the contents of its `build.json`, and writes nothing.

    `resolved` has the values that the task chose for settings that the user left unset.
    """
    identity = tokenizer.identity() if tokenizer else {}
    casing = {name: identity[name] for name in ("do_lower_case", "strip_accents") if identity}
    settings = config.recorded() | casing | dict(resolved)
    versions, source = dict(library_versions()), getattr(config, "tokenizer", "")
    job = describe_job(command, settings, splits, tokenizer, source, inputs, versions)
    ledger = Ledger(DatasetFolder(files.locate(config.output_dir)), job["fingerprint"])
    about = (tokenizer.template, tokenizer.hub_source) if tokenizer else (Template(), None)
    digest = files_digest(tokenizer)
    if isinstance(tokenizer, FastTokenizer):  # It is saved exactly, and can be slow to read again.
        _keep(digest, tokenizer)
    return Build(config, settings, identity, digest, versions, ledger, *about), job
