"""What a report shows of cleaning: how many documents each rule left, and some that it dropped."""

import collections
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardmill.builds.funnel import Row
from shardmill.dataset.manifest import Manifest

_DROPS_SHOWN = 5


def funnel_section(manifest: Manifest) -> dict[str, Any] | None:
    """Has a funnel for each source, and one for each of its languages if they are known."""
    if not (rows := manifest.get("funnel")):
        return None
    sources, steps = [], functools.partial(_steps, manifest["funnel_order"])
    for name in dict.fromkeys(row["source"] for row in rows):
        own = [row for row in rows if row["source"] == name]
        languages = {row["language"]: list(steps([row])) for row in own if row["language"]}
        sources.append({"name": name, "steps": list(steps(own)), "languages": languages})
    return {"sources": sources}


def _steps(
    order: Sequence[str], rows: Sequence[Row]
) -> Iterator[tuple[str, int | None, int, float]]:
    """Yields each step's name, the documents that it dropped and left, and the share left."""
    left = whole = sum(row["documents"] for row in rows)
    yield "read", None, whole, 1.0
    for reason in order:
        if dropped := sum(row["dropped"].get(reason, 0) for row in rows):
            left -= dropped
            yield reason, dropped, left, left / max(1, whole)


def drops_of(
    split: str, entry: Mapping[str, Any], listed: Iterable[Mapping[str, Any]]
) -> list[tuple[str, int, list[Mapping[str, Any]]]]:
    """Returns each reason with its count and a few of its inputs, of as many kinds as there are."""
    by_reason = collections.defaultdict[str, list[tuple[int, Mapping[str, Any]]]](list)
    seen = collections.Counter[str]()
    for note in (note for note in listed if note["split"] == split):
        kind = f"{note['reason']} {note.get('language')}"
        by_reason[note["reason"]].append((seen[kind], note))
        seen[kind] += 1
    return [
        (
            reason,
            count,
            [n for _, n in sorted(by_reason[reason], key=lambda p: p[0])[:_DROPS_SHOWN]],
        )
        for reason, count in entry["dropped"].items()
    ]
