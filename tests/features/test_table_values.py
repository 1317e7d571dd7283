"""Numbers, dates and spellings, beside TAPAS's."""

import ast
import random
import re

import pytest

from shardmill.features.tables import numbers
from shardmill.features.tables.numbers import DAY, MONTH, NUMBER, YEAR, values_in
from shardmill.features.tables.spelling import bare, number_in
from shardmill.readers.tables import delimited
from tests.support import oracle

FAULTS = {
    "3 May 2024": [(YEAR + MONTH + DAY, 20240503)],
    "2024": [(NUMBER, 2024), (YEAR, 20240000)],
    "14 October 1066": [(YEAR + MONTH + DAY, 10661014)],
    "fifth": [(NUMBER, 5)],
    "Sept 3, 1999": [(YEAR + MONTH + DAY, 19990903)],
    "February 29": [(MONTH + DAY, 229)],
}


def mixtures(parts, count):
    rng = random.Random(0)
    return ["".join(rng.choices(parts, k=rng.randint(1, 8))) for _ in range(count)]


@pytest.fixture(scope="module")
def reference():
    words = [
        "May",
        "sept",
        "feb",
        "February",
        "monday, ",
        "fifth",
        "two",
        "st",
        "th",
        "s",
        "e",
        "x",
    ]
    digits = ["0", "1", "3", "12", "29", "31", "000", "1066", "1999", "2000", "2024", "2500", " ٣ "]
    dated = mixtures([*words, *digits, *digits, *"    ,.--+_", ", "], 20_000)
    spelled = mixtures([*'aÉ.,,1"“`–†* \n[]()<>', " (", "[1]", "000", "nan", "1e5"], 20_000)
    calls = [
        ("values", {"texts": list(FAULTS), "mend": False}),
        ("values", {"texts": dated, "mend": True}),
        ("spellings", {"texts": spelled}),
    ]
    faulty, values, spellings = oracle("tapas_parts", {"calls": calls})
    return faulty, zip(dated, values, strict=True), zip(spelled, spellings, strict=True)


def plain(text):
    return [[value.fields != NUMBER, value.amount] for value in values_in(text)]


def test_the_dates_and_numbers_that_the_reference_misses_are_found(reference):
    for (text, values), theirs in zip(FAULTS.items(), reference[0], strict=True):
        assert list(values_in(text)) == values and plain(text) != theirs


def test_all_else_is_found_as_the_reference_finds_it(reference):
    assert [
        (text, plain(text), theirs) for text, theirs in reference[1] if plain(text) != theirs
    ] == []


def test_answers_are_spelled_as_the_reference_spells_them(reference):
    ours = ((text, [bare(text), repr(number_in(text))], theirs) for text, theirs in reference[2])
    assert [case for case in ours if case[1] != case[2]] == []


def test_many_footnotes_are_no_trouble():
    """The reference's pattern takes exponential time on this."""
    assert bare("a" + "[1]" * 50_000 + "b[2]") == "a" + "[1]" * 50_000 + "b"


def test_the_shortcuts_change_no_value(monkeypatch):
    parts = ["1", "12", "123", "2004", "31", ",", ",000", ".", "-", "+", " ", "may", "s", "th", "٣"]
    texts = [*mixtures(parts, 20_000), "3 May 2024", "5-3-2024", "2024-5-3", "3.5.2024", "1990s"]
    quick = list(map(numbers._values_in, texts))
    monkeypatch.setattr(numbers, "_JUST_A_NUMBER", re.compile("(?!)"))
    monkeypatch.setattr(numbers, "_MAY_BE_A_DATE", re.compile(r"\d"))
    assert quick == list(map(numbers._values_in, texts))


def test_plain_lists_of_answers_are_read_as_python_reads_them():
    texts = [
        f"['{text}']" for text in mixtures(["'", "', '", ", ", "a", '"', "\\", "\t", "]"], 5000)
    ]
    plain = list(filter(delimited._PLAIN_TEXTS.fullmatch, texts))
    assert len(plain) > 500
    assert list(map(delimited._texts_in, plain)) == list(map(ast.literal_eval, plain))
