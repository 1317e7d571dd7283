"""What a classifier confuses, how well it knows its own chances, and its worst mistakes."""

import collections
import heapq
from collections.abc import Callable, Iterable, Mapping
from typing import Any

ANALYSIS_FILE = "analysis.json"
_BINS, _MISTAKES, _MAX_CELLS, _MAX_CHARACTERS = 10, 30, 1000, 1000


class Analysis:
    """Takes one prediction after another, and holds only what `to_json` needs."""

    def __init__(self) -> None:
        self._confusion = collections.Counter[tuple[str, str]]()
        self._bins = [[0.0, 0.0, 0.0] for _ in range(_BINS)]
        self._mistakes: list[tuple[float, int, dict[str, Any]]] = []
        self._count = 0

    def add(
        self, true: str, label: str, probability: float, texts: Callable[[], Mapping[str, str]]
    ) -> None:
        """`texts` is called only if the example may be shown."""
        self._confusion[true, label] += 1
        self._add_to_bin(1, probability, true == label)
        if true != label and (
            len(self._mistakes) < _MISTAKES or probability > self._mistakes[0][0]
        ):
            shown = {key: text[:_MAX_CHARACTERS] for key, text in texts().items()}
            entry = {"true_label": true, "label": label, "probability": round(probability, 6)}
            heapq.heappush(self._mistakes, (probability, -self._count, entry | shown))
            if len(self._mistakes) > _MISTAKES:
                heapq.heappop(self._mistakes)

    def add_json(self, other: Mapping[str, Any]) -> None:
        self._confusion.update({(true, label): n for true, label, n in other["confusion"]})
        for one in other["calibration"]:
            self._add_to_bin(one["examples"], one["probability"], one["accuracy"])
        added = [
            (one["probability"], n - self._count, one) for n, one in enumerate(other["mistakes"])
        ]
        self._mistakes = sorted([*self._mistakes, *added])[-_MISTAKES:]

    def _add_to_bin(self, count: int, probability: float, accuracy: float) -> None:
        self._count += count
        sums = self._bins[min(int(probability * _BINS), _BINS - 1)]
        sums[:] = sums[0] + count, sums[1] + count * probability, sums[2] + count * accuracy

    def to_json(self) -> dict[str, Any]:
        """`confusion` has the fullest cells of the matrix, as true label, prediction and count."""
        filled = [sums for sums in self._bins if sums[0]]
        return {
            "examples": self._count,
            "confusion": [[*pair, n] for pair, n in self._confusion.most_common(_MAX_CELLS)],
            "calibration": [
                {"examples": int(count), "probability": chance / count, "accuracy": right / count}
                for count, chance, right in filled
            ],
            "calibration_error": sum(abs(a - b) for _, a, b in filled) / max(1, self._count),
            "mistakes": [entry for *_, entry in sorted(self._mistakes, reverse=True)],
        }


def joined_analyses(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    whole = Analysis()
    for part in parts:
        whole.add_json(part)
    return whole.to_json()
