"""Finds a job's input files, and notices when one of them changes."""

import dataclasses
import errno
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import BinaryIO

from shardmill.errors import ShardmillError
from shardmill.files.access import is_remote, locate, storage_of, with_requester_paying
from shardmill.files.base import REQUESTER, FileStatus

MatchedPaths = Mapping[str, FileStatus | None]
"""Paths in order, each with its status if the listing provided one."""


@dataclasses.dataclass(frozen=True, slots=True)
class InputFile:
    """An input file as it was when the job was planned.

    `name` is relative to the common parent folder of the job's inputs, so it does not change if
    that folder moves. `split` is the file's split or, in a corpus, its source. `encoding` is the
    one that the user named, if any.
    """

    path: str
    name: str
    size: int
    modified_ns: int
    split: str = ""
    etag: str = ""
    encoding: str | None = None
    version: str = ""


def match(
    patterns: str | Sequence[str],
    skip: Callable[[str], bool] = lambda _: False,
    requester_pays: bool = False,
) -> MatchedPaths:
    """Expands comma-separated globs, in order and without repeats. A folder means its files."""
    if isinstance(patterns, str):
        whole = os.path.exists(patterns)
        patterns = [patterns] if whole else [p.strip() for p in patterns.split(",") if p.strip()]
    found: dict[str, tuple[str, FileStatus | None]] = {}
    real_folder = functools.cache(lambda folder: os.path.realpath(f"{folder}/"))
    for pattern in patterns:
        remote = is_remote(pattern)
        located = locate(pattern) if remote else os.path.expanduser(pattern)
        located = with_requester_paying(located) if requester_pays else located
        hits = [
            hit
            for hit in storage_of(located).matches(located)
            if not skip(hit[0].replace(f"://{REQUESTER}", "://"))
        ]
        if not hits:
            where = "" if remote else f" (looked from {os.getcwd()})"
            raise ShardmillError(f"No file matches {pattern!r}{where}. Check the pattern.")
        for hit in sorted(hits, key=lambda hit: hit[0]):
            found.setdefault(hit[0] if remote else _real_path(*hit, real_folder), hit)
    if not found:
        raise ShardmillError("The list of input files is empty. Name at least one file.")
    return dict(found.values())


def _real_path(path: str, status: FileStatus | None, real_folder: Callable[[str], str]) -> str:
    """`os.path.realpath` would look at every folder again. A file with a `status` is no link."""
    folder = path.rpartition("/")[0]
    return path if status and real_folder(folder) == folder else os.path.realpath(path)


def describe(paths: Iterable[str], encoding: str | None = None) -> list[InputFile]:
    """Records the size and version of each of a job's inputs. `paths` may come from `match`."""
    return describe_splits({"": paths}, encoding)


def describe_splits(
    paths: Mapping[str, Iterable[str]], encoding: str | None = None
) -> list[InputFile]:
    """Records the size and version of each input, given the paths for each split or source."""
    folders = {os.path.dirname(path) for split_paths in paths.values() for path in split_paths}
    names_in = (folder.split("/") for folder in folders)
    levels = (len(set(names)) == 1 for names in zip(*names_in, strict=False))
    shared = sum(itertools.takewhile(bool, levels))
    described = []
    for split, split_paths in paths.items():
        for path in split_paths:
            status = (
                split_paths[path] if isinstance(split_paths, Mapping) else None
            ) or _status_of(path)
            name = os.fsencode("/".join(path.split("/")[shared:])).decode(errors="backslashreplace")
            size, modified_ns, etag, version = status
            described.append(
                InputFile(path, name, size, modified_ns, split, etag, encoding, version)
            )
    return described


def open_input(file: InputFile, expected: int = 0) -> BinaryIO:
    """Opens an input. Reading it is an error if it has changed since the job was planned."""
    status = FileStatus(file.size, file.modified_ns, file.etag, file.version)
    return storage_of(file.path).open(file.path, expected, status)


def _status_of(path: str) -> FileStatus:
    if status := storage_of(path).status(path):
        return status
    if os.path.exists(path):
        raise ShardmillError(
            f"{path} is a pipe or a device, which workers cannot share. Save it to a file."
        )
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
