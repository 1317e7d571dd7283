"""Users' own labelled files: label maps, drops, warnings and reproducibility."""

import csv
import io

import numpy as np
import pytest

from shardmill import ShardmillError
from tests.support import contents_of, dropped_in, manifest_of, records_of, rows_of, slow

HEADER = "text,label\n"


def table(*labels):
    return HEADER + "".join(f'row{n},"{label}"\n' for n, label in enumerate(labels))


def drops(folder):
    return [(drop["line"], drop["reason"]) for drop in dropped_in(folder)]


def warnings_of(folder):
    return " ".join(manifest_of(folder)["warnings"])


def test_the_label_map_covers_every_file_whatever_their_order(classify, tmp_path):
    paths = [tmp_path / f"{n}.csv" for n in range(3)]
    for path, label in zip(paths, ["neutral", "bad", "good"], strict=True):
        path.write_text(table(label))
    forward, backward = classify(paths), classify(paths[::-1])
    assert manifest_of(forward)["labels"] == manifest_of(backward)["labels"]
    assert records_of(forward)["label_ids"].tolist() == [2, 0, 1]


def test_given_labels_fix_the_ids(classify):
    folder = classify(table("a", "b"), labels="b, c, a")
    assert records_of(folder)["label_ids"].tolist() == [2, 0]
    assert "No training row has the label 'c'" in warnings_of(folder)


def test_spellings_of_a_number_are_one_label_and_numbers_sort_by_value(classify):
    stats = manifest_of(classify(table("1", "1.0", " 1 ", "10", "2")))["splits"]["train"]["stats"]
    assert list(stats["label_counts"].items()) == [("1", 3), ("2", 1), ("10", 1)]


def test_a_label_that_train_lacks_is_named_and_gets_no_id(classify):
    folder = classify(table("a", "b"), HEADER + "x,b\ny,c\nz,a\n")
    assert rows_of(folder, "dev") == [("x", "b"), ("z", "a")]
    assert records_of(folder, "dev")["example_id"].tolist() == [0, 2]
    assert "1 of the dev rows was dropped" in warnings_of(folder)
    assert "dev, line 3, its label 'c' is not among 'a', 'b'" in warnings_of(folder)
    assert drops(folder) == [(3, "unknown_label")]


def test_scores_may_have_decimal_commas_and_bad_ones_are_counted(classify):
    folder = classify("text;score\na;3,5\nb;NaN\nc;\nd;-1\ne;inf\nf;high\ng;0\n", regression=True)
    assert rows_of(folder) == [("a", 3.5), ("d", -1), ("g", 0)]
    assert drops(folder) == [
        (3, "missing_label"),
        (4, "missing_label"),
        (6, "bad_label"),
        (7, "bad_label"),
    ]


def test_a_score_that_could_be_two_numbers_needs_other_scores_or_a_flag(classify):
    with pytest.raises(ShardmillError, match=r"line 3: .*'1,234' could be 1.234 or 1234"):
        classify(table("7", "1,234"), regression=True)
    assert rows_of(classify(table("1,5", "1,250"), regression=True))[1][1] == 1.25
    assert rows_of(classify(table("1,250"), regression=True, decimal_mark="point"))[0][1] == 1250


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["0.5", "1", "3.25"], "look like scores"),
        (range(1000, 1030), "look like ids"),
        (["a", "a"], "Every training row has the label 'a'"),
        (["Yes", "yes", "no"], "'Yes' (1), 'yes' (1) count as different labels"),
    ],
)
def test_doubtful_labels_give_a_warning(classify, labels, warning):
    assert warning in warnings_of(classify(table(*labels)))


def test_dev_rows_that_occur_in_train_are_counted(classify):
    folder = classify(HEADER + "rain,0\nsun,1\n", HEADER + "Rain,1\nsnow,0\nrain,0\n")
    assert manifest_of(folder)["splits"]["dev"]["stats"]["also_in_train"] == 2
    assert "2 of the 3 dev rows also occur in train" in warnings_of(folder)
    assert warnings_of(classify(HEADER + "rain,0\nsun,1\n", HEADER + "snow,0\n")) == ""


@pytest.mark.parametrize(
    ("test", "labelled"),
    [("text\nx, y\n", False), (HEADER + '"x, y",-1\n', False), (HEADER + '"x, y",b\n', True)],
)
def test_a_test_file_may_have_labels_or_none(classify, test, labelled):
    folder = classify(table("a", "b"), test=test)
    assert manifest_of(folder)["splits"]["test"]["labelled"] == labelled
    assert rows_of(folder, "test") == [("x,y", "b" if labelled else "a")]


def test_an_empty_text_is_dropped_only_in_training(classify):
    text = HEADER + "a,0\n,1\nb,1\n"
    folder = classify(text, text)
    assert drops(folder) == [(3, "empty_text")]
    assert rows_of(folder, "dev") == [("a", "0"), ("", "1"), ("b", "1")]


def test_pairs_lose_tokens_from_the_longer_side_and_an_empty_b_is_a_single(classify):
    text = "premise,hypothesis,label\nabcdefgh,uv,0\nabcd,uvwx,0\nabcdefgh,,1\n"
    folder = classify(text, max_seq_length=8)
    assert [text for text, _ in rows_of(folder)] == ["abc|uv", "abc|uv", "abcdef"]
    stats = manifest_of(folder)["splits"]["train"]["stats"]
    assert (stats["truncated_tokens"], stats["truncation_rate"]) == (10, 1)


def test_case_makes_no_difference_when_uncased(classify, either_tokenizer):
    upper, lower = (
        classify(f"{HEADER}{word},0\n", tokenizer=either_tokenizer) for word in ("Rain", "rain")
    )
    assert contents_of(upper) == contents_of(lower)


def test_too_many_bad_rows_fail_and_a_higher_limit_reuses_the_work(run, letters, tmp_path):
    (tmp_path / "train.csv").write_text(table(*"ab" * 50) + "x,y,z\n" * 11)
    flags = {"train_file": tmp_path / "train.csv", "tokenizer": letters}
    flags["output_dir"] = tmp_path / "out"
    error = run("prepare_classification", **flags).error
    assert "11 of the 111" in error and "train.csv, line 102" in error
    assert not (tmp_path / "out" / "meta_data.json").exists()
    again = run("prepare_classification", max_bad_fraction=0.1, **flags)
    assert "Tokenizing: 100%, 1 reused" in again.err
    assert "text from 'text'; label from 'label'" in again.err
    assert manifest_of(tmp_path / "out")["train_data_size"] == 100


@slow
def test_workers_share_one_file_of_quoted_line_breaks_and_keep_its_order(classify, tmp_path):
    rows = [(f'{n}\n"x",1\n' + " " * 200, "ab"[n % 2]) for n in range(40_000)]
    text = io.StringIO()
    csv.writer(text).writerows([("text", "label"), *rows, ("one", "too", "many")])
    alone, shared = (classify(text.getvalue(), workers=n, num_shards=3) for n in (1, 2))
    assert contents_of(alone) == contents_of(shared)
    assert rows_of(shared) == [("".join(text.split()), label) for text, label in rows]
    np.testing.assert_array_equal(records_of(shared)["example_id"], np.arange(40_000))
    assert drops(shared) == [(120_002, "wrong_field_count")]


@pytest.mark.parametrize(
    ("train", "settings", "message"),
    [
        ("foo,bar\nx,1\n", {}, "columns are 'foo', 'bar'. Pass --text_columns"),
        ("text,class,rating\nx,1,2\n", {}, "no obvious label column"),
        (table("a"), {"label_column": "kind"}, "no column 'kind'. Its columns are 'text'"),
        (HEADER, {}, "train split has no inputs"),
        ("", {}, "has no rows"),
        (table("", ""), {}, "Every input of train was dropped.*line 2"),
        (table("a"), {"labels": "a,a"}, "Name each label once"),
        (table("a"), {"labels": "a", "regression": True}, "Pass only one"),
        (None, {}, "There is no input"),
    ],
)
def test_input_that_cannot_serve_says_why(classify, train, settings, message):
    with pytest.raises(ShardmillError, match=message):
        classify(train, **settings)


def test_placeholders_are_missing_among_numbers_and_doubtful_among_words(classify):
    numbers = classify(table("0", "NA", "1", "#N/A"), test=table("?", "?"))
    assert manifest_of(numbers)["labels"] == ["0", "1"]
    assert drops(numbers) == [(3, "missing_label"), (5, "missing_label")]
    assert manifest_of(numbers)["test_data_size"] == 2
    assert "'NA' often stands for no label" in warnings_of(classify(table("EU", "NA")))
    assert "'-1' often stands for no label" in warnings_of(classify(table(-1, 0, 1, 2)))
    assert warnings_of(classify(table(-1, 0, 1))) == ""


@pytest.mark.parametrize("test", ["text\nx\n", "id,text\n7,x\n"])
def test_later_files_are_read_by_the_names_that_the_numbers_had_in_the_first(classify, test):
    folder = classify(table("a", "b"), test=test, text_columns="0", label_column="1")
    assert rows_of(folder, "test") == [("x", "a")]


def test_a_label_column_by_number_goes_with_an_obvious_text_column(classify):
    assert rows_of(classify("text,kind\nx,a\ny,b\n", label_column="1")) == [("x", "a"), ("y", "b")]


def test_what_had_to_be_guessed_is_among_the_warnings(classify):
    headed = "Feedback,Verdict\n" + "x,yes\ny,no\n" * 10
    assert "pass --has_header" in warnings_of(classify(headed, text_columns="0", label_column="1"))
    renamed = classify(table("a", "b"), "text,quality\nx,a\n")
    assert "dev has no column 'label', so its 'quality' was read" in warnings_of(renamed)
    enclosed = classify(HEADER + 'a,0\n"Great,0\nb,1\nit is 12",1\n"c, d\ne",0\n')
    assert manifest_of(enclosed)["splits"]["train"]["repaired"] == {"doubtful_quote": 1}
    assert "look like rows; if they are, mend the quote; the first is train, line 3" in warnings_of(
        enclosed
    )


def test_a_repeated_flag_adds_to_its_list(run, letters, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(table(name))
    sources = (f"--train_file={tmp_path / name}" for name in "ab")
    run("prepare_classification", *sources, tokenizer=letters, output_dir=tmp_path / "out")
    assert manifest_of(tmp_path / "out")["labels"] == ["a", "b"]
