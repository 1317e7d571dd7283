"""Joins the lines of hard-wrapped prose."""

import re

from shardmill.tokenization.characters import CJK, SCRIPTS

_BLANK_LINES = re.compile(r"\n\s*\n")


def unwrapped(text: str) -> str:
    """Returns the text with each paragraph on one line, and a blank line between paragraphs."""
    return "\n\n".join(map(_joined, _BLANK_LINES.split(text.strip())))


def _joined(paragraph: str) -> str:
    parts: list[str] = []
    for line in (line.strip() for line in paragraph.split("\n")):
        parts += [_gap(parts[-1], line), line] if parts else [line]
    return "".join(parts)


def _gap(before: str, after: str) -> str:
    """A hyphen at the end of a line is kept, since it may belong to its word."""
    is_unspaced = min(SCRIPTS[ord(before[-1])], SCRIPTS[ord(after[0])]) >= CJK
    ends_in_dash = before[-1] in "-—" and before.rstrip("-—")[-1:].isalnum()
    return "" if is_unspaced or ends_in_dash else " "
