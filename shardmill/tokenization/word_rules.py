"""Decides from a `tokenizer.json` whether a word's ids are independent of the words around it.

A word here starts with the space before it, as `find_spaced_words` cuts them.
"""

import re

from shardmill.tokenization.tokenizer_json import HIDING, Json, steps_of

WHITESPACE, BYTE_LEVEL, METASPACE = "whitespace", "byte_level", "metaspace"
"""What makes a pipeline start afresh at each space."""

_SPLITTING_AT_WHITESPACE = ("WhitespaceSplit", "Whitespace", "BertPreTokenizer")
_SPLITTING_INSIDE_WORDS = ("Digits", "Punctuation")
_KEEPING_SPACES = ("NFC", "NFD", "NFKC", "NFKD", "Lowercase")
_BY_CHARACTER = (*_KEEPING_SPACES, "StripAccents", "Nmt", "BertNormalizer", "Precompiled")
_ONE_CHARACTER = re.compile(r"\[[^^\]][^\]]*\]")
_FINAL_SIGMA, _SPACES = r"(?<=\p{L})Σ(?!\p{L})", " {2,}"


def splitting_of(description: Json) -> str | None:
    """Returns one of the three kinds, or None if only whole texts can be tokenized exactly."""
    added = [one for one in description["added_tokens"] if not one["content"].startswith(HIDING)]
    if any(one.get("rstrip") or re.search(r"\S ", one["content"]) for one in added):
        return None
    splitters = list(steps_of(description.get("pre_tokenizer")))
    types = [step["type"] for step in splitters]
    steps = list(steps_of(description.get("normalizer")))
    prepends_once = any(step.get("prepend_scheme") == "first" for step in splitters)
    adds_spaces = any(re.search(r"\s", one["content"]) for one in added)
    if types and types[0] in _SPLITTING_AT_WHITESPACE:
        is_local = all(_is_local(step, (" ",)) for step in steps)
        return WHITESPACE if is_local and not (prepends_once or adds_spaces) else None
    if (
        types == ["Metaspace"]
        and splitters[0].get("split", True)
        and splitters[0]["replacement"] == "▁"
    ):
        strips_left = any(step.get("strip_left") for step in steps)
        is_local = all(_is_local(step, (" ", "▁")) for step in steps)
        # The library tells a text's start by its offset, which a deleted character would move.
        is_unsure = strips_left or (prepends_once and steps) or any(map(_blanks_ascii, steps))
        return METASPACE if is_local and not is_unsure else None
    if types[-1:] == ["ByteLevel"] and all(one in _SPLITTING_INSIDE_WORDS for one in types[:-1]):
        joins = any(step.get("behavior", "Isolated") != "Isolated" for step in splitters)
        keeps_spaces = all(step["type"] in _KEEPING_SPACES for step in steps)
        return (
            BYTE_LEVEL
            if splitters[-1].get("use_regex", True) and keeps_spaces and not joins
            else None
        )
    return None


def replaced_strings(description: Json) -> list[str]:
    """Returns the strings that the normalizer does not change character by character."""
    patterns = (step.get("pattern", {}) for step in steps_of(description.get("normalizer")))
    return [pattern["String"] for pattern in patterns if "String" in pattern]


def _blanks_ascii(step: Json) -> bool:
    """Says whether a step may turn visible ASCII into a space, or into nothing."""
    if step["type"] != "Replace" or step["content"].strip(" ▁"):
        return False
    return bool(step["pattern"].get("Regex") != _SPACES)


def _is_local(step: Json, spaces: tuple[str, ...]) -> bool:
    """`spaces` are what the pre-tokenizer splits at."""
    if step["type"] != "Replace":
        return step["type"] in (*_BY_CHARACTER, "Strip")
    if (pattern := step["pattern"].get("Regex")) is None:
        return " " not in step["pattern"]["String"]
    if pattern == _SPACES:
        return step["content"] in spaces
    if _ONE_CHARACTER.fullmatch(pattern):  # It must not take the spaces away.
        return step["content"] in spaces or not re.search(r"[ \\:-]", pattern)
    return bool(pattern == _FINAL_SIGMA)
