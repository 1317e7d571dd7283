"""Identifies a text's language with CLD2."""

import functools
import re

import pycld2
from icu4py.locale import Locale

UNDETERMINED = "und"

# CLD2 has some codes that ISO 639 has withdrawn, and some of its own.
_STANDARD = {"iw": "he", "jw": "jv", "zh-Hant": "zh", "xx-Bugi": "bug", "xx-Goth": "got"}
_SYNONYMS = {"nb": "no", "fil": "tl", "cmn": "zh", "arb": "ar", "in": "id", "ji": "yi"}
_STRETCHES, _STRETCH_BYTES = 8, 1024
_NONCHARACTERS = "".join(
    f"{chr(end - 2)}{chr(end - 1)}" for end in range(1 << 16, 18 << 16, 1 << 16)
)
_REFUSED = re.compile(f"[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\ufdd0-\ufdef{_NONCHARACTERS}]")


@functools.cache
def known_languages() -> frozenset[str]:
    detected = set(pycld2.DETECTED_LANGUAGES) - {"X_PIG_LATIN"}
    return frozenset(
        _STANDARD.get(code, code) for name, code in pycld2.LANGUAGES if name in detected
    )


def standard_code(tag: str) -> str:
    """Returns the code that `identify` gives for a tag such as HI, hin, hin_Deva or pt-BR."""
    code = re.split("[-_]", tag.lower())[0]
    code = Locale(code).language if re.fullmatch("[a-z]{3}", code) else code
    return _STANDARD.get(code) or _SYNONYMS.get(code, code)


def identify(text: bytes) -> tuple[str, float]:
    """Returns the commonest language of UTF-8 text, and the fraction of the text that is in it.

    A long text is judged by stretches from all over it.
    """
    if len(text) > _STRETCHES * _STRETCH_BYTES:
        starts = (len(text) * number // _STRETCHES for number in range(_STRETCHES))
        sample = b"\n".join(text[start : start + _STRETCH_BYTES] for start in starts)
        text = sample.decode(errors="ignore").encode()
    try:
        _, _, found = pycld2.detect(text, isPlainText=True, bestEffort=True)
    except pycld2.error:  # It refuses control characters and noncharacters.
        cleaned = _REFUSED.sub(" ", text.decode())
        _, _, found = pycld2.detect(cleaned, isPlainText=True, bestEffort=True)
    codes = [_STANDARD.get(code, code) for _, code, _, _ in found]
    if codes[0] not in known_languages():
        return UNDETERMINED, 0.0
    percent = sum(one[2] for one, code in zip(found, codes, strict=True) if code == codes[0])
    return codes[0], percent / 100
