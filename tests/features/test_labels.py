import math
import random

import pytest

from shardmill.features.labels import in_order, label_of, score_of


@pytest.mark.parametrize(
    ("cell", "label"),
    [("1.0", "1"), (" -2,00 ", "-2"), ("+3", "3"), ("01", "01"), ("1.10", "1.10"), ("a b", "a b")],
)
def test_only_spaces_and_a_zero_fraction_leave_a_label(cell, label):
    assert label_of(cell) == label


def test_labels_sort_by_value_only_if_all_are_numbers():
    assert in_order({"10", "9", "-1"}) == ("-1", "9", "10")
    assert in_order({"10", "9", "x"}) == ("10", "9", "x")


def test_a_score_reads_back_from_each_way_of_writing_it():
    rng = random.Random(0)
    for _ in range(500):
        value = round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 7), 2)
        english = [f"{value:.2f}", f"{value:,.2f}", f"{value:.12e}"]
        for text in english:
            german = text.translate(str.maketrans(".,", ",."))
            assert score_of(text, "auto")[0] == score_of(german, "auto")[0] == value
            assert score_of(text, "point")[0] == score_of(german, "comma")[0] == value


@pytest.mark.parametrize("cell", ["", "nan", "inf", "1e39", "1_000", "1,2,3", "3 stars", "½"])
def test_what_is_no_finite_number_is_no_score(cell):
    assert math.isnan(score_of(cell, "auto")[0])
