"""Parses an older script's command line, and infers its dialect: the repository it is from."""

import dataclasses
import functools
import importlib
import logging
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.cli import flags
from shardmill.cli.help import default_text
from shardmill.cli.old.scripts import LOGGING, REFUSED, SCRIPTS, WITHOUT_EFFECT, Script
from shardmill.config.settings import Setting, SettingRules
from shardmill.errors import ShardmillError, explaining_os_errors

_FLAG = re.compile(r"(\w+)(!?)(?::(\w+))?(?:=(.+))?")
_KINDS = {"int": int, "float": float, "bool": bool, None: str}
_LISTS = ("input_file", "input_files", "output_file", "input_jsonl")

_log = logging.getLogger(__name__)


class ScriptFlags:
    """A command line's values, as attributes. A flag of another script or dialect is None."""

    def __init__(self, dialect: str, values: Mapping[str, Any], given: Sequence[str]) -> None:
        self.dialect, self._values, self.given = dialect, values, given

    def __getattr__(self, name: str) -> Any:
        if name not in _every_flag():
            raise AttributeError(f"No script has the flag {name}.")
        return self._values.get(name)

    def pick(self, *names: str, **renamed: str) -> dict[str, Any]:
        """Returns the values that are not None. `renamed` maps our flag names to the script's."""
        pairs = {**{name: name for name in names}, **renamed}.items()
        return {ours: value for ours, old in pairs if (value := getattr(self, old)) is not None}

    def require(self, *names: str, to: str) -> None:
        if missing := [f"--{name}" for name in names if not getattr(self, name)]:
            raise ShardmillError(f"To {to}, pass {' and '.join(missing)}.")

    def require_a_step(self, *names: str) -> None:
        if not any(getattr(self, name) for name in names):
            raise ShardmillError(f"There is nothing to do. Pass --{' or --'.join(names)}.")

    @property
    def tokenizer(self) -> str:
        """The tokenizer's path. As in ALBERT, a SentencePiece model wins over a vocab file."""
        own = self.sp_model_file if self.tokenization == "sentencepiece" else self.vocab_file
        found = self.spm_model_file or own or self.bert_vocab_file or self.albert_hub_module_handle
        if not found:
            name = "--sp_model_file" if self.tokenization == "sentencepiece" else "--vocab_file"
            other = " or --spm_model_file" * ("spm_model_file" in self._values)
            raise ShardmillError(f"There is no tokenizer. Pass {name}{other}.")
        return str(found)


@explaining_os_errors()
def run_script(name: str, arguments: Sequence[str]) -> None:
    module, function = SCRIPTS[name].run.split(":")
    values = parse(name, arguments)
    getattr(importlib.import_module(f"{__package__}.{module}"), function)(values)


def parse(name: str, arguments: Sequence[str]) -> ScriptFlags:
    script = SCRIPTS[name]
    by_dialect = {dialect: _settings(script, dialect) for dialect in script.dialects}
    every = {key: one for own in by_dialect.values() for key, one in own.items()}
    every["dialect"] = Setting(
        "dialect", str, True, False, None, SettingRules("", tuple(by_dialect))
    )
    given, others = flags.read(name, list(every.values()), arguments)
    flags.refuse_unknown_flags(name, others, every)
    # The old scripts treat an empty value as unset, except for --compression_type.
    given = {key: value for key, value in given.items() if value != "" or key == "compression_type"}
    asked = every["dialect"].check(given.pop("dialect", None))
    dialect = _dialect_of(name, given, {d: s for d, s in by_dialect.items() if asked in (None, d)})
    if len(by_dialect) > 1:
        _log.info("Dialect: %s%s.", dialect, "" if asked else ", as the flags show")
    settings = by_dialect[dialect]
    values = {key: None if one.required else one.default for key, one in settings.items()}
    for key, value in given.items():
        values[key] = value and settings[key].check(value)
        if key in REFUSED and values[key] != settings[key].default:
            shown = str(value).lower() if isinstance(value, bool) else value
            raise ShardmillError(
                f"--{key}={shown} cannot be honoured. {REFUSED[key]}. Leave it out."
            )
        if key in WITHOUT_EFFECT:
            _log.warning("--%s has no effect: %s.", key, WITHOUT_EFFECT[key])
    return ScriptFlags(dialect, values, list(given))


def _dialect_of(
    name: str, given: Mapping[str, Any], by_dialect: Mapping[str, Mapping[str, Setting]]
) -> str:
    foreign = {d: [key for key in given if key not in own] for d, own in by_dialect.items()}
    missing = {
        dialect: [key for key, one in own.items() if one.required and key not in given]
        for dialect, own in by_dialect.items()
    }
    fitting = [dialect for dialect in by_dialect if not foreign[dialect] + missing[dialect]]
    if len(fitting) > 1:
        raise ShardmillError(
            f"These flags fit the {name} of {' and of '.join(fitting)}, whose defaults give "
            f"different records. Say which as --dialect={'|'.join(fitting)}."
        )
    if fitting:
        return fitting[0]
    closest = min(by_dialect, key=lambda dialect: (len(foreign[dialect]), len(missing[dialect])))
    if foreign[closest]:
        why = f"has no --{foreign[closest][0]}, which is another family's. Leave it out"
    else:
        why = f"needs --{' and --'.join(missing[closest])}"
    raise ShardmillError(f"The {name} of {closest} {why}. See `shardmill {name} --help`.")


@functools.cache
def _every_flag() -> set[str]:
    scripts = SCRIPTS.values()
    return {name for one in scripts for dialect in one.dialects for name in _settings(one, dialect)}


def _settings(script: Script, dialect: str) -> dict[str, Setting]:
    declared = map(_setting, f"{script.dialects[dialect]} {script.extras} {LOGGING}".split())
    return {setting.name: setting for setting in declared}


def _setting(declared: str) -> Setting:
    found = _FLAG.fullmatch(declared)
    assert found, declared
    name, required, kind, text = found.groups()
    choices = tuple(text.split("|")) if text and "|" in text else ()
    default = choices[0] if choices else text and _value(text)
    own_kind = _KINDS[kind] if default is None else type(default)
    default = dataclasses.MISSING if required else default
    return Setting(name, own_kind, True, name in _LISTS, default, SettingRules("", choices))


def _value(text: str) -> Any:
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?[\d.e-]+", text) else text


def script_help(name: str) -> str:
    script = SCRIPTS[name]
    lines = [script.purpose, "", f"Replace `python {name}.py` with `shardmill {name}`."]
    if len(script.dialects) > 1:
        lines.append(f"--dialect={'|'.join(script.dialects)} is inferred from the other flags.")
    for dialect in script.dialects:
        words = (
            f"--{one.name}" + ("(required)" if one.required else f"={default_text(one)}")
            for one in _settings(script, dialect).values()
        )
        filled = textwrap.fill(" ".join(words), 96, break_on_hyphens=False)
        lines += ["", f"Flags and defaults, for {dialect}:", textwrap.indent(filled, "  ")]
    return "\n".join(lines)
