"""Ranks each distinct query of a split against all of its distinct positives and negatives."""

import collections
import hashlib
from collections.abc import Iterable

import numpy as np

from shardmill.evaluation.metrics import Values
from shardmill.evaluation.scores import Scores, baselines, means_with_intervals
from shardmill.training.sequence_groups import PRESENT
from shardmill.training.task_model import Outputs

_CUTOFF, _COSINES_AT_ONCE = 10, 1 << 22
_GAINS = 1 / np.log2(np.arange(_CUTOFF) + 2)


class _DistinctTexts:
    """Texts with the same tokens are the same to the model, and count once."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._vectors: list[Values] = []

    def add(self, batch: Outputs, place: tuple[int, int]) -> int:
        ids = batch["input_ids"][place][batch["input_mask"][place] > 0]
        number = self._numbers.setdefault(hashlib.sha256(ids).digest(), len(self._vectors))
        if number == len(self._vectors):
            self._vectors.append(batch["embedding"][place].copy())
        return number

    def unit_vectors(self) -> Values:
        vectors = np.stack(self._vectors)
        return np.asarray(
            vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        )


def retrieval_scores(batches: Iterable[Outputs], scale: float) -> Scores:
    queries, documents = _DistinctTexts(), _DistinctTexts()
    relevant = collections.defaultdict[int, set[int]](set)
    for batch in batches:
        for row, count in enumerate(batch[PRESENT].sum(axis=1).tolist()):
            positive, *_ = (documents.add(batch, (row, place)) for place in range(1, count))
            relevant[queries.add(batch, (row, 0))].add(positive)
    asked, texts = queries.unit_vectors(), documents.unit_vectors()
    step = max(1, _COSINES_AT_ONCE // len(texts))
    cosines = (row for at in range(0, len(asked), step) for row in asked[at : at + step] @ texts.T)
    rows = [of_query(own, list(relevant[n]), scale) for n, own in enumerate(cosines)]
    scores = means_with_intervals({name: np.array([row[name] for row in rows]) for name in rows[0]})
    return {"queries": len(asked), "texts": len(texts)} | scores | _by_chance(len(texts))


def of_query(cosines: Values, relevant: list[int], scale: float) -> dict[str, float]:
    """An irrelevant text that ties with a relevant one ranks before it."""
    own, others = -np.sort(-cosines[relevant]), np.delete(cosines, relevant)
    ranks = 1 + np.arange(len(own)) + (others >= own[:, None]).sum(axis=1)
    rest = np.logaddexp.reduce(scale * others.astype(np.float64), initial=-np.inf)
    return {
        "loss": float(np.mean(np.logaddexp(0, rest - scale * own))),
        "ndcg_at_10": float(_GAINS[ranks[ranks <= _CUTOFF] - 1].sum() / _GAINS[: len(own)].sum()),
        "mrr": float(1 / ranks[0]),
        "recall_at_1": float(np.mean(ranks <= 1)),
        "recall_at_10": float(np.mean(ranks <= _CUTOFF)),
    }


def _by_chance(texts: int) -> Scores:
    """Returns what a random order gets for a query with one positive."""
    return baselines(
        ndcg_at_10=_GAINS[:texts].sum() / texts,
        mrr=float((1 / np.arange(1, texts + 1)).mean()),
        recall_at_1=1 / texts,
        recall_at_10=min(1, _CUTOFF / texts),
    )
