"""Finds the files of a corpus's sources."""

import dataclasses
import os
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
    return [
        dataclasses.replace(file, encoding=config.for_source(file.split).encoding)
        for file in files.describe_splits(found)
    ]


def _is_bookkeeping(path: str) -> bool:
    folder, name = os.path.split(path)
    if name not in _BOOKKEEPING or not files.size(files.join(folder, _BUILD)):
        return False
    if b'"command": "prepare_corpus"' not in files.read_bytes(files.join(folder, _BUILD), 256):
        return False
    if files.size(files.join(folder, _MANIFEST)) is None:
        raise ShardmillError(f"The corpus in {folder} is unfinished. Run its command again.")
    return True
