"""Writes out the text of the inline templates that are most common in Wikipedia's sentences.

The real definitions are programs that live on the wiki. These rules keep only what the author
typed, so `{{convert|5|km|mi}}` gives "5 km" without the miles.
"""

import re
from collections.abc import Callable

from shardmill.readers.corpora.wikitext.markers import ARGUMENT, BOUNDARY, CLOSED, GAP, OPENED

Arguments = dict[str, str]

_GAP, _BOUNDARY, _ARGUMENT = map(chr, (GAP, BOUNDARY, ARGUMENT))
_INNERMOST = re.compile(b"%c([^%c%c]*+)%c" % (OPENED, OPENED, CLOSED, CLOSED))
_NAMED = re.compile(r"\s*+([\w -]++)=")
_MAX_DEPTH = 6
_RANGES = {"-": "–", "–": "–", "x": " × ", "×": " × ", "+/-": " ± ", "±": " ± "} | {
    word + suffix: f" {word} " for word in ("to", "and", "or", "by") for suffix in ("", "(-)")
}
_UNITS = {"C": "°C", "F": "°F", "sqmi": "sq mi", "sqft": "sq ft", "cuft": "cu ft"} | {
    unit + digit: unit + power for unit in ("m", "km", "cm") for digit, power in ("2²", "3³")
}
_MONTHS = "January February March April May June July August September October November December"
_MONTH_NAMES = {str(number): name for number, name in enumerate(_MONTHS.split(), 1)}


def with_inline_templates(text: bytes) -> bytes:
    """Replaces the templates that the first pass has marked, from the inside out."""
    for _ in range(_MAX_DEPTH):
        if CLOSED not in text:
            break
        text = _INNERMOST.sub(_expanded, text)
    return text


def _expanded(found: re.Match[bytes]) -> bytes:
    name, *parts = found[1].decode().split(_ARGUMENT)
    name, colon, first = name.partition(":")
    arguments, position = {}, 0
    for part in [first, *parts] if colon else parts:
        if named := "=" in part and _NAMED.match(part):
            arguments[named[1].strip()] = part[named.end() :].strip()
        else:
            arguments[str(position := position + 1)] = part.strip()
    family, dash, _ = "".join(name.replace("_", "").lower().split()).partition("-")
    rule = _RULES.get(family + dash)
    shown = rule(arguments) if rule else ""
    return (f"{_BOUNDARY}{shown}{_BOUNDARY}" if shown else _GAP).encode()


def _first_of(*keys: str, form: str = "{}") -> Callable[[Arguments], str]:
    """Returns a rule that shows the first of these arguments that is given."""
    return lambda given: next((form.format(given[key]) for key in keys if given.get(key)), "")


def _always(text: str) -> Callable[[Arguments], str]:
    return lambda _: text


def _positional(given: Arguments) -> list[str]:
    return [value for key, value in given.items() if key.isdigit()]


def _measure(given: Arguments) -> str:
    """Shows a value or a range with its unit, or a value in two units such as feet and inches."""
    parts = _positional(given)
    shown, at = "".join(parts[:1]), 1
    while at + 1 < len(parts) and parts[at] in _RANGES and at < 8:
        shown, at = shown + _RANGES[parts[at]] + parts[at + 1], at + 2
    two_units = len(parts) > at + 2 and parts[at + 1][:1].isdigit() and parts[at + 2].isalpha()
    rest = parts[at : at + (3 if two_units else 1)]
    return " ".join([shown, *(_UNITS.get(part, part) for part in rest)])


def _value(given: Arguments) -> str:
    power = f"×10^{given['e']}" if "e" in given else ""
    return f"{given.get('1', '')}{power} {given.get('u') or given.get('ul', '')}".strip()


def _fraction(given: Arguments) -> str:
    parts = _positional(given)
    if len(parts) == 1:
        return f"1/{parts[0]}"
    return " ".join([*parts[:-2], "/".join(parts[-2:])])


def _as_of(given: Arguments) -> str:
    month = given.get("2", "")
    date = given.get("3"), _MONTH_NAMES.get(month.lstrip("0"), month), given.get("1")
    opening = "as of" if given.get("lc") else "As of"
    return given.get("alt") or " ".join(filter(None, (opening, *date)))


def _japanese(given: Arguments) -> str:
    """Shows the English, then the Japanese and its romanization in parentheses."""
    first, *others = [given[key] for key in "123" if given.get(key)] or [""]
    return f"{first} ({', '.join(others)})" if others else first


_RULES_BY_NAMES: dict[str, Callable[[Arguments], str]] = {
    "nowrap nobr nobreak small smaller big larger sc smallcaps em strong var mvar math sub sup "
    "abbr tooltip ipa formatnum nts keypress noitalic nobold code vanchor flag "
    "lang-": _first_of("1", "text"),
    "lang langx rtl- script": _first_of("2", "text"),
    "transl transliteration": _first_of("3", "2"),
    "ill interlanguagelink": _first_of("lt", "1"),
    "quote blockquote cquote quotation": _first_of("text", "quote", "1", form="\n{}\n"),
    "angbr vr": _first_of("1", form="⟨{}⟩"),
    "e": _first_of("1", form="×10^{}"),
    "us$ usd": _first_of("1", form="US${}"),
    "circa c.": lambda given: f"c. {given.get('1', '')}".strip(),
    "chem": lambda given: "".join(_positional(given)),
    "convert cvt": _measure,
    "val": _value,
    "frac sfrac": _fraction,
    "asof": _as_of,
    "nihongo": _japanese,
    "nbsp thinsp spaces": _always(" "),
    "ndash endash": _always("–"),
    "snd spnd spacedndash": _always(" – "),
    "mdash mdashb emdash": _always("—"),
    "'": _always("'"),
    "'s": _always("'s"),
    "=": _always("="),
}
# A name that ends in a dash stands for all that start with it, such as `lang-fr`.
_RULES = {name: rule for names, rule in _RULES_BY_NAMES.items() for name in names.split()}
INLINE_NAMES = frozenset(name.rstrip("-") for name in _RULES)
