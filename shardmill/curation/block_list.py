"""Matches URLs against a list of domains and URL prefixes."""

import collections
import re
from collections.abc import Iterable

import numpy as np

_URL = re.compile(
    r"(?:[a-z][a-z0-9+.-]*://)?(?:[^/?#@]*@)?(?:www\.|\*?\.)?([^/?#:]*)(?::\d*)?(.*)", re.S
)
_MAX_LABELS = 16


def host_and_path(url: str) -> tuple[str, str]:
    """Leaves out the scheme, a leading www and the port, and ignores letter case."""
    found = _URL.match(url.strip().lower())
    assert found
    host = found[1].rstrip(".")
    if not host.isascii():
        labels = (
            one if one.isascii() else f"xn--{one.encode('punycode').decode()}"
            for one in host.split(".")
        )
        host = ".".join(labels)
    return host, found[2]


class BlockList:
    """A domain also covers its subdomains. Domains are held as hashes, as lists have millions."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._prefixes = collections.defaultdict[str, list[str]](list)
        hashes = (
            hash(host) for host, path in map(host_and_path, entries) if self._is_domain(host, path)
        )
        self._domains = np.sort(np.fromiter(hashes, np.int64))

    def _is_domain(self, host: str, path: str) -> bool:
        if path not in ("", "/"):
            self._prefixes[host].append(path)
        return path in ("", "/")

    def entry_for(self, url: str) -> str | None:
        """Returns the entry that covers a URL, if one does."""
        host, path = host_and_path(url)
        labels = host.split(".")[-_MAX_LABELS:]
        for domain in (".".join(labels[first:]) for first in range(len(labels))):
            place = self._domains.searchsorted(key := hash(domain))
            if place < len(self._domains) and self._domains[place] == key:
                return domain
        return next(
            (host + one for one in self._prefixes.get(host, ()) if path.startswith(one)), None
        )
