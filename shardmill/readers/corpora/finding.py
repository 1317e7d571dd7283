"""Finds the files of a corpus's sources."""

import dataclasses
from collections.abc import Callable

from shardmill import files
from shardmill.config.reading import ReadingConfig
from shardmill.errors import ShardmillError
from shardmill.files import InputFile

_BUILD, _MANIFEST = "build.json", "meta_data.json"
_BOOKKEEPING = (_BUILD, _MANIFEST, "dropped.jsonl", "job.yaml")


def find_inputs(
    config: ReadingConfig, skip: Callable[[str], bool] = lambda _: False
) -> list[InputFile]:
    """Of a folder that `prepare_corpus` wrote, only the shards are taken."""
    found = {
        source: files.match(
            own, lambda path: skip(path) or _is_bookkeeping(path), config.requester_pays
        )
        for source, own in config.sources().items()
    }
    named = {source: config.for_source(source).encoding for source in found}
    return [
        dataclasses.replace(file, encoding=named[file.split]) if named[file.split] else file
        for file in files.describe_splits(found)
    ]


def _is_bookkeeping(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    if name not in _BOOKKEEPING:
        return False
    if _starts_with(f"{folder}/{_MANIFEST}", b'"task": "corpus"'):
        return True
    if _starts_with(f"{folder}/{_BUILD}", b'"command": "prepare_corpus"'):
        raise ShardmillError(f"The corpus in {folder} is unfinished. Run its command again.")
    return False


def _starts_with(path: str, entry: bytes) -> bool:
    """Says whether one of the first entries of a JSON file is this one."""
    return bool(files.size(path)) and entry in files.read_bytes(path, 256)
