"""Replaces email and IP addresses with the placeholders that ModernBERT has tokens for."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_REACH = 320  # No address is longer.


class _Kind(NamedTuple):
    """A search for `sign` is quick, because it starts with one fixed byte."""

    sign: re.Pattern[bytes]
    address: re.Pattern[bytes]
    is_valid: Callable[[bytes], bool]


def _is_ip(text: bytes) -> bool:
    try:
        ipaddress.ip_address(text.decode())
    except ValueError:
        return False
    return True


def _is_email(text: bytes) -> bool:
    return not text.lower().endswith((b".png", b".jpg", b".gif", b".webp"))  # As in logo@2x.png.


_EMAIL = _Kind(
    re.compile(rb"@[A-Za-z0-9]"),
    re.compile(rb"\w[\w.%+'-]{0,63}+@(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}"),
    _is_email,
)
_IPV4 = _Kind(
    re.compile(rb"\.\d{1,3}\.\d{1,3}\.\d"),
    re.compile(rb"(?<!\w)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)"),
    _is_ip,
)
# Public and local IPv6 addresses start with 2, 3 or f. Code, such as `add::face`, seldom does.
_IPV6 = _Kind(
    re.compile(rb":[0-9a-fA-F]{0,4}:"),
    re.compile(rb"(?<!\w)[23fF][0-9a-fA-F]{3}:[0-9a-fA-F:]{1,33}[0-9a-fA-F](?!\w)"),
    _is_ip,
)
_KINDS = {"email": (_EMAIL,), "ip": (_IPV4, _IPV6)}
PLACEHOLDERS = {"email": b"|||EMAIL_ADDRESS|||", "ip": b"|||IP_ADDRESS|||"}


def redacted(text: bytes, name: str) -> tuple[bytes, int]:
    """Returns UTF-8 text without its "email" or "ip" addresses, and how many there were."""
    count = 0
    for kind in _KINDS[name]:
        edges = [0, *(edge for span in _spans(text, kind) for edge in span), len(text)]
        kept = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        text, count = PLACEHOLDERS[name].join(kept), count + len(kept) - 1
    return text, count


def _spans(text: bytes, kind: _Kind) -> Iterator[tuple[int, int]]:
    """Yields the addresses. Only the text around a sign is searched, and each byte about once."""
    done = 0
    while sign := kind.sign.search(text, done):
        start, done = max(done, sign.start() - _REACH // 4), sign.start() + 1
        found = kind.address.search(text, start, sign.end() + _REACH)
        if found and found.start() < sign.end():
            done = max(done, found.end())
            if kind.is_valid(found[0]):
                yield found.span()
