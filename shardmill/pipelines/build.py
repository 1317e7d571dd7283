"""One build, as every worker knows it: its settings, its tokenizer, its folder and ledger."""

import dataclasses
import datetime
import hashlib
import importlib.metadata
import json
import platform
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from shardmill import files
from shardmill.config.prepare import PrepareConfig
from shardmill.dataset.folder import TOKENIZER, DatasetFolder
from shardmill.dataset.ledger import Ledger
from shardmill.dataset.manifest import Manifest
from shardmill.files import InputFile
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import read_tokenizer
from shardmill.version import VERSION

Config = TypeVar("Config", bound=PrepareConfig, covariant=True)

_LIBRARIES = ("apache-beam", "numba", "numpy", "pyarrow", "sentencepiece")
_loaded: dict[str, Tokenizer] = {}


@dataclasses.dataclass(frozen=True)
class Build(Generic[Config]):
    """`settings` are those that shape the records, with the tokenizer's defaults filled in."""

    config: Config
    settings: dict[str, Any]
    tokenizer_identity: dict[str, Any]
    tokenizer_digest: str
    ledger: Ledger

    @property
    def folder(self) -> DatasetFolder:
        return self.ledger.folder

    @property
    def tokenizer(self) -> Tokenizer:
        """The dataset's own copy. A process keeps it, with its word cache, from unit to unit."""
        tokenizer = _loaded.get(self.tokenizer_digest)
        if tokenizer is None:
            tokenizer, _ = read_tokenizer(self.folder.path(TOKENIZER))
            _loaded.clear()
            _loaded[self.tokenizer_digest] = tokenizer
        return tokenizer


def start_build(
    command: str,
    config: PrepareConfig,
    tokenizer: Tokenizer,
    inputs: Sequence[InputFile],
    splits: Sequence[str],
    resolved: Mapping[str, Any],
) -> tuple[Build[Any], Manifest | None]:
    """Claims the output folder. Also returns the manifest, if the build is already finished.

    `resolved` gives the values that the task chose for settings left open.
    """
    identity, copy = tokenizer.identity(), tokenizer.as_files()
    casing = {name: identity[name] for name in ("do_lower_case", "strip_accents")}
    settings = config.recorded() | casing | dict(resolved)
    tokenizer_digest = hashlib.sha256(b"".join(copy.values())).hexdigest()
    versions = {
        "python": platform.python_version(),
        "unicode": unicodedata.unidata_version,
        "zlib": zlib.ZLIB_RUNTIME_VERSION,
        **{name: importlib.metadata.version(name) for name in _LIBRARIES},
    }
    named_inputs = [(file.name, file.split, file.size, file.modified_ns) for file in inputs]
    decisive = [command, settings, splits, tokenizer_digest, named_inputs, VERSION, versions]
    fingerprint = hashlib.sha256(json.dumps(decisive).encode()).hexdigest()

    folder = DatasetFolder(files.locate(config.output_dir))
    description = {
        "shardmill": VERSION,
        "command": command,
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "fingerprint": fingerprint,
        "config": settings,
        "splits": list(splits),
        "tokenizer": {"source": config.tokenizer, **identity},
        "tokenizer_files": list(copy),
        "versions": versions,
        "inputs": [vars(file) for file in inputs],
    }
    finished = folder.claim(description, config.overwrite)
    if finished is None:
        for name, data in copy.items():
            folder.publish(f"{TOKENIZER}/{name}", data)
    return Build(
        config, settings, identity, tokenizer_digest, Ledger(folder, fingerprint)
    ), finished
