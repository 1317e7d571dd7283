"""Counts what examples lost in order to fit."""

import numpy as np

from shardmill.jit import Ints


def truncation_counts(lost: Ints) -> dict[str, int]:
    """Takes the tokens that each example lost."""
    return {"truncated_tokens": int(lost.sum()), "truncated_examples": int(np.count_nonzero(lost))}
