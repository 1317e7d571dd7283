"""Keeps the formulas that read as plain text, since they often stand for a word in a sentence."""

import html.entities
import re

_FORMULA = re.compile(rb"<math(?: [^<>/]{0,40})?>([^<{}\n]{1,80}+)</math>")
_COMMAND = re.compile(r"\\([A-Za-z]+|.)|~")
_MAY_BE_MARKUP = re.compile(r"[^\w ]|_")
_GREEK = {
    name: chr(code) for name, code in html.entities.name2codepoint.items() if 0x391 <= code <= 0x3C9
}
_SIGN_NAMES = "times cdot pm infty approx in to le leq ge geq ne neq"
_SIGNS = dict(zip(_SIGN_NAMES.split(), "×·±∞≈∈→≤≤≥≥≠≠", strict=True))
_SYMBOLS = _GREEK | _SIGNS | dict.fromkeys(("~", " ", ",", ";", "!"), " ")


def with_simple_formulas(wikitext: bytes) -> bytes:
    """Writes out each short `<math>` whose only TeX commands are Greek letters and common signs."""
    return _FORMULA.sub(_written_out, wikitext)


def _written_out(found: re.Match[bytes]) -> bytes:
    text = _COMMAND.sub(lambda command: _SYMBOLS.get(command[1] or "~", "\\"), found[1].decode())
    if "\\" in text or "&" in text:
        return found[0]
    return _MAY_BE_MARKUP.sub(lambda sign: f"&#{ord(sign[0])};", text.strip()).encode()
