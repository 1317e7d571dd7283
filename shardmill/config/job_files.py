"""Reads the settings of `--config`, and writes the file that rebuilds a dataset.

A value is read as the text of a flag would be. So YAML's own guesses, such as that the language
code `no` means false, play no part.
"""

import dataclasses
import json
import os
import tomllib
from collections.abc import Mapping
from typing import Any

from shardmill import files, text_encoding
from shardmill.config.settings import Config
from shardmill.errors import ShardmillError

MAX_BYTES, MAX_DEPTH, _MAX_VALUES = 1 << 20, 4, 100_000
COMMAND = "command"
JOB_SIGNATURE = "# Written by shardmill."

_NOT_FOR_REBUILDING = ("output_dir", "overwrite", "cache_dir")


@dataclasses.dataclass(frozen=True)
class JobFile:
    """Each of the `values` is a string, None, or a list or a dict of such values."""

    path: str
    values: dict[str, Any]
    lines: Mapping[str, int]

    def error(self, key: str, problem: object) -> ShardmillError:
        line = f", line {self.lines[key]}" if key in self.lines else ""
        return ShardmillError(f"{self.path}{line}: {problem}")


def read_job_file(path: str) -> JobFile:
    data = files.read_bytes(files.locate(path), MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ShardmillError(
            f"{path} is over the limit of {MAX_BYTES >> 20} MiB for --config. Check that it is the "
            "right file."
        )
    text = text_encoding.decode(data, path)
    try:
        values, lines = (_from_toml if path.lower().endswith(".toml") else _from_yaml)(text, path)
    except RecursionError:
        raise _too_complex(path) from None
    named = {_flag_name(key): value for key, value in values.items()}
    if len(named) < len(values):
        raise ShardmillError(f"{path} spells one setting in two ways. Remove one.")
    return JobFile(path, named, {_flag_name(key): line for key, line in lines.items()})


def _flag_name(key: str) -> str:
    return key.strip().lstrip("-").replace("-", "_").lower()


def _from_toml(text: str, path: str) -> tuple[dict[str, Any], dict[str, int]]:
    def as_text(value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise _too_complex(path)
        if isinstance(value, dict):
            return {key: as_text(own, depth + 1) for key, own in value.items()}
        if isinstance(value, list):
            return [as_text(own, depth + 1) for own in value]
        return str(value).lower() if isinstance(value, bool) else str(value)

    try:
        values = as_text(tomllib.loads(text), 0)
    except ValueError as error:
        raise ShardmillError(f"{path} is not TOML: {error}. Mend it.") from None
    keys = (line.partition("=")[0].strip(' \t"') for line in text.split("\n"))
    return values, {key: line for line, key in reversed(list(enumerate(keys, 1))) if key in values}


def _from_yaml(text: str, path: str) -> tuple[dict[str, Any], dict[str, int]]:
    import yaml  # Most commands do not need it.

    counter = iter(range(_MAX_VALUES))  # Aliases can multiply the values of a small file.

    def as_text(node: Any, depth: int) -> Any:
        if depth > MAX_DEPTH or next(counter, None) is None:
            raise _too_complex(path)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [as_text(own, depth + 1) for own in node.value]
        found, inherited = {}, dict[str, Any]()
        for key, own in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in found:
                named = isinstance(key, yaml.ScalarNode)
                fault = f"{key.value} is repeated" if named else "this key is no name"
                raise ShardmillError(
                    f"{path}, line {key.start_mark.line + 1}: {fault}. Give each setting once."
                )
            if key.value == "<<" and isinstance(own, yaml.MappingNode):
                inherited |= as_text(own, depth)
            else:
                found[key.value] = as_text(own, depth + 1)
        return inherited | found

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise ShardmillError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: this is not YAML ({problem}). "
            "Mend it. A pattern that starts with * needs quotes, and a TOML file's name must end "
            "in .toml."
        ) from None
    if root is None:
        return {}, {}
    if not isinstance(root, yaml.MappingNode):
        raise ShardmillError(
            f"{path}, line 1: this is no list of settings. Write one on each line, as `name: "
            "value`. A TOML file's name must end in .toml."
        )
    return as_text(root, 0), {key.value: key.start_mark.line + 1 for key, _ in root.value}


def _too_complex(path: str) -> ShardmillError:
    return ShardmillError(
        f"{path} has values that are nested over {MAX_DEPTH} deep, or more than {_MAX_VALUES:,} of "
        "them. No setting needs that, so check that it is the right file."
    )


def job_file_for(command: str, config: Config) -> bytes:
    """Returns a YAML file with every setting that was changed, except for where to write."""
    lines = [
        f"{JOB_SIGNATURE} This rebuilds the dataset:",
        f"#   shardmill {command} --config=THIS_FILE --output_dir=FOLDER",
        f"# Run that in {json.dumps(os.getcwd())}, where relative paths start.",
        f"{COMMAND}: {command}",
    ]
    for setting in config.settings():
        value = getattr(config, setting.name)
        if value != setting.default and setting.name not in _NOT_FOR_REBUILDING:
            lines.append(f"{setting.name}: {_as_yaml(value)}")
    return "".join(f"{line}\n" for line in lines).encode()


def _as_yaml(value: Any) -> str:
    import yaml

    listed = list(value) if isinstance(value, tuple) else value
    text = yaml.safe_dump([listed], default_flow_style=True, allow_unicode=True, width=2**31)
    return str(text).strip()[1:-1]
