"""Decides whether a build may use, resume or replace the contents of its output folder."""

import logging
from collections.abc import Mapping
from typing import Any

from shardmill import files
from shardmill.builds.fingerprint import (
    changes_between,
    read_description,
    version_changes_between,
    write_description,
)
from shardmill.builds.replacing import CLEARED, discard, remove_build, swap_in
from shardmill.dataset.folder import (
    CURRENT,
    MANIFEST,
    REJECTED,
    REPAIR,
    SHARDED_NAME,
    STAGING,
    WORK,
    DatasetFolder,
    damaged_files,
)
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, counted
from shardmill.files import fencing

_log = logging.getLogger(__name__)


class ConflictingBuild(ShardmillError):
    """Raised when the folder holds a different build, which only --overwrite may replace."""


def prepare_output_dir(
    lock: files.Lock, build: Mapping[str, Any], overwrite: bool
) -> tuple[DatasetFolder, Manifest | None]:
    """Prepares a locked folder for a build, and returns the folder to build in.

    That is its staging folder if a finished dataset is to be replaced. If the folder already holds
    this build, complete and undamaged, its manifest is returned too.
    """
    folder = DatasetFolder(lock.folder)
    if staged := read_description(folder.staging, build):
        is_ours = not any(changes_between(staged, build))
        if swap_in(folder.staging, lock):
            _log.info("An interrupted --overwrite had built its dataset, which is now swapped in.")
            overwrite &= not is_ours
        else:
            overwrite |= is_ours
    if overwrite and files.size(folder.path(MANIFEST)) is not None:
        _log.info("The dataset in %s stays as it is until the new one is complete.", folder.root)
        if not staged:
            discard(folder.staging)
        files.remove([folder.staging.path(CLEARED)])
        return folder.staging, _claim(folder.staging, build, overwrite)
    finished = _claim(folder, build, overwrite)
    if staged is None or not finished:
        files.remove_folder(folder.staging.root)
    return folder, finished


def _claim(folder: DatasetFolder, build: Mapping[str, Any], overwrite: bool) -> Manifest | None:
    """Writes the description `build` to `build.json`, or returns the manifest if it is done."""
    if not (earlier := read_description(folder, build)):
        if not overwrite:
            require_empty(folder.root)
        folder.remove_work()
    else:
        manifest: Manifest | None = files.read_json(folder.path(MANIFEST))
        damaged = damaged_files(folder, manifest)
        if _should_replace(folder, earlier, build, overwrite, complete=damaged == []):
            _stop_workers(folder)
            remove_build(folder, earlier)
        elif damaged == []:
            return manifest
        elif damaged:
            _log.info(
                "Missing or cut short: %s, such as %s.", counted(len(damaged), "file"), damaged[0]
            )
            folder.publish(REPAIR, files.json_bytes({"files": damaged, "manifest": manifest}))
    files.remove([folder.path(MANIFEST)])
    files.remove_temp_files(folder.scratch)
    write_description(folder, build)
    files.remove([folder.path(REJECTED)])
    return None


def _stop_workers(folder: DatasetFolder) -> None:
    """An unfinished build may still have workers, on a cluster that its driver has left."""
    if files.is_remote(folder.root) and files.size(folder.path(CURRENT)) is not None:
        files.remove([folder.path(CURRENT)])
        fencing.wait_out_trust("That build is unfinished.")


def require_usable_output_dir(
    folder: DatasetFolder, build: Mapping[str, Any], overwrite: bool
) -> None:
    """Raises the errors that `prepare_output_dir` would raise, without changing anything."""
    staged = read_description(folder.staging, build)
    if overwrite or (staged and not any(changes_between(staged, build))):
        files.list_folder(folder.root)  # This fails if, for example, the bucket does not exist.
    elif earlier := read_description(folder, build):
        _should_replace(
            folder, earlier, build, overwrite, complete=files.exists(folder.path(MANIFEST))
        )
    else:
        require_empty(folder.root)


def _should_replace(
    folder: DatasetFolder,
    earlier: Mapping[str, Any],
    build: Mapping[str, Any],
    overwrite: bool,
    complete: bool,
) -> bool:
    """Says whether to replace the earlier build. Raises an error if that needs --overwrite."""
    changes = list(changes_between(earlier, build))
    if not (changes or complete):  # A complete dataset is kept, whichever versions made it.
        changes = list(version_changes_between(earlier, build))
    if not changes:  # An interrupted --overwrite resumes like any other job.
        return False
    if not (overwrite or files.exists(folder.path(REJECTED))):
        raise ConflictingBuild(
            f"{folder.root} holds another build: {'; '.join(changes)}. Change that back to go on "
            "with it, choose another --output_dir, or pass --overwrite to replace it."
        )
    _log.info("The build in %s is to be replaced: %s.", folder.root, "; ".join(changes))
    return True


def mark_rejected(folder: DatasetFolder) -> None:
    """Records that the input was rejected, so that the corrected command needs no --overwrite.

    A folder that already holds a shard is not marked, and so still needs it.
    """
    if any(map(SHARDED_NAME.fullmatch, files.list_folder(folder.root))):
        return
    if folder == folder.final:
        folder.publish(REJECTED, b"")
    else:
        discard(folder)


def require_empty(folder: str) -> None:
    ours = (WORK, STAGING, files.LOCKS, "lost+found")
    if names := [name for name in files.list_folder(folder) if name not in ours]:
        listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        raise ShardmillError(
            f"{folder} already holds files ({listed}). Choose another --output_dir, or pass "
            "--overwrite to write beside them, replacing only files of the same name."
        )
