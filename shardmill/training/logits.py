"""Turns logits into a label with its probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


def log_softmax(logits: Values) -> Values:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def label_and_probabilities(logits: Values, labels: Sequence[str]) -> dict[str, Any]:
    shares = np.exp(log_softmax(logits)).round(6).tolist()
    return {
        "label": labels[int(logits.argmax())],
        "probabilities": dict(zip(labels, shares, strict=True)),
    }
