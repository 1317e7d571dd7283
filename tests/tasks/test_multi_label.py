"""`prepare_classification --multi_label`."""

import itertools

import pytest

from tests.questions import json_lines
from tests.support import dropped_in, manifest_of, records_of

LABELS = [["a", "c"], [], ["b"]]
FORMS = {
    "commas": ('text,label\nx,"c, a"\ny,\nz,b\n', {}),
    "bars": ("text,labels\nx,a|c\ny,NaN\nz,b\n", {"label_separator": "|"}),
    "JSON": (json_lines({"text": "x", "labels": own} for own in LABELS), {}),
    "pandas": ("text,label\n" + "".join(f'x,"{own}"\n' for own in LABELS), {}),
    "columns": ("text,a,b,c\nx,1,0,TRUE\ny,0,,no\nz,０,1.0,0\n", {"label_columns": "a,b,c"}),
    "marks": ('text,label\nx,"[1, 0, 1]"\ny,"[0, 0, 0]"\nz,[0 1 0]\n', {"labels": "a,b,c"}),
    "numbers": ('text,label\nx,"0,2"\ny,\nz,1\n', {"labels": "a,b,c"}),
}


def labels_in(folder, split="train"):
    names = manifest_of(folder)["labels"]
    return [list(itertools.compress(names, row)) for row in records_of(folder, split)["has_label"]]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(classify, form):
    folder = classify(FORMS[form][0], multi_label=True, **FORMS[form][1])
    stats = manifest_of(folder)["splits"]["train"]["stats"]
    assert labels_in(folder) == LABELS
    assert (stats["label_counts"], stats["without_a_label"]) == (dict.fromkeys("abc", 1), 1)


def test_a_label_that_train_lacks_drops_its_row(classify):
    folder = classify(FORMS["commas"][0], 'text,label\nx,a\ny,"a,d"\n', multi_label=True)
    assert labels_in(folder, "dev") == [["a"]]
    assert [(one["line"], one["reason"]) for one in dropped_in(folder)] == [(3, "unknown_label")]


def test_another_separator_is_noticed(classify):
    (warning,) = manifest_of(classify("text,label\nx,a;b\ny,a\nz,b\n", multi_label=True))[
        "warnings"
    ]
    assert "--label_separator=';'" in warning


def test_merging_keeps_each_rows_labels(classify, merged):
    parts = [
        classify(text, multi_label=True) for text in (FORMS["commas"][0], 'text,label\nw,"d,b"\n')
    ]
    assert sorted(labels_in(merged(*parts))) == sorted([*LABELS, ["b", "d"]])


def test_the_real_file_has_its_published_counts(classify, data):
    path = data / "multilabel" / "goemotions" / "dev.tsv"
    rows = labels_in(classify(path, multi_label=True, text_columns="0", label_column="1"))
    assert (len(rows), sum(len(own) > 1 for own in rows)) == (5426, 878)
