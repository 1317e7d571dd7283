"""Scores a classifier's or a regressor's outputs on a split."""

import functools
import logging
from collections.abc import Iterable, Sequence

import numpy as np

from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError, quoted_list
from shardmill.evaluation import metrics
from shardmill.evaluation.analysis import Analysis
from shardmill.evaluation.metrics import Values
from shardmill.evaluation.scores import ANALYSIS, Scores, baselines, by_class, with_intervals
from shardmill.features.decoding import texts_in
from shardmill.models.spec import ModelSpec, match_labels
from shardmill.training.logits import log_softmax
from shardmill.training.task_model import Outputs

_log = logging.getLogger(__name__)


def score_classes(
    batches: Iterable[Outputs],
    dataset: Dataset,
    spec: ModelSpec,
    class_weights: Values | None,
    by_model: bool,
) -> Scores:
    """The number of classes and the positive one are the dataset's, or else go `by_model`."""
    own, known = dataset.manifest["labels"], spec.labels or ()
    places = label_places(own, spec)
    # The model's ids in the dataset's order. Labels that only the model has come after those.
    order = np.array([*places, *sorted(set(range(len(known))) - set(places))])
    labels, analysis = [*own, *(known[place] for place in order[len(own) :])], Analysis()
    true, guessed, losses = list[int](), list[int](), list[float]()
    for batch in batches:
        for row, logs in enumerate(log_softmax(batch["logits"])[:, order]):
            true.append(int(batch["label_ids"][row]))
            guessed.append(int(logs.argmax()))
            losses.append(-logs[true[-1]])
            texts = functools.partial(texts_in, batch, row, dataset.tokenizer)
            analysis.add(labels[true[-1]], labels[guessed[-1]], float(np.exp(logs.max())), texts)
    named = spec.task_params.get("positive_label", known[-1] if by_model else None)
    positive = order.tolist().index(known.index(named)) if named in known else 1
    loss = np.mean(losses if class_weights is None else losses * class_weights[true])
    scores = class_scores(
        np.array(true), np.array(guessed), labels, len(known if by_model else own), positive
    )
    return {"loss": float(loss), **scores, ANALYSIS: analysis.to_json()}


def class_scores(
    true: Values, guessed: Values, labels: Sequence[str], classes: int, positive: int
) -> Scores:
    """The first `classes` of the `labels` are the dataset's."""
    cells, counts = np.unique(np.stack([true, guessed]), axis=1, return_counts=True)
    scores = with_intervals(
        functools.partial(metrics.class_metrics, cells[0], cells[1], classes, positive), counts
    )
    scores |= baselines(**metrics.class_baselines(true, classes, min(positive, classes - 1)))
    scores |= by_class(labels, *metrics.class_counts(true, guessed, len(labels), None))
    scores["classes_predicted"] = len(np.unique(guessed))
    return scores | ({"positive_label": labels[positive]} if classes == 2 else {})


def score_regression(batches: Iterable[Outputs]) -> Scores:
    pairs = [(batch["label_ids"], batch["logits"][:, 0]) for batch in batches]
    true, guessed = np.concatenate(pairs, axis=1, dtype=np.float64)
    ranks = metrics.ranks(true), metrics.ranks(guessed)

    def metrics_of(counts: Values) -> Scores:
        return {
            "loss": np.average((guessed - true) ** 2, weights=counts),
            "pearson": metrics.pearson(true, guessed, counts),
            "spearman": metrics.pearson(*ranks, counts),
        }

    scores = with_intervals(metrics_of, np.ones(len(true), np.int64))
    return scores | baselines(loss=true.var(), pearson=0, spearman=0)


def label_places(labels: Sequence[str], spec: ModelSpec) -> list[int]:
    """Returns the model's id for each of a dataset's labels."""
    known = spec.labels or ()
    if (places := match_labels(labels, known)) is None:
        raise ShardmillError(
            f"The dataset's labels are {quoted_list(labels)}, but the model's are "
            f"{quoted_list(known)}. Use a model trained on these labels, or prepare the data with "
            "the model's."
        )
    if (matched := [known[place] for place in places]) != list(labels):
        _log.info(
            "The dataset's %s are taken as the model's %s.",
            quoted_list(labels),
            quoted_list(matched),
        )
    return places
