"""The rules for building into a folder that is not empty."""

import dataclasses
import datetime
import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.dataset.folder import (
    AFTER_SPLIT,
    BUILD,
    CARD,
    CROISSANT,
    DROPPED,
    MANIFEST,
    REJECTED,
    REPAIR,
    SHARDED_FOLDERS,
    TOKENIZER,
    WORK,
    DatasetFolder,
    listed_sizes,
)
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, counted
from shardmill.files import InputFile
from shardmill.tokenization.base import Tokenizer
from shardmill.version import VERSION

_log = logging.getLogger(__name__)


class AnotherBuild(ShardmillError):
    """The folder holds a build that only --overwrite may replace."""


def describe_job(
    command: str,
    settings: Mapping[str, Any],
    splits: Sequence[str],
    tokenizer: Tokenizer,
    tokenizer_source: str,
    inputs: Sequence[InputFile],
    versions: Mapping[str, str],
) -> dict[str, Any]:
    """Returns the contents of `build.json`. Its `fingerprint` covers all that shapes the output."""
    named_inputs = [(f.name, f.split, f.size, f.modified_ns, f.etag) for f in inputs]
    decisive = [command, settings, splits, files_digest(tokenizer), named_inputs, versions]
    return {
        "shardmill": VERSION,
        "command": command,
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "fingerprint": hashlib.sha256(json.dumps(decisive).encode()).hexdigest(),
        "config": settings,
        "splits": list(splits),
        "tokenizer": {"source": tokenizer_source, **tokenizer.identity()},
        "tokenizer_files": list(tokenizer.as_files()),
        "versions": versions,
        "inputs": [dataclasses.asdict(file) for file in inputs],
    }


def files_digest(tokenizer: Tokenizer) -> str:
    return hashlib.sha256(b"".join(tokenizer.as_files().values())).hexdigest()


def claim(folder: DatasetFolder, build: Mapping[str, Any], overwrite: bool) -> Manifest | None:
    """Readies a locked folder for the build that `build` describes, and writes that down.

    Returns the manifest instead, if this very build is there already and whole.
    """
    earlier = files.read_json(folder.path(BUILD))
    if not _is_description(earlier):
        if not overwrite:
            require_empty(folder.root)
        folder.remove_work()
    else:
        manifest: Manifest | None = files.read_json(folder.path(MANIFEST))
        damaged = damaged_files(folder, manifest)
        if _must_go(folder, earlier, build, overwrite, whole=damaged == []):
            _remove_build(folder, earlier)
        elif damaged == []:
            return manifest
        elif damaged:
            _log.info(
                "Missing or cut short: %s, such as %s.", counted(len(damaged), "file"), damaged[0]
            )
            folder.publish(REPAIR, files.json_bytes({"files": damaged, "manifest": manifest}))
    files.remove([folder.path(MANIFEST)])
    files.remove_attempts(folder.scratch)
    folder.publish(BUILD, files.json_bytes(build))
    files.remove([folder.path(REJECTED)])
    return None


def require_claimable(folder: DatasetFolder, build: Mapping[str, Any], overwrite: bool) -> None:
    """Refuses what `claim` would refuse, and changes nothing."""
    if overwrite:
        files.list_folder(folder.root)  # The place must still be there.
    elif _is_description(earlier := files.read_json(folder.path(BUILD))):
        _must_go(folder, earlier, build, overwrite, whole=files.exists(folder.path(MANIFEST)))
    else:
        require_empty(folder.root)


def _is_description(value: Any) -> bool:
    return isinstance(value, dict) and "shardmill" in value


def _must_go(
    folder: DatasetFolder,
    earlier: Mapping[str, Any],
    build: Mapping[str, Any],
    overwrite: bool,
    whole: bool,
) -> bool:
    """Says whether the earlier build is to be replaced. Refuses another that may not be."""
    changes = list(_changes(earlier, build))
    if not (changes or whole):  # A whole dataset is good, whichever versions made it.
        changes = list(_upgrades(earlier, build))
    if not changes:  # An interrupted --overwrite goes on, like any other job.
        return overwrite and files.exists(folder.path(MANIFEST))
    if not (overwrite or files.exists(folder.path(REJECTED))):
        raise AnotherBuild(
            f"{folder.root} holds another build: {'; '.join(changes)}. Change that back to go on "
            "with it, choose another --output_dir, or pass --overwrite to replace it."
        )
    _log.info("The build in %s is to be replaced: %s.", folder.root, "; ".join(changes))
    return True


def reject(folder: DatasetFolder) -> None:
    """Notes that the input was refused, so that a mended command needs no --overwrite.

    A folder that holds any shard keeps its protection.
    """
    if not any(name.endswith(".tfrecord") for name in files.list_folder(folder.root)):
        folder.publish(REJECTED, b"")


def damaged_files(folder: DatasetFolder, manifest: Any) -> list[str] | None:
    """Returns the files that are not as large as a manifest says, or None if that is unusable."""
    try:
        listed = [
            entry
            for split in manifest["splits"].values()
            for entry in listed_sizes(split["shards"], split.get("sidecars", ()))
        ]
    except (KeyError, TypeError, AttributeError):
        return None
    if files.is_remote(folder.root):  # One listing answers for a thousand files.
        sizes = files.sizes_under(folder.root)
        return [name for name, size in listed if sizes.get(name) != size]
    return [name for name, size in listed if files.size(folder.path(name)) != size]


def require_empty(folder: str) -> None:
    ours = (WORK, files.LOCKS, "lost+found")
    if names := [name for name in files.list_folder(folder) if name not in ours]:
        listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        raise ShardmillError(
            f"{folder} already holds files ({listed}). Choose another --output_dir, or pass "
            "--overwrite to write beside them, replacing only files of the same name."
        )


def change_of(name: str, old: Any, new: Any) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(value)
        if isinstance(value, bool):
            return str(value).lower()
        return "not given" if value is None else str(value)

    return f"--{name} was {shown(old)} and is now {shown(new)}"


def _remove_build(folder: DatasetFolder, build: Mapping[str, Any]) -> None:
    """Removes what `build` wrote, the manifest first, and nothing else."""
    splits = "|".join(map(re.escape, build.get("splits", ())))
    ours = re.compile(f"({splits}){AFTER_SPLIT}")
    files.remove([folder.path(MANIFEST)])
    folder.remove_work()
    for place in (folder.root, *map(folder.path, SHARDED_FOLDERS)):
        files.remove(files.join(place, n) for n in files.list_folder(place) if ours.fullmatch(n))
    copied = set(build.get("tokenizer_files", ())) & {*files.list_folder(folder.path(TOKENIZER))}
    files.remove([folder.path(DROPPED), *(folder.path(TOKENIZER, name) for name in copied)])
    files.remove(folder.path(name) for name in (CARD, CROISSANT) if folder.has_signed(name))


def _changes(earlier: Mapping[str, Any], build: Mapping[str, Any]) -> Iterator[str]:
    """Names what differs between two builds' descriptions."""
    if earlier.get("command") != build["command"]:
        yield f"it was made by {earlier.get('command')}"
        return
    for name, value in build["config"].items():
        if (old := earlier["config"].get(name)) != value:
            yield change_of(name, old, value)
    if earlier["tokenizer"]["sha256"] != build["tokenizer"]["sha256"]:
        yield "the tokenizer differs"
    if earlier["splits"] != build["splits"]:
        yield f"its splits are {', '.join(earlier['splits'])}"
    old_inputs, new_inputs = (
        {(e["name"], e["split"]): (e["size"], e["modified_ns"], e.get("etag", "")) for e in one}
        for one in (earlier["inputs"], build["inputs"])
    )
    if changed := sorted(old_inputs.items() ^ new_inputs.items()):
        key = changed[0][0]
        yield f"the input {key[0]} {_how_it_changed(old_inputs.get(key), new_inputs.get(key))}"
    elif list(old_inputs) != list(new_inputs):
        yield "the inputs' order differs"


def _how_it_changed(old: tuple[int, int, str] | None, new: tuple[int, int, str] | None) -> str:
    """Each side is a file's size, time and etag."""
    if not (old and new):
        return "is gone" if old else "is new"
    if old[0] != new[0]:
        return f"differs: it had {counted(old[0], 'byte')}, and has {new[0]:,}"
    if old[1] != new[1]:
        return f"differs in its time, which was @{old[1] // 10**9}.{old[1] % 10**9:09d} (touch -d)"
    return "differs in its checksum"


def _upgrades(earlier: Mapping[str, Any], build: Mapping[str, Any]) -> Iterator[str]:
    if earlier.get("fingerprint") != build["fingerprint"]:
        old, new = earlier.get("versions", {}), build["versions"]
        differing = [
            f"{n} was {old.get(n)} and is now {v}" for n, v in new.items() if old.get(n) != v
        ]
        yield from differing or ["the tokenizer's file differs"]
