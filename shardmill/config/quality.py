"""The quality presets' names and thresholds."""

import dataclasses
import difflib
import math
from collections.abc import Sequence
from typing import Any

from shardmill.errors import ShardmillError, quoted

PRESETS = ("gopher", "c4", "fineweb")
"""The presets, in the order in which they apply."""

_SWITCHES = {"on": True, "true": True, "off": False, "false": False}
_LARGEST = 10**9


def _fraction(default: float) -> Any:
    return dataclasses.field(default=default, metadata={"maximum": 1})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The limits of every rule, with the published defaults. `None` or `False` turns a rule off."""

    gopher_dup_para_frac: float | None = _fraction(0.3)
    gopher_dup_para_char_frac: float | None = _fraction(0.2)
    gopher_dup_line_frac: float | None = _fraction(0.3)
    gopher_dup_line_char_frac: float | None = _fraction(0.2)
    gopher_top_2_gram_frac: float | None = _fraction(0.2)
    gopher_top_3_gram_frac: float | None = _fraction(0.18)
    gopher_top_4_gram_frac: float | None = _fraction(0.16)
    gopher_dup_5_gram_frac: float | None = _fraction(0.15)
    gopher_dup_6_gram_frac: float | None = _fraction(0.14)
    gopher_dup_7_gram_frac: float | None = _fraction(0.13)
    gopher_dup_8_gram_frac: float | None = _fraction(0.12)
    gopher_dup_9_gram_frac: float | None = _fraction(0.11)
    gopher_dup_10_gram_frac: float | None = _fraction(0.1)
    gopher_min_doc_words: int | None = 50
    gopher_max_doc_words: int | None = 100_000
    gopher_min_avg_word_length: float | None = 3.0
    gopher_max_avg_word_length: float | None = 10.0
    gopher_max_hash_word_ratio: float | None = 0.1
    gopher_max_ellipsis_word_ratio: float | None = 0.1
    gopher_max_bullet_lines_ratio: float | None = _fraction(0.9)
    gopher_max_ellipsis_lines_ratio: float | None = _fraction(0.3)
    gopher_min_alpha_words_ratio: float | None = _fraction(0.8)
    gopher_min_stop_words: int | None = dataclasses.field(default=2, metadata={"maximum": 8})

    c4_max_word_length: int | None = 1000
    c4_remove_citations: bool = True
    c4_filter_no_terminal_punct: bool = True
    c4_min_words_per_line: int | None = 3
    c4_filter_lorem_ipsum: bool = True
    c4_filter_javascript: bool = True
    c4_filter_curly_bracket: bool = True
    c4_filter_policy: bool = True
    c4_min_num_sentences: int | None = 5

    fineweb_line_punct_thr: float | None = _fraction(0.12)
    fineweb_short_line_thr: float | None = _fraction(0.67)
    fineweb_short_line_length: int | None = 30
    fineweb_char_duplicates_ratio: float | None = _fraction(0.01)
    fineweb_new_line_ratio: float | None = 0.3


def thresholds_of(items: Sequence[str]) -> Thresholds:
    """Parses the NAME=VALUE items of --quality_thresholds. The value `off` turns a rule off."""
    fields = {field.name: field for field in dataclasses.fields(Thresholds)}
    given: dict[str, Any] = {}
    for item in filter(str.strip, items):
        name, equals, text = (part.strip() for part in item.partition("="))
        if not equals:
            raise ShardmillError(
                f"--quality_thresholds has {quoted(item)}, but each item must be NAME=VALUE. "
                "Write, for example, gopher_min_doc_words=20 or c4_filter_policy=off."
            )
        if name not in fields:
            close = difflib.get_close_matches(name.lower(), fields, n=1)
            raise ShardmillError(
                f"--quality_thresholds names {quoted(name)}, but there is no such threshold. "
                + (f"Did you mean {close[0]}?" if close else f"Use one of {', '.join(fields)}.")
            )
        value = _value_of(fields[name], text)
        if given.setdefault(name, value) != value:
            raise ShardmillError(f"--quality_thresholds gives {name} two values. Remove one.")
    thresholds = Thresholds(**given)
    for measure in ("doc_words", "avg_word_length"):
        names = f"gopher_min_{measure}", f"gopher_max_{measure}"
        low, high = (getattr(thresholds, name) for name in names)
        if low is not None and high is not None and low > high:
            raise ShardmillError(
                f"--quality_thresholds leaves {names[0]}={low} above {names[1]}={high}, so no "
                "document could pass. Change one, or set it to off."
            )
    return thresholds


def _value_of(field: dataclasses.Field[Any], text: str) -> float | None:
    if field.type is bool:
        if text.lower() in _SWITCHES:
            return _SWITCHES[text.lower()]
        wanted = "on or off"
    elif text.lower() == "off":
        return None
    else:
        whole, maximum = isinstance(field.default, int), field.metadata.get("maximum", _LARGEST)
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if 0 <= number <= maximum and (number.is_integer() or not whole):
            return int(number) if whole else number
        wanted = f"a {'whole ' * whole}number from 0 to {maximum:,}, or off"
    default = "on" if field.default is True else field.default
    raise ShardmillError(
        f"--quality_thresholds sets {field.name} to {quoted(text)}, but it must be {wanted}. "
        f"Change it, or leave it out to get {default}."
    )
