"""File operations that work on both local paths and object store URLs."""

import contextlib
import errno
import functools
import itertools
import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from shardmill.errors import ShardmillError
from shardmill.files.base import REQUESTER, Item, Result, Storage
from shardmill.files.disk import ATTEMPT, Disk

join = os.path.join

_COPY_BYTES = 8 << 20


def is_remote(path: str) -> bool:
    return "://" in path


def locate(path: str) -> str:
    """Returns an absolute path or a normalized URL, which means the same in every process."""
    if not is_remote(path):
        return os.path.abspath(os.path.expanduser(path))
    scheme, _, rest = path.partition("://")
    if scheme.lower() not in ("s3", "gs", "hf") or not rest.split("/")[0]:
        raise ShardmillError(
            f"{path} is a URL that shardmill cannot use. Give a local path, s3://BUCKET/..., "
            "gs://BUCKET/... or hf://datasets/OWNER/NAME/..."
        )
    return f"{scheme.lower()}://{rest.rstrip('/')}"


def with_requester_paying(path: str) -> str:
    """Returns the URL under which a bucket's requests are billed to us. Others stay as they are."""
    is_settled = f"://{REQUESTER}" in path or path.startswith("hf://")
    return path if is_settled else path.replace("://", f"://{REQUESTER}")


def storage_of(path: str) -> Storage:
    return _storage(path.partition("://")[0] if is_remote(path) else "")


@functools.cache
def _storage(scheme: str) -> Storage:
    """Returns the backend for a URL scheme. Cloud clients are slow to import, so that is lazy."""
    if scheme == "s3":
        from shardmill.files.s3 import S3

        return S3()
    if scheme == "gs":
        from shardmill.files.gcs import Gcs

        return Gcs()
    if scheme == "hf":
        from shardmill.files.hugging_face import HuggingFace

        return HuggingFace()
    return Disk()


# A forked process, such as a PyTorch data loader worker, must not share its parent's connections.
os.register_at_fork(after_in_child=_storage.cache_clear)


def in_parallel(
    place: str, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Maps `function` over `items`, with as many threads as suit the storage at `place`."""
    return storage_of(place).map(function, items)


def exists(path: str) -> bool:
    if not is_remote(path):
        return os.path.exists(path)
    return size(path) is not None or is_folder(path)


def is_folder(path: str) -> bool:
    return storage_of(path).is_folder(path)


def size(path: str) -> int | None:
    """Returns a file's size, or None if it is missing."""
    status = storage_of(path).status(path)
    return status.size if status else None


def list_folder(path: str) -> list[str]:
    """Returns the names in a folder; a missing folder has none."""
    return sorted(storage_of(path).names_in(path))


def sizes_under(folder: str) -> dict[str, int]:
    """Returns the size of each file beneath a folder, by its name in that folder."""
    return {path[len(folder) + 1 :]: found.size for path, found in storage_of(folder).walk(folder)}


def open_file(path: str, expected: int = 0) -> BinaryIO:
    """If `expected` says how many bytes will be read in a row, a store needs fewer requests."""
    return storage_of(path).open(path, expected)


def read_bytes(path: str, limit: int | None = None) -> bytes:
    return storage_of(path).read(path, 0, limit)


def read_ranges(ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
    """Yields the bytes of each (path, start, count). Raises an error if a file is too short.

    All the paths must be on the same kind of storage.
    """
    pieces = storage_of(ranges[0][0] if ranges else "").read_ranges(ranges)
    for (path, _, count), data in zip(ranges, pieces, strict=True):
        if len(data) != count:
            raise OSError(errno.EIO, "The file was cut short", path)
        yield data


def read_nearby(ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
    """Like `read_ranges`, but one request to a store serves ascending ranges that lie close."""
    if not (ranges and is_remote(ranges[0][0])):
        return read_ranges(ranges)
    groups: list[list[tuple[str, int, int]]] = []
    for path, start, count in ranges:
        held, first, _ = groups[-1][0] if groups else (None, 0, 0)
        if path != held or not first <= start <= first + _COPY_BYTES - count:
            groups.append([])
        groups[-1].append((path, start, count))

    def read(group: Sequence[tuple[str, int, int]]) -> list[bytes]:
        (path, first, _), stop = group[0], max(start + count for _, start, count in group)
        (data,) = read_ranges([(path, first, stop - first)])
        return [data[start - first : start - first + count] for _, start, count in group]

    return itertools.chain.from_iterable(in_parallel(ranges[0][0], read, groups))


def read_json(path: str, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """Returns a JSON file's value, or None if the file is missing or damaged."""
    try:
        return json.loads(read_bytes(path), object_hook=object_hook)
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return None


def json_bytes(value: Any) -> bytes:
    """`json.dumps` would hold a string for every key and value."""
    chunks = json.JSONEncoder(indent=2, allow_nan=False).iterencode(value)
    blocks = iter(lambda: "".join(itertools.islice(chunks, 4096)).encode(), b"")
    return b"".join([*blocks, b"\n"])


@contextlib.contextmanager
def fetched(paths: Sequence[str]) -> Iterator[list[str]]:
    """Yields local paths for `paths`, for libraries that can read only local files.

    Remote files are downloaded into one temporary folder, under their own names.
    """
    if not any(map(is_remote, paths)):
        yield list(paths)
        return
    with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
        copies = [join(folder, os.path.basename(path)) for path in paths]
        for path, copy in zip(paths, copies, strict=True):
            with open_file(path) as source, open(copy, "wb") as target:
                shutil.copyfileobj(source, target, _COPY_BYTES)
        yield copies


def publishing(
    path: str, scratch: str | None = None, replace: bool = True
) -> contextlib.AbstractContextManager[BinaryIO]:
    """Opens a stream whose bytes appear at `path` atomically, or not at all.

    Concurrent writers of the same file cannot disturb each other. On a disk, the temporary file is
    in `scratch`, which defaults to the folder of `path`. Without `replace`, an object store raises
    `FileExistsError` if the path is taken.
    """
    return storage_of(path).publishing(path, scratch or os.path.dirname(path), replace)


def publish(path: str, data: bytes, scratch: str | None = None, replace: bool = True) -> None:
    with publishing(path, scratch, replace) as stream:
        stream.write(data)


def link(source: str, path: str, scratch: str) -> bool:
    """Atomically hard-links `source` to `path`. Returns False if the storage cannot do that."""
    return not (is_remote(source) or is_remote(path)) and Disk().link(source, path, scratch)


def copy(source: str, path: str, size: int, scratch: str) -> None:
    """Atomically copies a file of `size` bytes, as a hard link or within its store."""
    storage_of(path).copy(source, path, size, scratch)


def remove(paths: Iterable[str]) -> None:
    """Removes files of one disk or bucket, in no particular order."""
    if listed := list(paths):
        storage_of(listed[0]).remove(listed)


def requests_to_upload(place: str, size: float) -> int:
    """Returns how many requests a file of that size takes in the store at `place`."""
    parts = math.ceil(size / storage_of(place).part_bytes)
    return 1 if parts <= 1 else parts + 2


def requests_to_remove(place: str, count: float) -> float:
    """Returns how many requests it takes to list and remove that many files."""
    return count / 1000 + count / storage_of(place).deletes_at_once


def remove_temp_files(folder: str) -> None:
    """Removes the temporary files of killed writers. No other writer may be using the folder."""
    remove(join(folder, name) for name in list_folder(folder) if ATTEMPT.fullmatch(name))


def remove_folder(path: str) -> None:
    storage_of(path).remove_folder(path)
