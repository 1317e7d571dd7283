"""Combines the settings of a `--config` file with those of the command line."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.config.job_files import COMMAND, JobFile
from shardmill.config.settings import Setting, items_of, paths_of
from shardmill.config.sources import flatten_sources, parse_source_settings, source_and_setting
from shardmill.errors import ShardmillError

_SOURCE, _SOURCE_SETTINGS, _INPUT_FILE = "source", "source_settings", "input_file"
_RUN_LENGTHS = ("num_train_steps", "num_train_epochs")


def settings_in(
    job: JobFile, command: str, listed: Sequence[Setting]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the file's values for the `listed` settings, and its other keys' values."""
    settings = {name: one for one in listed for name in (one.name, *one.rules.aliases)}
    settings |= {"sources": settings[_SOURCE]} if _SOURCE_SETTINGS in settings else {}
    given: dict[str, Any] = {}
    others, of_sources = {}, list[str]()
    for key, value in job.values.items():
        if key == COMMAND and value != command:
            raise job.error(key, f"this file is for {value}, not {command}. Run that command.")
        if key == COMMAND or value is None:
            continue
        if not (setting := settings.get(key)):
            others[key] = value
            continue
        try:
            if setting.name in given:
                raise ShardmillError(f"{key} is another name for {setting.name}. Give only one.")
            if setting.name == _SOURCE and _SOURCE_SETTINGS in settings and _has_mapping(value):
                value, of_sources = flatten_sources(sources := _by_name(value))
                parse_source_settings(of_sources, sources, listed)
            given[setting.name] = setting.check(_value_of(setting, value))
        except ShardmillError as error:
            raise job.error(key, error) from None
    if of_sources:
        given[_SOURCE_SETTINGS] = (*of_sources, *paths_of(given.get(_SOURCE_SETTINGS)))
    return given, others


def overruled(from_file: Mapping[str, Any], from_flags: Mapping[str, Any]) -> dict[str, Any]:
    """A flag also overrules each source's own value, and flags that name the input replace it.

    A source that they name again keeps its settings. Either flag for a run's length overrules both.
    """
    kept, own = dict(from_file), list[str]()
    if from_flags.keys() & _RUN_LENGTHS:
        kept = {name: value for name, value in kept.items() if name not in _RUN_LENGTHS}
    replaces = _SOURCE in from_flags or (_INPUT_FILE in from_flags and _SOURCE in kept)
    for name in (_INPUT_FILE, _SOURCE) * replaces:
        kept.pop(name, None)
    named = {item.partition("=")[0] for item in items_of(from_flags.get(_SOURCE))}
    for item in paths_of(kept.pop(_SOURCE_SETTINGS, None)):
        source, setting = source_and_setting(item)
        if setting not in from_flags and (source in named or not replaces):
            own.append(item)
    own += paths_of(from_flags.get(_SOURCE_SETTINGS))
    return kept | dict(from_flags) | ({_SOURCE_SETTINGS: tuple(own)} if own else {})


def _has_mapping(value: Any) -> bool:
    return any(isinstance(one, dict) for one in (value if isinstance(value, list) else [value]))


def _by_name(sources: Any) -> Mapping[str, Any]:
    """Sources may also be a list, in which each has its `name`."""
    if isinstance(sources, dict):
        return sources
    named = {
        str(one.pop("name")): one for one in sources if isinstance(one, dict) and "name" in one
    }
    if len(named) < len(sources):
        raise ShardmillError("each source in a list needs a name of its own. Add `name`.")
    return named


def _value_of(setting: Setting, value: Any) -> Any:
    if isinstance(value, str):
        return setting.parse(value)
    if isinstance(value, dict) and all(isinstance(own, str) for own in value.values()):
        value = [f"{key}={own}" for key, own in value.items()]
    if not (setting.listed and all(isinstance(item, str) for item in value)) or isinstance(
        value, dict
    ):
        wanted = "a value or a list of values" if setting.listed else "one value"
        raise ShardmillError(f"{setting.name} takes {wanted}. Give it that.")
    return tuple(value)
