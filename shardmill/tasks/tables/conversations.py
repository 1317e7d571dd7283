"""Asks a conversation's questions in turn, each with the model's own answer to the one before."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from shardmill.tasks.tables.features.inputs import MAX_TYPE_ID
from shardmill.tasks.tables.features.questions import Arrays

_GATHERED = 512  # Enough questions that later turns still fill their batches.


def predict_in_turns(
    batches: Iterable[Arrays], ask: Callable[[Arrays], Arrays], told: bool = False
) -> Iterator[Arrays]:
    """Yields outputs in the questions' order. `cells` has each chosen token's cell, else -1.

    If `told`, a question comes with the true answer to the one before instead.
    """
    held: list[Arrays] = []
    for batch in batches:
        held.append(batch)
        openings = np.flatnonzero(np.concatenate([one["follows"] for one in held]) == 0)
        if openings[-1] >= _GATHERED:
            joined = _joined(held)
            yield _answered(_rows(joined, slice(openings[-1])), ask, told)
            held = [_rows(joined, slice(openings[-1], None))]
    if held:
        yield _answered(_joined(held), ask, told)


def cells_of(chosen: np.ndarray) -> list[tuple[int, int]]:
    """Returns the rows and columns, from 0, in one example's `cells`."""
    pairs = (divmod(code, MAX_TYPE_ID + 1) for code in np.unique(chosen[chosen >= 0]).tolist())
    return [(row - 1, column - 1) for row, column in pairs]


def _answered(features: Arrays, ask: Callable[[Arrays], Arrays], told: bool) -> Arrays:
    codes = features["row_ids"] * (MAX_TYPE_ID + 1) + features["column_ids"]
    follows = np.append(features["follows"] * (not told), 0) > 0
    cells, before = np.full(codes.shape, -1), features["prev_label_ids"] * told
    turn, turns, results = np.flatnonzero(~follows[:-1]), [], []
    while len(turn):
        outputs = dict(ask(_rows({**features, "prev_label_ids": before}, turn)))
        cells[turn] = np.where(outputs.pop("chosen"), codes[turn], -1)
        turns.append(turn)
        results.append(outputs)
        turn = turn[follows[turn + 1]] + 1
        for place in turn:
            before[place] = np.isin(codes[place], cells[place - 1])
    return {**_rows(_joined(results), np.argsort(np.concatenate(turns))), "cells": cells}


def _joined(batches: list[Arrays] | list[dict[str, np.ndarray]]) -> Arrays:
    return {name: np.concatenate([one[name] for one in batches]) for name in batches[0]}


def _rows(batch: Arrays, which: slice | np.ndarray) -> Arrays:
    return {name: rows[which] for name, rows in batch.items()}
