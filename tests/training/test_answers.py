"""Decoding and scoring, without a model."""

import io
import json
import random

import numpy as np
import pytest

from shardmill.tasks.nq import answers as natural_questions
from shardmill.tasks.nq import metrics
from shardmill.tasks.squad import answers as squad
from shardmill.tasks.squad import metrics as squad_scores
from shardmill.training.spans import SpanSearch, by_question
from tests.questions import official_nq, official_squad, page, pages_in, questions_in
from tests.support import records_of, sidecar_of

SEARCH = SpanSearch(n_best_size=3, max_answer_length=2)


def window(starts, ends, best=(0, 1, 1, 1)):
    """[CLS], and then the words of "Aa  bb cc"."""
    columns = {"start_logits": starts, "end_logits": ends, "is_max_context": best}
    columns |= {"token_starts": (0, 0, 4, 7), "token_ends": (0, 2, 6, 9)}
    return {name: np.array(values) for name, values in columns.items()}


def read(*windows):
    return squad.best_answers({"id": "q", "context": "Aa  bb cc"}, windows, SEARCH)


def test_the_best_span_is_short_enough_and_starts_where_it_has_most_context():
    assert read(window([0, 5, 3, 0], [0, 0, 2, 9])).best_text == "bb cc"
    assert read(window([0, 5, 3, 0], [0, 0, 2, 9], best=(0, 1, 0, 0))).best_text == "Aa  bb"
    reading = read(window([4, 1, 0, 0], [3, 1, 0, 0]), window([1, 0, 0, 3], [1, 0, 0, 2]))
    assert (reading.best_text, reading.null_odds) == ("cc", 2 - 5)


def test_questions_without_a_span_or_with_the_same_id_are_all_written():
    nothing, some = read(window([1] * 4, [1] * 4, best=[0] * 4)), read(window(*[[2, 1, 0, 0]] * 2))
    for threshold, answer in ((None, "Aa"), (2, "Aa"), (1.9, "")):
        streams = [io.BytesIO() for _ in squad.FILES]
        assert squad.write([nothing, some, some], threshold, streams) == 3
        answers, ranked, odds = (json.loads(stream.getvalue()) for stream in streams)
        assert answers == {"q": "", "q#2": answer, "q#3": answer}
        assert sum(guess["probability"] for guess in ranked["q#2"]) == pytest.approx(1)
        assert odds["q#2"] == 2 < odds["q"]


def guesses_for(asked):
    rng, guesses = random.Random(0), {}
    for one in asked:
        answer = rng.choice([*one["answers"], {"answer_start": 9, "text": "the ."}])
        start = max(0, answer["answer_start"] + rng.choice([0, 0, -4, 3]))
        near = one["context"][start : start + len(answer["text"]) + rng.choice([0, 0, 9])]
        guesses[one["id"]] = rng.choice([near, near, near, answer["text"].upper()]) or "x"
    return guesses


def marks_for(asked, guesses, odds, version_2):
    return [
        squad_scores.score_question(
            guesses[q["id"]], odd, [a["text"] for a in q["answers"]], version_2
        )
        for q, odd in zip(asked, odds, strict=True)
    ]


def test_scores_equal_the_official_scorers(data):
    path = data / "squad" / "train-part-v1.1.json"
    guesses = guesses_for(asked := questions_in(path))
    theirs = official_squad("1_1").evaluate(json.loads(path.read_text())["data"], guesses)
    ours = squad_scores.scores_v1(marks_for(asked, guesses, [0] * len(asked), False))
    assert ours == pytest.approx(
        {"exact_match": 100 * theirs["exact_match"], "f1": 100 * theirs["final_f1"]}
    )

    path, rng = data / "squad" / "dev-part-v2.0.json", random.Random(0)
    guesses = guesses_for(asked := questions_in(path))
    odds = {one["id"]: rng.gauss(2 * one["is_impossible"], 1) for one in asked}
    theirs = official_squad("2_0").evaluate(json.loads(path.read_text())["data"], guesses, odds)
    ours = squad_scores.scores_v2(marks_for(asked, guesses, odds.values(), True), threshold=1.0)
    ours |= {"exact": ours.pop("exact_match"), "total": len(asked)}
    assert ours.pop("null_score_diff_threshold") == 1
    theirs = {n.replace("final", "best"): v for n, v in theirs.items() if not n.startswith("pr_")}
    assert ours == pytest.approx(theirs)


def test_the_best_threshold_gives_the_best_score_even_with_ties_or_no_good_answer():
    right, wrong = (squad_scores.score_question("x", -3, gold, True) for gold in (["x"], []))
    for marks, best in (([right, wrong, wrong], 200 / 3), ([right, right, wrong], 200 / 3)):
        scores = squad_scores.scores_v2(marks, None)
        assert scores["f1"] == scores["best_f1"] == pytest.approx(best)


def note(long=None, *shorts, yes_no="NONE"):
    return {"long_answer": long, "short_answers": shorts, "yes_no_answer": yes_no}


def prediction(score, long=None, *shorts, yes_no="NONE"):
    def span(words):
        return dict(zip(("start_token", "end_token"), words or (-1, -1), strict=True))

    spans = {"long_answer": span(long), "short_answers": list(map(span, shorts))}
    return {
        **spans,
        "long_answer_score": score,
        "short_answers_score": score,
        "yes_no_answer": yes_no,
    }


def test_nq_metrics_worked_out():
    a, b = (0, 9), (9, 20)
    cases = [
        # Both right: the order of short spans does not matter, and one annotator's word is enough.
        (prediction(5, a, (3, 4), (1, 2)), [note(a, (1, 2), (3, 4)), note(b, (10, 11))]),
        # Long right, short wrong: it is only a part of the set.
        (prediction(4, a, (1, 2)), [note(a, (1, 2), (3, 4))] * 2),
        # Both wrong: one annotator of two makes no gold.
        (prediction(3, a, (1, 2)), [note(a, (1, 2)), note()]),
        # Both right.
        (prediction(2, b, yes_no="NO"), [note(b, yes_no="NO"), note(b, yes_no="YES")]),
        # A long answer is missed.
        (prediction(1), [note(a), note(a)]),
    ]
    scores = metrics.scores([metrics.score_question(*case) for case in cases])
    expected = {
        "long-best-threshold": 2,  # Three of four answers are right, and three of four golds found.
        "long-best-threshold-f1": 3 / 4,
        "long-recall-at-precision>=0.9": 2 / 4,
        "short-best-threshold": 2,  # Two of four answers, and two of three golds.
        "short-best-threshold-precision": 2 / 4,
        "short-best-threshold-f1": 4 / 7,
        "short-recall-at-precision>=0.75": 1 / 3,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def decoded(folder, logits):
    """Returns each page's entry and prediction, for logits that depend on the records."""
    records = records_of(folder, "dev")
    records |= dict(
        zip(("start_logits", "end_logits", "type_logits"), logits(records), strict=True)
    )
    asked = by_question([records], sidecar_of(folder))
    return [
        (entry, natural_questions.best_answer(entry, own, SpanSearch(10, 30)))
        for entry, own in asked
    ]


def gold_logits(records):
    sizes = {"start_positions": 512, "end_positions": 512, "answer_types": 5}
    return [10 * np.eye(size)[records[name]] for name, size in sizes.items()]


def scores_of(pairs, path):
    pairs = [(entry, made) for entry, made in pairs if entry["annotations"]]
    with path.open("wb") as stream:
        natural_questions.write([made for _, made in pairs], stream)
    scores = metrics.scores(
        [metrics.score_question(made, entry["annotations"]) for entry, made in pairs]
    )
    return scores.pop("f1"), scores


def test_gold_predictions_for_the_real_pages_score_1(ask, data, albert, tmp_path):
    paths = sorted((data / "nq").glob("*.jsonl"))
    pairs = decoded(ask(dev_file=paths, nq=True, tokenizer=albert), gold_logits)
    f1, scores = scores_of(pairs, tmp_path / "ours.json")
    pages = [one for one in pages_in(*paths) if "annotations" in one]
    assert f1 == 1
    assert scores == official_nq(pages, tmp_path / "ours.json", tmp_path, agreeing=1)
    assert pairs[0][1]["short_answers"] == pages[0]["annotations"][0]["short_answers"]


def test_nq_metrics_equal_the_official_scorers(ask, tmp_path):
    rng, blocks = random.Random(0), ("<P> a b </P>", f"<P> {'c ' * 40}</P>")
    labels = [{}, {"long": 1}, {"long": 1, "yes_no": "YES"}, {"long": 0, "yes_no": "NO"}]
    labels += [{"long": 0, "short": [span]} for span in ((1, 2), (1, 3))]
    pages = []
    for number in range(150):
        chosen = rng.choices(rng.sample(labels, 2) + labels[:1], k=3)
        notes = [page(0, *blocks, **label)["annotations"][0] for label in chosen]
        pages.append(page(number, *blocks) | {"annotations": notes})

    def noisy(records):
        noise = np.random.default_rng(0)
        return [gold + noise.integers(0, 14, gold.shape) for gold in gold_logits(records)]

    pairs = decoded(ask(dev=pages, nq=True), noisy)
    f1, scores = scores_of(pairs, tmp_path / "ours.json")
    assert scores == pytest.approx(official_nq(pages, tmp_path / "ours.json", tmp_path))
    assert 0.2 < f1 < 0.9
    assert {made["yes_no_answer"] for _, made in pairs} == {"YES", "NO", "NONE"}
