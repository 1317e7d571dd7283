"""Formats predictions as the files that GLUE's leaderboard accepts."""

from collections.abc import Callable, Mapping
from typing import Any

from shardmill.dataset.manifest import Manifest
from shardmill.models.spec import ModelSpec
from shardmill.tasks.classification import glue
from shardmill.tasks.classification.metrics import label_places

HEADER = "index\tprediction\n"
_SUFFIXES = {"test": "", "test_matched": "-m", "test_mismatched": "-mm"}
_LOWEST_SCORE, _HIGHEST_SCORE = 0.0, 5.0


def submission_name(manifest: Manifest, split: str) -> str | None:
    """Returns the leaderboard's file name for a split, or None if it has none."""
    for task in glue.TASKS:
        if task.processor_type == manifest.get("processor_type") and task is not glue.XNLI:
            stem = "AX" if task.name == "diagnostic" else task.name
            return f"{stem}{_SUFFIXES[split]}.tsv" if split in _SUFFIXES else None
    return None


def submission_lines(manifest: Manifest, spec: ModelSpec) -> Callable[[Mapping[str, Any]], str]:
    """Returns a function that formats a prediction as a line, with GLUE's name for its label."""
    if not (labels := manifest["labels"]):
        return lambda prediction: (
            f"{prediction['example_id']}\t"
            f"{min(max(prediction['score'], _LOWEST_SCORE), _HIGHEST_SCORE):.3f}\n"
        )
    known = spec.labels or ()
    names = {known[n]: label for n, label in zip(label_places(labels, spec), labels, strict=True)}

    def line(prediction: Mapping[str, Any]) -> str:
        # The model may have more labels than the task.
        best = (
            prediction["label"]
            if prediction["label"] in names
            else max(names, key=prediction["probabilities"].get)
        )
        return f"{prediction['example_id']}\t{names[best]}\n"

    return line
