"""The settings that one source of a corpus may have for itself."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from shardmill.config.settings import Setting, SettingRules
from shardmill.errors import ShardmillError, quoted_list

FILES, WEIGHT = "input_file", "weight"
PER_SOURCE = (
    *("input_format", "text_field", "encoding", "split_sentences", "language", "unwrap"),
    *("block_urls", "keep_languages", "min_language_score", "min_document_chars"),
    *("max_document_chars", "min_letter_share", "max_repeated_lines", "quality"),
    *("quality_thresholds", "decontaminate", "filter", "redact"),
)
_ALIASES = {"files": FILES, "path": FILES, "format": "input_format"}
_WEIGHT_RULES = SettingRules("Multiplies the source's share.", minimum=0.001, maximum=1000)
_ITEM = re.compile(r"([^=]+)\.(\w+)=(.*)", re.DOTALL)


def flatten_sources(sources: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """Returns the items of `--source` and of `--source_settings`.

    Each source is given as its globs, or as a mapping of its settings.
    """
    globs, settings = [], []
    for name, given in sources.items():
        own = given if isinstance(given, Mapping) else {FILES: given}
        own = {_ALIASES.get(key, key): value for key, value in own.items()}
        if not (files := own.pop(FILES, None)):
            raise ShardmillError(f"The source {name} has no files. Give them as its {FILES}.")
        globs += [f"{name}={glob}" for glob in _listed(files)]
        for key, value in own.items():
            value = [f"{k}={v}" for k, v in value.items()] if isinstance(value, Mapping) else value
            text = "none" if value in (None, [], ()) else ",".join(map(str, _listed(value)))
            settings.append(f"{name}.{key}={text}")
    return globs, settings


def source_and_setting(item: str) -> tuple[str, str]:
    """Returns the NAME and the FLAG in NAME.FLAG=VALUE."""
    return (parts[1], parts[2]) if (parts := _ITEM.fullmatch(item)) else ("", "")


def parse_source_settings(
    items: Sequence[str], sources: Collection[str], settings: Sequence[Setting]
) -> dict[str, dict[str, Any]]:
    """Returns each source's own values. The value `none` puts a setting back to its default."""
    known = {one.name: one for one in settings if one.name in PER_SOURCE}
    known[WEIGHT] = Setting(WEIGHT, float, False, False, 1.0, _WEIGHT_RULES)
    found: dict[str, dict[str, Any]] = {}
    for item in items:
        if not (parts := _ITEM.fullmatch(item)) or parts[1] not in sources:
            raise ShardmillError(
                f"--source_settings has {item!r}, but it takes NAME.FLAG=VALUE, where NAME is one "
                f"of {quoted_list(sources)}."
            )
        name, key, text = parts.groups()
        if not (one := known.get(key)):
            close = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8)
            hint = f"Did you mean {close[0]}?" if close else f"It can have {', '.join(known)}."
            raise ShardmillError(f"The source {name} cannot have its own {key}. {hint}")
        try:
            value = one.default if text.lower() == "none" else one.check(one.parse(text))
        except ShardmillError as error:
            raise ShardmillError(f"In the source {name}, {str(error).removeprefix('--')}") from None
        found.setdefault(name, {})[key] = value
    return found


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]
