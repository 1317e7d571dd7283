"""Turns a command line into configs."""

import argparse
import difflib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from absl import flags

from shardmill.cli import job_flags
from shardmill.cli.commands import JOB_SETTING, Command, all_commands
from shardmill.config.job_files import read_job_file
from shardmill.config.prepare import RunOptions
from shardmill.config.settings import BOOLEANS, Config, Setting, items_of
from shardmill.errors import ShardmillError, explaining_os_errors

_FEW_OWNERS = 3  # A flag that more commands have is more likely a typo for a similar one.
_COUNTERPARTS = {"max_seq_length": "len_passage"}


class _Parser(flags.ArgumentParser[Any]):
    """Parses a flag's text as its setting's type, and raises the setting's error if that fails."""

    def __new__(cls, setting: Setting) -> "_Parser":
        return object.__new__(cls)

    def __init__(self, setting: Setting) -> None:
        self._setting = setting

    def parse(self, argument: str) -> Any:
        return self._setting.parse(argument)


class _ListFlag(flags.Flag[Any]):
    """A list flag that appends when it is repeated, so that no value is silently lost."""

    def parse(self, argument: Any) -> None:
        super().parse(f"{self.value},{argument}" if self.present else argument)


class _ProseFlag(flags.Flag[Any]):
    """A list flag that adds one item each time it is given, without splitting at commas."""

    def parse(self, argument: Any) -> None:
        self.value, self.present = (*(self.value or ()), argument), 1


def read(
    name: str, listed: Sequence[Setting], arguments: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """Returns the values given for the `listed` settings, and the remaining arguments."""
    settings = {flag: one for one in listed for flag in (one.name, *one.rules.aliases)}
    _require_values(arguments, settings)
    values = flags.FlagValues()
    values.set_gnu_getopt(True)
    for flag, setting in settings.items():
        kind = _ProseFlag if setting.rules.prose else _ListFlag if setting.listed else flags.Flag
        values[flag] = kind(_Parser(setting), None, flag, None, flag, boolean=setting.kind is bool)
    try:
        others = values([name, *_join_boolean_values(arguments, settings)], known_only=True)[1:]
    except flags.Error as error:
        raise ShardmillError(f"{error}. See `shardmill {name} --help`.") from None
    given: dict[str, Any] = {}
    for flag, setting in settings.items():
        value = values[flag].value
        if not values[flag].present or (value == "" and flag != setting.name):
            continue
        if setting.name in given and given[setting.name] != value:
            raise ShardmillError(f"--{flag} is another name for --{setting.name}. Give only one.")
        given[setting.name] = value
    return given, others


def parse(command: Command, arguments: Sequence[str]) -> list[Config]:
    """Returns the command's config, and its `RunOptions` if it runs a pipeline."""
    given, others = read(command.name, command.settings(), arguments)
    job_file = given.pop(JOB_SETTING.name, None)
    if (bare := command.positional) and (words := [w for w in others if not w.startswith("-")]):
        others = [word for word in others if word.startswith("-")]
        paths = (*words, *items_of(given.get(bare.name)))
        given[bare.name] = paths if len(paths) > 1 else paths[0]
    known = [flag for one in command.settings() for flag in (one.name, *one.rules.aliases)]
    if job_file:
        from_file, beam_flags = _read_job(job_file, command, known)
        given, others = job_flags.overruled(from_file, given), [*beam_flags, *others]
    refuse_unknown_flags(
        command.name, _without_beam_flags(others) if command.pipeline else others, known
    )
    lacking = [s for s in command.settings() if s.required and s.name not in given]
    if missing := ["a path" if s.rules.positional else f"--{s.name}" for s in lacking]:
        raise ShardmillError(
            f"{command.name} needs {' and '.join(missing)}. "
            f"For example: shardmill {command.name} {command.example}"
        )

    def chosen(config: type[Config]) -> dict[str, Any]:
        return {s.name: given[s.name] for s in config.settings() if s.name in given}

    configs = [command.config(**chosen(command.config))]
    if command.pipeline:
        configs.append(RunOptions(**chosen(RunOptions), beam_args=tuple(others)))
    return configs


@explaining_os_errors()
def _read_job(
    path: str, command: Command, known: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """Returns the settings in a `--config` file, and its other keys as flags for Beam."""
    job, beam_flags = read_job_file(path), list[str]()
    listed = [setting for setting in command.settings() if setting is not JOB_SETTING]
    given, others = job_flags.settings_in(job, command.name, listed)
    for key, value in others.items():
        values = value if isinstance(value, list) else [value]
        own = [f"--{key}" if one == "true" else f"--{key}={one}" for one in values] or [f"--{key}"]
        try:
            refuse_unknown_flags(
                command.name, _without_beam_flags(own) if command.pipeline else own, known
            )
        except ShardmillError as error:
            raise job.error(key, error) from None
        beam_flags += own
    return given, beam_flags


def _require_values(arguments: Sequence[str], settings: dict[str, Setting]) -> None:
    """Refuses `--flag --other`, in which absl would take the second flag as the first's value."""
    for flag, following in itertools.pairwise(arguments):
        setting = settings.get(flag[2:]) if flag.startswith("--") else None
        is_flag = following.startswith("--") and following[2:].partition("=")[0] in settings
        if setting and setting.kind is not bool and is_flag:
            value = "|".join(setting.rules.choices) or "VALUE"
            raise ShardmillError(f"{flag} needs a value. Write {flag}={value}.")


def _join_boolean_values(arguments: Sequence[str], settings: dict[str, Setting]) -> list[str]:
    """Turns `--switch false`, which absl would read as true and a stray word, into one argument."""
    joined: list[str] = []
    for argument in arguments:
        previous = settings.get(joined[-1].removeprefix("--")) if joined else None
        if previous and previous.kind is bool and argument.lower() in BOOLEANS:
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _without_beam_flags(arguments: Sequence[str]) -> Sequence[str]:
    """Returns the arguments that are not Beam's flags. Beam itself would only warn of them."""
    if not arguments:
        return arguments
    from shardmill.beam_runner import beam_parser

    try:
        with_dask = any(word.startswith("--dask_") for word in arguments)
        return beam_parser(with_dask).parse_known_args(arguments)[1]
    except argparse.ArgumentError as error:
        raise ShardmillError(f"Beam refuses its {error}.") from None


def refuse_unknown_flags(command: str, others: Sequence[str], ours: Iterable[str]) -> None:
    if not others:
        return
    if not others[0].startswith("-"):
        raise ShardmillError(
            f"{others[0]!r} belongs to no flag. Write --flag=value, and put a pattern in quotes "
            "so that the shell does not expand it."
        )
    name = others[0].partition("=")[0]
    hint = _hint_for(command, name.lstrip("-")) or suggestion(name, [f"--{flag}" for flag in ours])
    raise ShardmillError(f"{command} has no flag {name}.{hint} See `shardmill {command} --help`.")


def _hint_for(command: str, word: str) -> str:
    """Returns a hint if an unknown flag is another flag's choice, or another command's flag."""
    if command not in all_commands():
        return ""
    for setting in all_commands()[command].settings():
        if word in setting.rules.choices:
            return f" Did you mean --{setting.name}={word}?"
        if setting.name == _COUNTERPARTS.get(word):
            return f" It has --{setting.name} instead."
    owners = [
        name for name, one in all_commands().items() if word in (s.name for s in one.settings())
    ]
    return f" It belongs to {' and '.join(owners)}." if 0 < len(owners) <= _FEW_OWNERS else ""


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
