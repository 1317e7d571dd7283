"""Metrics equal scikit-learn's and SciPy's, and a model that has learnt nothing is named."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn

from shardmill.evaluation import metrics
from shardmill.evaluation.analysis import Analysis
from shardmill.evaluation.scores import is_lower_better
from shardmill.evaluation.summary import warnings_about
from shardmill.tasks.classification.metrics import class_scores
from shardmill.tasks.headlines.metrics import headline_scores
from shardmill.tasks.multi_label.metrics import multi_label_scores, tuned_thresholds
from shardmill.tasks.nq import metrics as nq
from shardmill.tasks.pairs.metrics import of_query
from shardmill.tasks.squad import metrics as squad

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = range(9)
BY_CLASS = ("precision", "recall", "f1", "support")


def assert_by_class(scores, names, expected):
    found = [[scores[f"{kind}/{name}"] for name in names] for kind in BY_CLASS]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_classes_and_scores(seed):
    rng, classes, positive = np.random.default_rng(seed), 2 + seed % 3, seed % 2
    true, guessed = rng.integers(classes, size=30), rng.integers(classes if seed else 1, size=30)
    scores = class_scores(true, guessed, names := "abcd"[:classes], classes, positive)
    how = {"pos_label": positive} if classes == 2 else {"average": "macro"}
    expected = {
        "accuracy": sklearn.accuracy_score(true, guessed),
        "f1": sklearn.f1_score(true, guessed, **how),
        "precision": sklearn.precision_score(true, guessed, **how),
        "recall": sklearn.recall_score(true, guessed, **how),
        "macro_f1": sklearn.f1_score(true, guessed, average="macro"),
        "matthews": sklearn.matthews_corrcoef(true, guessed),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert_by_class(scores, names, sklearn.precision_recall_fscore_support(true, guessed))
    noisy = true + rng.normal(size=30).round(1)
    assert metrics.pearson(true, noisy) == pytest.approx(stats.pearsonr(true, noisy)[0])
    assert metrics.spearman(true, noisy) == pytest.approx(stats.spearmanr(true, noisy)[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_several_labels_and_their_thresholds(seed):
    rng = np.random.default_rng(seed)
    true = rng.random((80, 4)) < [0.5, 0.4, 0.3, 0.02]
    chances = (0.3 * true + 0.7 * rng.random(true.shape)).round(2)
    guessed = chances >= tuned_thresholds(true, chances, for_macro=True)
    scores = multi_label_scores(true, guessed, "abcd")
    for average in ("micro", "macro"):
        assert scores[f"{average}_f1"] == pytest.approx(
            sklearn.f1_score(true, guessed, average=average)
        )
    assert scores["accuracy"] == pytest.approx(sklearn.accuracy_score(true, guessed))
    assert_by_class(scores, "abcd", sklearn.precision_recall_fscore_support(true, guessed))
    precision, recall, _ = sklearn.precision_recall_curve(true[:, 0], chances[:, 0])
    assert scores["f1/a"] == pytest.approx(np.nanmax(2 * precision * recall / (precision + recall)))


@pytest.mark.parametrize("share", [0.1, 0.02])
def test_thresholds_for_micro_f1_are_the_best_of_all_combinations(share):
    rng = np.random.default_rng(0)
    true = rng.random((200, 2)) < [0.4, share]
    chances = (true * [0.3, 0] + 0.7 * rng.random(true.shape)).round(1)
    found = sklearn.f1_score(true, chances >= tuned_thresholds(true, chances), average="micro")
    every = itertools.product(np.arange(0, 1.1, 0.1) - 0.05, repeat=2)
    assert found == max(sklearn.f1_score(true, chances >= own, average="micro") for own in every)


def test_a_class_named_loss_is_not_a_loss():
    assert is_lower_better("loss/dev_de") and not is_lower_better("recall/loss")


@pytest.mark.parametrize("seed", SEEDS)
def test_rankings(seed):
    rng = np.random.default_rng(seed)
    cosines, relevant = rng.random(25), rng.choice(25, 1 + seed % 3, replace=False)
    marks, scores = np.isin(np.arange(25), relevant), of_query(cosines, relevant.tolist(), 20)
    ranked = marks[np.argsort(-cosines)]
    assert scores["ndcg_at_10"] == pytest.approx(sklearn.ndcg_score([marks], [cosines], k=10))
    assert scores["mrr"] == 1 / (1 + ranked.argmax())
    assert scores["recall_at_10"] == ranked[:10].sum() / marks.sum()


def test_the_interval_is_close_to_the_binomial_one():
    true = np.arange(1000) % 2
    scores = class_scores(true, np.where(np.arange(1000) < 800, true, 1 - true), "ab", 2, 1)
    ends = scores["ci_low/accuracy"], scores["ci_high/accuracy"]
    assert ends == pytest.approx(stats.binomtest(800, 1000).proportion_ci(), abs=0.006)
    assert scores["baseline/accuracy"] == 0.5 and not list(warnings_about(scores, "accuracy"))


def test_a_model_that_always_says_ok_gets_two_warnings():
    scores = class_scores((np.arange(400) >= 20).astype(int), np.ones(400, int), "ab", 2, 1)
    assert scores["f1"] == scores["baseline/f1"] == pytest.approx(0.974, abs=1e-3)
    one_class, nothing = warnings_about(scores, "macro_f1")
    assert "one class only" in one_class and "learnt nothing" in nothing


def test_the_analysis_has_the_matrix_and_the_most_confident_mistakes():
    rng, analysis = np.random.default_rng(0), Analysis()
    (true, guessed), chances = rng.choice(["a", "b"], (2, 200)), rng.uniform(0.5, 1, 200)
    for row in zip(true.tolist(), guessed.tolist(), chances.tolist(), strict=True):
        analysis.add(*row, dict)
    found = analysis.to_json()
    matrix = sklearn.confusion_matrix(true, guessed).ravel().tolist()
    assert [count for *_, count in sorted(found["confusion"])] == matrix
    worst = np.sort(chances[true != guessed])[::-1][:30]
    assert [one["probability"] for one in found["mistakes"]] == pytest.approx(worst, abs=1e-6)


def test_the_scores_of_questions_and_headlines_lie_inside_their_intervals():
    rng = np.random.default_rng(0)
    marks = [
        squad.score_question("b", odds, ["b c"] * int(odds < 0.5), True)
        for odds in rng.normal(size=200)
    ]
    scores = squad.scores_v2(marks, 0.0) | squad.uncertainty(marks, 0.0)
    assert scores["baseline/f1"] == squad.scores_v2(marks, -9.0)["f1"]
    outcomes = [
        [nq.AnswerScore(x, x > 0.3, True, x > 0.3 and y > 0.5)] * 2
        for x, y in rng.random((200, 2)).round(1)
    ]
    texts = [f"rain {number} falls" for number in range(50)]
    rouge = headline_scores([text[: 4 + n % 9] for n, text in enumerate(texts)], texts)
    assert rouge["baseline/rouge_l"] == pytest.approx(200 / 3)
    for own, name in (
        (scores, "f1"),
        (nq.scores(outcomes) | nq.uncertainty(outcomes), "f1"),
        (rouge, "rouge_l"),
    ):
        assert (
            0.7 * own[name]
            < own[f"ci_low/{name}"]
            < own[name]
            < own[f"ci_high/{name}"]
            < 1.3 * own[name]
        )
