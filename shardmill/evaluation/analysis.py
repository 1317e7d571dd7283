"""What a classifier confuses, how well it knows its own chances, and its worst mistakes."""

import collections
import heapq
from collections.abc import Callable, Mapping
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
        self._count += 1
        sums = self._bins[min(int(probability * _BINS), _BINS - 1)]
        sums[:] = sums[0] + 1, sums[1] + probability, sums[2] + (true == label)
        if true != label and (
            len(self._mistakes) < _MISTAKES or probability > self._mistakes[0][0]
        ):
            shown = {key: text[:_MAX_CHARACTERS] for key, text in texts().items()}
            entry = {"true_label": true, "label": label, "probability": round(probability, 6)}
            heapq.heappush(self._mistakes, (probability, -self._count, entry | shown))
            if len(self._mistakes) > _MISTAKES:
                heapq.heappop(self._mistakes)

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
