"""Declares a setting once, for Python callers, the command line and the reference page."""

import dataclasses
import fractions
import numbers
import os
import re
import types
import typing
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from shardmill.errors import ShardmillError

Names = str | Sequence[str]
"""A list, or its items in one string with commas between them."""


def items_of(names: Names | None) -> tuple[str, ...]:
    if isinstance(names, str):
        return tuple(item.strip() for item in names.split(","))
    return tuple(names or ())


def paths_of(names: Names | None) -> tuple[str, ...]:
    """Like `items_of`, but treats a single string as one path, even if it contains commas."""
    return (names,) if isinstance(names, str) else tuple(names or ())


BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_SCIENTIFIC_NOTATION = re.compile(r"\d+(\.\d+)?[eE]\d{1,2}")
_KINDS: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
}


@dataclasses.dataclass(frozen=True)
class SettingRules:
    """A setting's help text, the values it accepts, and how it is parsed and recorded.

    A setting that is not `recorded` is a location, or has no effect on the records. It stays out of
    the manifest, and may change between two runs of one build. One that is `recorded_if_given`
    stays out of the manifest while it has its default.

    A `prose` list is never split at commas. A `positional` setting takes the arguments that
    belong to no flag. Exactly one of a command's `input` settings must be given.
    """

    help: str
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    aliases: tuple[str, ...] = ()
    recorded: bool = True
    recorded_if_given: bool = False
    prose: bool = False
    positional: bool = False
    input: bool = False


def setting(default: Any = dataclasses.MISSING, **rules: Any) -> Any:
    """Returns a dataclass field that carries `SettingRules`."""
    return dataclasses.field(default=default, metadata={"rules": SettingRules(**rules)})


@dataclasses.dataclass(frozen=True)
class Setting:
    """One field of a config."""

    name: str
    kind: type
    optional: bool
    listed: bool
    default: Any
    rules: SettingRules

    @property
    def required(self) -> bool:
        return self.default is dataclasses.MISSING

    def parse(self, text: str) -> Any:
        """Returns the value that a flag's text stands for."""
        if self.optional and self.kind is not str and text.lower() == "none":
            return None
        try:
            if self.kind is bool:
                return (BOOLEANS | _YAML_BOOLEANS)[text.lower()]
            if self.kind is int and _SCIENTIFIC_NOTATION.fullmatch(text):
                whole, rest = divmod(fractions.Fraction(text), 1)
                if not rest:
                    return whole
            return self.kind(text)
        except (KeyError, ValueError):
            raise self.invalid_value_error(text) from None

    def check(self, value: Any) -> Any:
        """Returns `value` in its canonical form, or raises an error that says what is wrong."""
        if value is None and self.optional:
            return None
        if self.listed and isinstance(value, list | tuple):
            if not value:
                raise ShardmillError(f"--{self.name} is empty. Give it a value.")
            return tuple(str(item) for item in value)
        if self.kind is str and type(value) is int:  # For example, a column number.
            value = str(value)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        accepted, wanted = _KINDS[self.kind]
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            raise self.invalid_value_error(value, wanted)
        value = self.kind(value)
        if value == "":
            raise ShardmillError(f"--{self.name} is empty. Give it a value.")
        choices, low, high = self.rules.choices, self.rules.minimum, self.rules.maximum
        if choices:
            if value.lower() not in choices:
                raise self.invalid_value_error(value, "one of " + ", ".join(choices))
            value = value.lower()
        if low is not None and not value >= low:
            raise self.invalid_value_error(value, f"at least {low}")
        if high is not None and not value <= high:
            raise self.invalid_value_error(value, f"at most {high}")
        return value

    def invalid_value_error(self, value: Any, wanted: str | None = None) -> ShardmillError:
        wanted = wanted or _KINDS[self.kind][1]
        return ShardmillError(f"--{self.name} is {value!r}, but it must be {wanted}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A group of settings, which is validated when it is created."""

    def __post_init__(self) -> None:
        for entry in self.settings():
            object.__setattr__(self, entry.name, entry.check(getattr(self, entry.name)))

    @classmethod
    def settings(cls) -> list[Setting]:
        found = []
        for field in dataclasses.fields(cls):
            if "rules" not in field.metadata:
                continue
            union = isinstance(field.type, types.UnionType)
            kinds: tuple[Any, ...] = typing.get_args(field.type) if union else (field.type,)
            optional, listed = types.NoneType in kinds, Sequence[str] in kinds
            rules = field.metadata["rules"]
            found.append(Setting(field.name, kinds[0], optional, listed, field.default, rules))
        return found

    def warnings(self) -> list[str]:
        """Returns warnings about settings that are valid but probably unintended."""
        return []

    def recorded(self) -> dict[str, Any]:
        """Returns the settings that affect the output, as JSON values."""
        values = {
            s.name: getattr(self, s.name)
            for s in self.settings()
            if s.rules.recorded
            and not (s.rules.recorded_if_given and getattr(self, s.name) == s.default)
        }
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


Configs = tuple[type[Config], ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskOptions(Config):
    """Settings that a task adds to shared commands, such as the beam size of `predict`.

    Every config that is a subclass of one in `extends` gets them.
    """

    extends: ClassVar[Configs]

    @classmethod
    def of(cls, config: Config) -> Self:
        """Returns `config` if it includes these options, or else the default options."""
        return config if isinstance(config, cls) else cls()
