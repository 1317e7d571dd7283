"""Finding, reading and publishing files. No other module touches users' folders."""

import contextlib
import dataclasses
import fcntl
import glob
import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from shardmill.errors import ShardmillError

join = os.path.join
exists = os.path.exists
is_folder = os.path.isdir

_ATTEMPT = re.compile(r"\.[0-9a-f]{32}\.attempt")


@dataclasses.dataclass(frozen=True)
class InputFile:
    """A file as it was when the job was planned.

    `name` is relative to the folder that all of the job's inputs share, so it is the same
    wherever that folder lies. `split` is empty for a file that feeds every split.
    """

    path: str
    name: str
    size: int
    modified_ns: int
    split: str = ""


def locate(path: str) -> str:
    """Returns a path that means the same in every process."""
    if "://" in path:
        raise ShardmillError(
            f"{path} is a URL, and shardmill reads and writes local or mounted folders only. "
            "Copy the files, or mount the bucket."
        )
    return os.path.abspath(os.path.expanduser(path))


def match(patterns: str | Sequence[str]) -> list[str]:
    """Expands comma-separated globs, in order and without repeats. A folder means its files."""
    if isinstance(patterns, str):
        whole = exists(patterns)
        patterns = [patterns] if whole else [p.strip() for p in patterns.split(",") if p.strip()]
    paths: dict[str, str] = {}
    for pattern in patterns:
        found = sorted(_expand(pattern))
        if not found:
            raise ShardmillError(
                f"No file matches {pattern!r} (looked from {os.getcwd()}). Check the pattern."
            )
        for path in found:
            paths.setdefault(os.path.realpath(path), path)
    if not paths:
        raise ShardmillError("The list of input files is empty. Name at least one file.")
    return list(paths.values())


def match_splits(patterns: Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    return {split: match(own) for split, own in patterns.items()}


def _expand(pattern: str) -> Iterator[str]:
    located = locate(pattern)
    hits = [located] if exists(located) else glob.glob(os.path.expanduser(pattern), recursive=True)
    for hit in map(locate, hits):
        if is_folder(hit):
            inside = glob.iglob(join(glob.escape(hit), "**"), recursive=True)
            yield from (path for path in inside if not is_folder(path))
        else:
            yield hit


def describe(paths: Sequence[str]) -> list[InputFile]:
    """Notes the size and age of each of a job's inputs."""
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    described = []
    for path in paths:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ShardmillError(
                f"{path} is a pipe or a device, which workers cannot share. Save it to a file."
            )
        name = os.fsencode(os.path.relpath(path, root)).decode(errors="backslashreplace")
        described.append(InputFile(path, name, status.st_size, status.st_mtime_ns))
    return described


def describe_splits(paths: Mapping[str, Sequence[str]]) -> list[InputFile]:
    """Does the same for inputs that each belong to one split."""
    splits, flat = zip(*((split, path) for split in paths for path in paths[split]), strict=True)
    return [dataclasses.replace(f, split=s) for f, s in zip(describe(flat), splits, strict=True)]


def open_input(file: InputFile) -> BinaryIO:
    """Opens an input, provided that it is still the file that the job was planned for."""
    status = os.stat(file.path)
    if (status.st_size, status.st_mtime_ns) != (file.size, file.modified_ns):
        raise ShardmillError(
            f"{file.path} changed during the job. Run the command again once it is complete."
        )
    return open_file(file.path)


def open_file(path: str) -> BinaryIO:
    return open(path, "rb")


def read_bytes(path: str, limit: int = -1) -> bytes:
    with open_file(path) as stream:
        return stream.read(limit)


def read_json(path: str) -> Any:
    """Returns a JSON file's value, or None if the file is missing or damaged."""
    try:
        return json.loads(read_bytes(path))
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return None


def size(path: str) -> int | None:
    """Returns a file's size, or None if it is missing."""
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return None


def list_folder(path: str) -> list[str]:
    """Returns the names in a folder; a missing folder has none."""
    try:
        return sorted(os.listdir(path))
    except FileNotFoundError:
        return []


@contextlib.contextmanager
def publishing(path: str, scratch: str | None = None) -> Iterator[BinaryIO]:
    """Yields a stream whose bytes appear at `path` all at once, or not at all.

    They gather in `scratch` (by default beside `path`) under a name unique to this attempt, so
    attempts at the same file cannot disturb each other.
    """
    folder = os.path.dirname(path)
    scratch = scratch or folder
    for needed in (folder, scratch):
        os.makedirs(needed, exist_ok=True)
    attempt = join(scratch, f".{uuid.uuid4().hex}.attempt")
    try:
        with open(attempt, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(attempt, path)
    except OSError as error:
        if error.filename in (None, attempt):
            error.filename = path
        raise
    finally:
        remove([attempt])


def publish(path: str, data: bytes, scratch: str | None = None) -> None:
    with publishing(path, scratch) as stream:
        stream.write(data)


def remove_attempts(folder: str) -> None:
    """Removes what killed writers left. No other writer may be at work there."""
    remove(join(folder, name) for name in list_folder(folder) if _ATTEMPT.fullmatch(name))


def append(path: str, data: bytes) -> None:
    with open(path, "ab") as stream:
        stream.write(data)


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keeps other jobs out of a folder, on file systems that can lock one."""
    os.makedirs(folder, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ShardmillError(
                f"Another job is writing to {folder}. Wait for it, or choose another --output_dir."
            ) from None
        except OSError:
            pass
        yield
    finally:
        os.close(handle)


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def remove(paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def remove_folder(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
