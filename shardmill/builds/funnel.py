"""Counts what became of a corpus's documents, for each source and language."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
FUNNEL_KEYS = ("funnel", "funnel_order", "edits")


class Funnel:
    """`order` lists the reasons for a drop in the order in which they apply."""

    def __init__(self, order: Sequence[str] = ()) -> None:
        self._order = {reason: place for place, reason in enumerate(order)}
        self._kept = collections.Counter[tuple[str, str]]()
        self._dropped: dict[tuple[str, str], collections.Counter[str]] = {}
        self.edits = collections.Counter[str]()

    def add(self, source: str, language: str, kept: int, dropped: Mapping[str, int]) -> None:
        self._kept[source, language] += kept
        self._dropped.setdefault((source, language), collections.Counter()).update(dropped)

    def rows(self) -> list[Row]:
        """A source's rows are in the order of their sizes. A language that is not known is None."""
        sources = list(dict.fromkeys(source for source, _ in self._dropped))
        rows = [
            {
                "source": source,
                "language": language or None,
                "documents": self._kept[source, language] + dropped.total(),
                "dropped": {reason: dropped[reason] for reason in sorted(dropped, key=self._place)},
                "kept": self._kept[source, language],
            }
            for (source, language), dropped in sorted(self._dropped.items())
        ]
        filled = (row for row in rows if row["documents"])
        return sorted(filled, key=lambda row: _rank(row, sources))

    def manifest_keys(self) -> dict[str, Any]:
        reasons = sorted(set().union(*self._dropped.values()), key=self._place)
        values = self.rows(), reasons, dict(sorted(self.edits.items()))
        return dict(zip(FUNNEL_KEYS, values, strict=True))

    def _place(self, reason: str) -> tuple[int, str]:
        """A reason that is not listed is a reader's, and comes first."""
        return self._order.get(reason, -1), reason


def _rank(row: Row, sources: Sequence[str]) -> tuple[int, int, int]:
    return sources.index(row["source"]), -row["kept"], -row["documents"]


def _combined(orders: Iterable[Sequence[str]]) -> list[str]:
    """Returns all the reasons, in an order that agrees with each of the `orders` if one does."""
    order: list[str] = []
    for own in sorted(orders, key=len, reverse=True):
        place = len(order)
        for reason in reversed(own):
            if reason not in order:
                order.insert(place, reason)
            place = order.index(reason)
    return order


def merged_funnel(manifests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the manifest keys for the sum of some datasets, or none if one has no funnel."""
    if not all("funnel" in manifest for manifest in manifests):
        return {}
    rows = [row for manifest in manifests for row in manifest["funnel"]]
    total = Funnel(_combined(manifest["funnel_order"] for manifest in manifests))
    for row in rows:
        total.add(row["source"], row["language"] or "", row["kept"], row["dropped"])
    for manifest in manifests:
        total.edits.update(manifest.get("edits", {}))
    return total.manifest_keys()
