"""Counts the tokens and examples that truncation affects."""

import numpy as np

from shardmill.jit import Ints


def truncation_counts(lost: Ints) -> dict[str, int]:
    """Returns truncation statistics, given the number of tokens that each example lost."""
    return {"truncated_tokens": int(lost.sum()), "truncated_examples": int(np.count_nonzero(lost))}
