"""Describes a job for `build.json`, and explains how two jobs differ."""

import datetime
import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from shardmill import files
from shardmill.dataset.folder import BUILD, DatasetFolder
from shardmill.errors import counted
from shardmill.files import InputFile
from shardmill.tokenization.base import Tokenizer
from shardmill.version import VERSION

_WORK_LAYOUT = 2  # Raise this when receipts or working files change, so that no job misreads them.


def describe_job(
    command: str,
    settings: Mapping[str, Any],
    splits: Sequence[str],
    tokenizer: Tokenizer | None,
    tokenizer_source: str,
    inputs: Sequence[InputFile],
    versions: Mapping[str, str],
) -> dict[str, Any]:
    """Returns the contents of `build.json`. Its `fingerprint` covers what affects the output."""
    named = hashlib.sha256()
    for file in inputs:
        named.update(
            ascii((file.name, file.split, file.size, file.modified_ns, file.etag)).encode()
        )
    hashed = [
        command,
        settings,
        splits,
        files_digest(tokenizer),
        named.hexdigest(),
        versions,
        _WORK_LAYOUT,
    ]
    hashed += [] if inputs else [uuid.uuid4().hex]  # A collection may differ in every run.
    return {
        "shardmill": VERSION,
        "command": command,
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "fingerprint": hashlib.sha256(json.dumps(hashed).encode()).hexdigest(),
        "config": settings,
        "splits": list(splits),
        "tokenizer": tokenizer and {"source": tokenizer_source, **tokenizer.identity()},
        "tokenizer_files": list(files_of(tokenizer)),
        "versions": versions,
        "inputs": inputs,
    }


def write_description(folder: DatasetFolder, description: Mapping[str, Any]) -> None:
    """Writes `build.json`, with one line for each of the inputs, which may be a million."""
    others = {key: value for key, value in description.items() if key != "inputs"}
    opening = files.json_bytes(others | {"inputs": []}).removesuffix(b"]\n}\n")
    with files.publishing(folder.path(BUILD), folder.scratch) as stream:
        stream.write(opening)
        for number, file in enumerate(description["inputs"]):
            entry = json.dumps(msgspec.to_builtins(file))
            stream.write(f"{',' * bool(number)}\n    {entry}".encode())
        stream.write(b"\n  ]\n}\n")


def read_description(folder: DatasetFolder, build: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Returns what a folder's `build.json` says. For the same build, that is `build` itself."""
    if folder.fingerprint() == build["fingerprint"]:
        return build
    found = files.read_json(folder.path(BUILD))
    return found if isinstance(found, dict) and "shardmill" in found else None


def files_of(tokenizer: Tokenizer | None) -> Mapping[str, bytes]:
    return tokenizer.as_files() if tokenizer else {}


def files_digest(tokenizer: Tokenizer | None) -> str:
    return hashlib.sha256(b"".join(files_of(tokenizer).values())).hexdigest()


def changes_between(earlier: Mapping[str, Any], build: Mapping[str, Any]) -> Iterator[str]:
    """Yields a phrase for each difference between two builds' descriptions."""
    if earlier is build:
        return
    if earlier.get("command") != build["command"]:
        yield f"it was made by {earlier.get('command')}"
        return
    for name in {**build["config"], **earlier["config"]}:
        if (old := earlier["config"].get(name)) != (new := build["config"].get(name)):
            yield describe_flag_change(name, old, new)
    if build["tokenizer"] and earlier["tokenizer"]["sha256"] != build["tokenizer"]["sha256"]:
        yield "the tokenizer differs"
    if earlier["splits"] != build["splits"]:
        yield f"its splits are {', '.join(earlier['splits'])}"
    old_inputs, new_inputs = (
        {(e["name"], e["split"]): (e["size"], e["modified_ns"], e.get("etag", "")) for e in one}
        for one in (earlier["inputs"], msgspec.to_builtins(build["inputs"]))
    )
    if not new_inputs:
        yield "a PCollection cannot be compared with its input"
    elif changed := sorted(old_inputs.items() ^ new_inputs.items()):
        key = changed[0][0]
        yield f"the input {key[0]} {_how_it_changed(old_inputs.get(key), new_inputs.get(key))}"
    elif list(old_inputs) != list(new_inputs):
        yield "the inputs' order differs"


def _how_it_changed(old: tuple[int, int, str] | None, new: tuple[int, int, str] | None) -> str:
    """Describes how an input changed. `old` and `new` are its size, mtime and etag, or None."""
    if not (old and new):
        return "is gone" if old else "is new"
    if old[0] != new[0]:
        return f"differs: it had {counted(old[0], 'byte')}, and has {new[0]:,}"
    if old[1] != new[1]:
        return f"differs in its time, which was @{old[1] // 10**9}.{old[1] % 10**9:09d} (touch -d)"
    return "differs in its checksum"


def version_changes_between(earlier: Mapping[str, Any], build: Mapping[str, Any]) -> Iterator[str]:
    if earlier.get("fingerprint") != build["fingerprint"]:
        old, new = earlier.get("versions", {}), build["versions"]
        differing = [
            f"{n} was {old.get(n)} and is now {v}" for n, v in new.items() if old.get(n) != v
        ]
        yield from differing or ["the tokenizer's file or shardmill's code differs"]


def describe_flag_change(name: str, old: Any, new: Any) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(value)
        if isinstance(value, bool):
            return str(value).lower()
        return "not given" if value is None else str(value)

    return f"--{name} was {shown(old)} and is now {shown(new)}"
