"""Recognizes the comments and Markdown fences that people put around their data."""

import re

FENCES = ("```", "~~~")
_FENCE = "|".join(FENCES).encode()
_COMMENT = re.compile(rb"[ \t]*(?:#|//|%b)" % _FENCE)
_PREAMBLE = re.compile(rb"(?:\s*+%b[^\n]*+\n)++" % _COMMENT.pattern)
_CLOSING_FENCE = re.compile(rb"(?<=\n)(?:%b)\s*\Z" % _FENCE)


def is_comment(line: bytes) -> bool:
    """A fence counts as one."""
    return bool(_COMMENT.match(line))


def preamble_size(head: bytes) -> int:
    """Returns how many bytes of comments a file starts with."""
    found = _PREAMBLE.match(head)
    return found.end() if found else 0


def without_preamble(head: bytes) -> bytes:
    return head[preamble_size(head) :]


def without_closing_fence(data: bytes) -> bytes:
    found = _CLOSING_FENCE.search(data, max(0, len(data) - 16))
    return data[: found.start()] if found else data
