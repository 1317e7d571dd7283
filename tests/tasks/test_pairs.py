"""`prepare_pairs`."""

import pytest

from tests.support import dropped_in, manifest_of, records_of, sequences_of

FORMS = {
    "lists": [
        {"query": "q", "positive": "p", "negatives": ["m", "p", "n"]},
        {"query": "r", "positive": "m", "negatives": []},
    ],
    "CSV": "anchor,positive,negative_1,negative_2\nq,p,m,n\nr,m,,\n",
    "Tevatron": [
        {
            "query": "q",
            "positive_passages": [{"text": "p"}],
            "negative_passages": [{"text": "m"}, {"text": "n"}],
        },
        {"query": "r", "positive_passages": [{"title": "", "text": "m"}], "negative_passages": []},
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_texts_and_copies_share_a_hash(prepare_rows, form):
    folder = prepare_rows("pairs", FORMS[form], max_negatives=5)
    assert sequences_of(folder) == [["q", "p", "m", "n"], ["r", "m"]]
    first, second = records_of(folder)["text_hashes"].tolist()
    assert second[1:] == [first[2], 0, 0] and len({0, *first, second[0]}) == 6


def test_prompts_precede_the_texts_and_spare_negatives_are_counted(prepare_rows):
    folder = prepare_rows(
        "pairs", FORMS["CSV"] + "s,,,\n", query_prompt="a: ", document_prompt="b: "
    )
    assert sequences_of(folder) == [["a:q", "b:p", "b:m"], ["a:r", "b:m"]]
    assert manifest_of(folder)["splits"]["train"]["stats"]["negatives_left_out"] == 1
    assert [(one["line"], one["reason"]) for one in dropped_in(folder)] == [(4, "empty_text")]


def test_merging_makes_room_for_the_most_negatives(prepare_rows, merged):
    parts = [prepare_rows("pairs", [row]) for row in FORMS["lists"]]
    assert sorted(sequences_of(merged(*parts))) == [["q", "p", "m"], ["r", "m"]]


def test_a_pair_that_is_labelled_as_unrelated_is_no_positive(prepare_rows):
    folder = prepare_rows("pairs", "query,passage,label\na,b,1\nc,d,0\n")
    assert [(one["line"], one["reason"]) for one in dropped_in(folder)] == [(3, "not_positive")]
