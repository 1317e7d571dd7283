"""Finds crawled articles by URL. Their texts stay in files, and only an index is in memory."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.tally import InputIssue, Tally
from shardmill.dataset.folder import WORK, DatasetFolder, work_name
from shardmill.files import InputFile
from shardmill.jit import Records
from shardmill.pipelines.build import Build
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.readers.json_objects import UnreadableInput
from shardmill.tasks.headlines.reader import read_article, url_key

ARTICLES = "articles"
"""The pseudo-split under which crawled files are listed among the inputs."""
COLLECT = Stage("articles", "Reading articles", "articles")

_FILES_IN_A_UNIT = 1000
_INDEX, _TALLY = f"{WORK}/articles/index", f"{WORK}/articles/tally"
_ENTRY = np.dtype([("key", "S16"), ("unit", "<u4"), ("size", "<u4"), ("offset", "<u8")])


@dataclasses.dataclass(frozen=True)
class CrawledArticles:
    """Looks up crawled articles by URL. `digest` identifies the index, so that it can be cached."""

    folder: DatasetFolder
    digest: str

    def texts(self, urls: Sequence[str]) -> dict[str, str]:
        """Returns the text of each URL that has an article.

        A URL without an exact match is matched without its query string, if only one page fits.
        """
        exact = self._look_up(urls, query=True)
        return self._look_up([url for url in urls if url not in exact], query=False) | exact

    def _look_up(self, urls: Sequence[str], query: bool) -> dict[str, str]:
        index = _index(self.folder.path(_INDEX), self.digest)
        wanted = np.array([_digest(url, query) for url in urls], _ENTRY["key"])
        places = np.searchsorted(index["key"], wanted)
        known = [n for n, at in enumerate(places) if at < len(index) and index[at][0] == wanted[n]]
        ranges = [
            (self.folder.path(_texts_of(unit)), offset, size)
            for _, unit, size, offset in index[places[known]].tolist()
        ]
        return {
            urls[n]: data.decode() for n, data in zip(known, files.read_ranges(ranges), strict=True)
        }


def collect_articles(build: Build[Any], start: Any) -> Any:
    """Outputs a collection of one `CrawledArticles`, once `start` has its element."""
    return (
        start
        | "ListArticles" >> MapSingleton(functools.partial(_list_units, build))
        | RunUnits(build.ledger, COLLECT, _collect)
        | "IndexArticles" >> MapSingleton(functools.partial(_join_indexes, build))
    )


def crawled_tally(folder: DatasetFolder) -> Tally:
    """Returns the counts of used and dropped crawled files, after they have been collected."""
    return Tally.from_json(json.loads(files.read_bytes(folder.path(_TALLY))))


def _list_units(build: Build[Any], _: Any) -> list[list[InputFile]]:
    own = [file for file in build.inputs() if file.split == ARTICLES]
    return [own[first : first + _FILES_IN_A_UNIT] for first in range(0, len(own), _FILES_IN_A_UNIT)]


def _collect(attempt: Attempt, unit: Sequence[InputFile]) -> dict[str, Any]:
    entries, tally, attempt.amount = [], Tally(), len(unit)
    with attempt.publishing(_texts_of(attempt.unit)) as output:
        for file in unit:
            try:
                url, text = read_article(file)
            except UnreadableInput as fault:
                tally.dropped.add(InputIssue(fault.reason, file.name, fault.line, fault.detail))
                continue
            place = attempt.unit, len(data := text.encode()), output.size
            entries += [(_digest(url, query), *place) for query in (True, False)]
            output.write(data)
    with attempt.publishing(f"{_INDEX}-{attempt.unit}") as output:
        output.write(np.array(entries, _ENTRY).tobytes())
    tally.count(inputs_read=len(unit))
    return tally.to_json()


def _join_indexes(build: Build[Any], receipts: Receipts) -> CrawledArticles:
    """Merges the units' indexes into one. Of several files with the same URL, the first is used.

    Each file has two entries: one for its URL with the query string, and one without.
    """
    parts = (files.read_bytes(build.folder.path(f"{_INDEX}-{one.unit}")) for one in receipts)
    entries = np.frombuffer(b"".join(parts), _ENTRY).reshape(-1, 2)
    exact, loose = entries[np.unique(entries[:, 0]["key"], return_index=True)[1]].T
    _, firsts, times = np.unique(loose["key"], return_index=True, return_counts=True)
    both = np.concatenate([exact, loose[firsts[times == 1]]])
    index = both[np.argsort(both["key"])].tobytes()
    build.ledger.publish(_INDEX, index)
    tally = Tally.sum(Tally.from_json(receipt.result) for receipt in receipts)
    tally.count(inputs_used=len(exact))
    if repeated := len(entries) - len(exact):
        tally.dropped.counts["repeated_url"] = repeated
    build.ledger.publish(_TALLY, json.dumps(tally.to_json()).encode())
    return CrawledArticles(build.folder, hashlib.sha256(index).hexdigest())


@functools.lru_cache(1)
def _index(path: str, digest: str) -> Records:
    return np.frombuffer(files.read_bytes(path), _ENTRY)


def _digest(url: str, query: bool) -> bytes:
    return hashlib.sha256(f"{query} {url_key(url, query)}".encode(errors="replace")).digest()[:16]


def _texts_of(unit: int) -> str:
    return work_name("articles", f"texts-{unit}")
