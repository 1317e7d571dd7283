"""Entity precision, recall and F1, as seqeval's default mode gives them."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np

from shardmill.evaluation.metrics import Values, precision_recall_f1, ratio
from shardmill.evaluation.scores import Scores, baselines, by_class, with_intervals
from shardmill.tasks.tagging.tags import entities_in


def entity_scores(
    sentences: Iterable[tuple[Sequence[str], Sequence[str]]], joins_plain: bool = True
) -> Scores:
    """Takes each sentence's true and predicted tags. `accuracy` is that of the words' tags."""
    by_type = [collections.Counter[str]() for _ in range(3)]
    kinds, tags = collections.Counter[tuple[int, ...]](), collections.Counter[str]()
    for true, guessed in sentences:
        trues, guesses = (set(entities_in(own, joins_plain)) for own in (true, guessed))
        found = (trues & guesses, guesses, trues)
        for counter, entities in zip(by_type, found, strict=True):
            counter.update(entity.label for entity in entities)
        kinds[*map(len, found), sum(map(str.__eq__, true, guessed)), len(true)] += 1
        tags.update(true)
    rows, types = np.array(list(kinds), np.float64), sorted({*by_type[1], *by_type[2]})

    def metrics_of(counts: Values) -> Scores:
        *entities, right, words = counts @ rows
        return precision_recall_f1(*entities) | {"accuracy": ratio(right, words)}

    commonest = max(tags.values(), default=0) / max(1, tags.total())
    columns = [np.array([counter[label] for label in types], np.float64) for counter in by_type]
    return (
        with_intervals(metrics_of, np.array(list(kinds.values())))
        | {"macro_f1": float(precision_recall_f1(*columns)["f1"].sum() / max(1, len(types)))}
        | baselines(f1=0 if joins_plain else commonest, accuracy=commonest)
        | by_class(types, *columns)
    )
