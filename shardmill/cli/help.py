"""Describes the commands and their flags."""

import textwrap

from shardmill.cli.commands import Command, all_commands
from shardmill.cli.old.scripts import SCRIPTS
from shardmill.config.settings import Setting

_PLACEHOLDERS = {bool: "true|false", int: "N", float: "X", str: "TEXT"}


def overview() -> str:
    width = max(map(len, [*all_commands(), *SCRIPTS]))
    ours, older = (
        "\n".join(f"  {name:{width}}  {one.purpose}" for name, one in table.items())
        for table in (all_commands(), SCRIPTS)
    )
    return (
        "Usage: shardmill COMMAND --flag=value ...\n\n"
        f"Commands:\n{ours}\n\n"
        f"The command lines of the older research scripts:\n{older}\n\n"
        "`shardmill COMMAND --help` lists a command's flags."
    )


def command_help(command: Command) -> str:
    lines = [command.purpose, "", "Example:", f"  shardmill {command.name} {command.example}", ""]
    lines.append("Flags:")
    for setting in command.settings():
        default = default_text(setting)
        remark = "" if not default else f"  ({default})" if setting.required else f"  [{default}]"
        lines.append(f"  --{setting.name}={placeholder(setting)}{remark}")
        lines.append(textwrap.indent(textwrap.fill(explanation(setting), 90), " " * 6))
    if command.pipeline:
        lines += ["", "Apache Beam's own flags are passed on to it."]
    return "\n".join(lines)


def placeholder(setting: Setting) -> str:
    return "|".join(setting.rules.choices) or _PLACEHOLDERS[setting.kind]


def default_text(setting: Setting) -> str:
    if setting.required:
        return "required"
    if setting.default is None:
        return ""
    return str(setting.default).lower() if setting.kind is bool else str(setting.default)


def explanation(setting: Setting) -> str:
    aliases = " and ".join(f"--{alias}" for alias in setting.rules.aliases)
    bare = " These need no flag before them." * setting.rules.positional
    return setting.rules.help + bare + (f" Also called {aliases}." if aliases else "")
