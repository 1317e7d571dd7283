"""Builds the report's section on a classifier's confusions, calibration and worst mistakes."""

import collections
from collections.abc import Mapping
from typing import Any

from shardmill.tools.report import charts

_MAX_CLASSES = 20


def mistakes_section(analysis: Mapping[str, Any]) -> dict[str, Any] | None:
    """Takes a run's `analysis.json`. The matrix has the commonest classes."""
    if not analysis.get("confusion"):
        return None
    cells, supports = collections.Counter[tuple[str, str]](), collections.Counter[str]()
    for true, label, count in analysis["confusion"]:
        cells[true, label] = count
        supports.update({label: 0} | {true: count})
    labels = sorted(label for label, _ in supports.most_common(_MAX_CLASSES))
    rows = {
        true: [(cells[true, one], cells[true, one] / max(1, supports[true])) for one in labels]
        for true in labels
    }
    points = [
        (one["probability"], one["accuracy"], one["examples"]) for one in analysis["calibration"]
    ]
    return {
        "confusion": rows,
        "classes_left_out": len(supports) - len(labels),
        "calibration": charts.calibration(points),
        "calibration_error": analysis["calibration_error"],
        "worst": analysis["mistakes"],
    }
