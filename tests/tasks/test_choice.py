"""`prepare_choice`."""

import json

import pytest

from shardmill.errors import ShardmillError
from tests.support import dropped_in, manifest_of, records_of, sequences_of

OPTIONS = [["a", "b", "c"], ["d", "e"]]


def rows(*labels, key="choices"):
    return [{"context": "x", key: own, "label": n} for own, n in zip(OPTIONS, labels, strict=True)]


FORMS = {
    "from 0": rows(2, 0),
    "from 1": rows(3, 1, key="endings"),
    "letters": rows("C", "(a)", key="options"),
    "texts": rows("c", "d"),
    "CSV": "Context;Option 1;Option 2;Option 3;Answer\r\nx;a;b;c;3\r\nx;d;e;;1\r\n",
    "OpenBookQA": [
        {
            "question": {
                "stem": "x",
                "choices": [{"text": t, "label": k} for t, k in zip(own, "ABC", strict=False)],
            },
            "answerKey": key,
        }
        for own, key in zip(OPTIONS, "CA", strict=True)
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_questions(prepare_rows, form):
    folder = prepare_rows("choice", FORMS[form])
    assert sequences_of(folder) == [[f"x|{one}" for one in own] for own in OPTIONS]
    assert records_of(folder)["label_ids"].tolist() == [2, 0]


def test_an_article_of_race_gives_each_of_its_questions(prepare_rows):
    article = {
        "article": "x",
        "questions": ["q _ r", "s?"],
        "options": OPTIONS,
        "answers": ["B", "A"],
    }
    folder = prepare_rows("choice", json.dumps(article))
    assert sequences_of(folder) == [["x|qar", "x|qbr", "x|qcr"], ["x|s?d", "x|s?e"]]
    assert records_of(folder)["label_ids"].tolist() == [1, 0]


def test_labels_that_may_count_from_0_or_from_1_are_refused(prepare_rows):
    with pytest.raises(ShardmillError, match="--label_format=from_0 or from_1"):
        prepare_rows("choice", rows(1, 1))
    folder = prepare_rows("choice", rows(1, 1), label_format="from_1")
    assert records_of(folder)["label_ids"].tolist() == [0, 0]


def test_a_row_with_one_option_or_no_such_option_is_counted(prepare_rows):
    bad = [{"context": "x", "choices": ["a"], "label": 0}, *rows(7, None)]
    reasons = [one["reason"] for one in dropped_in(prepare_rows("choice", rows(2, 0) + bad))]
    assert sorted(reasons) == ["missing_label", "unknown_label", "wrong_choice_count"]


def test_merging_makes_room_for_the_most_options(prepare_rows, merged):
    parts = [prepare_rows("choice", [row], label_format="from_0") for row in rows(2, 0)]
    assert sorted(sequences_of(merged(*parts))) == [[f"x|{one}" for one in own] for own in OPTIONS]


@pytest.mark.parametrize(("name", "count"), [("openbookqa/dev", 2000), ("xcopa/val.zh", 200)])
def test_real_files_need_no_flags(prepare_rows, data, name, count):
    folder = prepare_rows("choice", data / "choice" / f"{name}.jsonl")
    assert manifest_of(folder)["splits"]["train"]["stats"]["choices"] == count


def test_null_is_an_option_if_it_is_the_answer_or_in_a_list(prepare_rows):
    text = "question,A,B,C,answer\nx,a,b,NULL,C\nx,a,b,NULL,A\n"
    listed = [{"context": "x", "choices": ["a", "b", "NaN"], "label": 0}]
    counts = (manifest_of(prepare_rows("choice", one))["splits"]["train"] for one in (text, listed))
    assert [(one["inputs_used"], one["stats"]["choices"]) for one in counts] == [(2, 5), (1, 3)]
