"""Reads the files of a repository on Hugging Face, through `huggingface_hub`'s file system."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NoReturn, cast

import huggingface_hub
from huggingface_hub import errors

from shardmill.errors import ShardmillError
from shardmill.files.base import FileStatus, Storage, read_only_error
from shardmill.files.objects import WILDCARD, matcher_for
from shardmill.files.streams import RangedReader

_SCHEME = "hf://"


class HuggingFace(Storage):
    """A file's `version` is the commit that it was listed in, so a later push changes no job."""

    threads = 8

    def __init__(self) -> None:
        self._hub: Any = huggingface_hub.HfFileSystem(skip_instance_cache=True)

    def status(self, path: str) -> FileStatus | None:
        with contextlib.suppress(FileNotFoundError), _explaining_failures(path):
            found = self._hub.info(self._at(path, commit := self._commit_of(path)))
            return _status_in(found, commit) if found["type"] == "file" else None
        return None

    def is_folder(self, path: str) -> bool:
        return any(self.walk(path))

    def names_in(self, folder: str) -> list[str]:
        return list({path[len(folder) + 1 :].partition("/")[0] for path, _ in self.walk(folder)})

    def walk(self, folder: str) -> Iterator[tuple[str, FileStatus]]:
        with _explaining_failures(folder):
            root = self._at(folder, commit := self._commit_of(folder))
            listed = self._hub.find(root, detail=True)
        for name, found in listed.items():
            yield folder + name[len(root) :], _status_in(found, commit)

    def matches(self, pattern: str) -> Iterator[tuple[str, FileStatus]]:
        if not WILDCARD.search(pattern):
            if status := self.status(pattern):
                return iter([(pattern, status)])
            pattern += "/**"
        root = WILDCARD.split(pattern)[0].rpartition("/")[0]
        fits = matcher_for(pattern[len(root) + 1 :])
        return (found for found in self.walk(root) if fits(found[0][len(root) + 1 :]))

    def open(self, path: str, expected: int = 0, status: FileStatus | None = None) -> BinaryIO:
        if not (found := status or self.status(path)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

        def read(start: int, count: int) -> bytes:
            with _explaining_failures(path):
                name, options = self._at(path, found.version), {"cache_type": "none"}
                with self._hub.open(name, size=found.size, **options) as stream:
                    stream.seek(start)
                    return cast(bytes, stream.read(count))

        return cast(
            BinaryIO, io.BufferedReader(RangedReader(path, read, lambda: found.size, expected))
        )

    def read(self, path: str, start: int = 0, count: int | None = None) -> bytes:
        with self.open(path, count or 0) as stream:
            stream.seek(start)
            return stream.read(-1 if count is None else count)

    def publishing(self, path: str, scratch: str, replace: bool = True) -> NoReturn:
        raise read_only_error(path)

    def copy(self, source: str, path: str, size: int, scratch: str) -> NoReturn:
        raise read_only_error(path)

    def remove(self, paths: Sequence[str]) -> NoReturn:
        raise read_only_error(paths[0])

    def remove_folder(self, folder: str) -> NoReturn:
        raise read_only_error(folder)

    def _commit_of(self, path: str) -> str:
        kind, repository, revision, _ = _parts_of(path)
        api = huggingface_hub.HfApi()
        return str(api.repo_info(repository, revision=revision, repo_type=kind[:-1]).sha)

    def _at(self, path: str, commit: str) -> str:
        kind, repository, _, inside = _parts_of(path)
        return f"{kind}/{repository}@{commit}/{inside}".rstrip("/")


def _parts_of(path: str) -> tuple[str, str, str | None, str]:
    """Splits a path into `datasets`, the repository, any revision, and the path inside."""
    kind, owner, named, *inside = [*path.removeprefix(_SCHEME).split("/"), "", ""]
    if kind != "datasets" or not named:
        raise ShardmillError(
            f"{path} is not in a dataset. Write hf://datasets/OWNER/NAME/FILE, and put wildcards "
            "only after the name."
        )
    name, _, revision = named.partition("@")
    if revision == "refs":  # As in @refs/convert/parquet or @refs/pr/1.
        revision, inside = "/".join([revision, *inside[:2]]), inside[2:]
    return (
        kind,
        f"{owner}/{name}",
        revision.replace("%2F", "/") or None,
        "/".join(filter(None, inside)),
    )


def _status_in(entry: Mapping[str, Any], commit: str) -> FileStatus:
    return FileStatus(entry["size"], 0, entry["blob_id"], commit)


@contextlib.contextmanager
def _explaining_failures(path: str) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        raise ShardmillError(
            f"{path} is gated. Accept its terms on its page, and log in with `hf auth login` or "
            "set HF_TOKEN."
        ) from error
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise ShardmillError(
            f"{path} is in no dataset or revision that Hugging Face shows. Check the name, or "
            "log in with `hf auth login` if the dataset is private."
        ) from error
    except (ShardmillError, FileNotFoundError):
        raise
    except Exception as error:  # The library passes on the errors of whichever HTTP client it uses.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise OSError(errno.EIO, f"Hugging Face did not supply it ({cause})", path) from error
