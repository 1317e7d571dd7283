"""Numbers, dates and spellings, beside TAPAS's."""

import ast
import math
import random

import numpy as np
import pytest

from shardmill import load_tokenizer
from shardmill.tasks.tables.features import cells, numbers
from shardmill.tasks.tables.features.answer_text import normalize_all_wtq, normalize_wtq, number_in
from shardmill.tasks.tables.features.inputs import Table
from shardmill.tasks.tables.features.numbers import values_in
from shardmill.tasks.tables.features.ranking import rank_columns
from shardmill.tasks.tables.features.value_spans import DAY, MONTH, NUMBER, YEAR
from shardmill.tasks.tables.readers import delimited
from tests.recordings import recorded_oracle

CELLS = ["x", "7", "-2.5 or 9", "1999", "2004", "May", "3 June", "May 2004", "2 May 1999"]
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
    faulty, values, spellings = recorded_oracle("tapas_parts", {"calls": calls})
    return faulty, zip(dated, values, strict=True), zip(spelled, spellings, strict=True)


def listed(texts):
    found = [[] for _ in texts]
    for number, *value in zip(*(column.tolist() for column in values_in(texts)), strict=True):
        found[number].append(tuple(value))
    return found


def plain(values):
    return [[fields != NUMBER, amount] for fields, amount in values]


def test_the_dates_and_numbers_that_the_reference_misses_are_found(reference):
    assert listed(list(FAULTS)) == list(FAULTS.values())
    for values, theirs in zip(FAULTS.values(), reference[0], strict=True):
        assert plain(values) != theirs


def test_all_else_is_found_as_the_reference_finds_it(reference):
    texts, theirs = zip(*reference[1], strict=True)
    cases = zip(texts, map(plain, listed(texts)), theirs, strict=True)
    assert [case for case in cases if case[1] != case[2]] == []


def test_answers_are_spelled_as_the_reference_spells_them(reference):
    ours = (
        (text, [normalize_wtq(text), repr(number_in(text))], theirs)
        for text, theirs in reference[2]
    )
    assert [case for case in ours if case[1] != case[2]] == []


def test_many_footnotes_are_no_trouble():
    """The reference's pattern takes exponential time on this."""
    assert normalize_wtq("a" + "[1]" * 50_000 + "b[2]") == "a" + "[1]" * 50_000 + "b"


def test_odd_characters_and_sizes_stay_within_their_own_text():
    expected = {
        "": [],
        "İİİ \ud800\0 -٣": [(NUMBER, -3)],
        "3\n\xa0 May": [(MONTH + DAY, 503)],
        "1999": [(NUMBER, 1999), (YEAR, 19990000)],
        "sié": [],
        "16777217": [(NUMBER, 2**24)],
        "1e50": [(NUMBER, math.inf)],
        "1e999": [(NUMBER, 1), (NUMBER, 999)],
        "9" * 100_000: [],
        "29.2.2000": [(YEAR + MONTH + DAY, 20000229)],
        "29 feb 1900": [(MONTH + DAY, 229), (MONTH + YEAR, 19000200)],
    }
    assert listed(list(expected)) == list(expected.values())


def ranked_plainly(column):
    """Returns the fields, amount, rank and inverse rank of each row that has a value."""
    dates, numbers = {}, {}
    for row, values in enumerate(listed(column)):
        for value in values:
            (numbers if value[0] == NUMBER else dates).setdefault(row, value)
    chosen = max(dates, numbers, key=len)
    units = {NUMBER: None, DAY: (1, 100), MONTH: (100, 100), YEAR: (10_000, 10_000)}
    shared = [field for field in units if all(value[0] & field for value in chosen.values())]
    if not shared or len(chosen) < 0.7 * len(column):
        return {}
    amounts = {
        row: sum(a // units[f][0] % units[f][1] * units[f][0] if units[f] else a for f in shared)
        for row, (_, a) in chosen.items()
    }
    order = sorted(set(amounts.values()))
    return {
        row: (sum(shared), a, order.index(a) + 1, len(order) - order.index(a))
        for row, a in amounts.items()
    }


def test_columns_ranked_together_are_ranked_as_each_is_alone():
    rng = random.Random(0)
    columns = [rng.choices(rng.sample(CELLS, 3), k=rng.randrange(12)) for _ in range(500)]
    of, rows, ranked = rank_columns(columns)
    found = [{} for _ in columns]
    for column, row, *value in zip(*(part.tolist() for part in (of, rows, *ranked)), strict=True):
        found[column][row] = tuple(value)
    assert found == list(map(ranked_plainly, columns))
    assert 100 < sum(map(bool, found)) < 450


def test_tables_get_the_same_values_in_batches_of_any_size(monkeypatch, corpus):
    rng = random.Random(0)
    tables = [
        Table("t", ["a"] * width, [rng.choices(CELLS[1:3], k=width) for _ in range(height)])
        for width, height in ((3, 5), (1, 0), (2, 40), (4, 1))
    ]
    tokenizer = cells.with_empty_token(load_tokenizer(corpus.vocab))
    whole = cells.encode_tables(tables, tokenizer, 32)
    monkeypatch.setattr(cells, "_BATCH_CELLS", 7)
    monkeypatch.setattr(numbers, "_BATCH_CHARACTERS", 9)
    np.testing.assert_equal(cells.encode_tables(tables, tokenizer, 32), whole)
    assert np.count_nonzero(whole.ranks) == 3 * 5 + 2 * 32 + 4


def test_plain_lists_of_answers_are_read_as_python_reads_them():
    texts = [
        f"['{text}']" for text in mixtures(["'", "', '", ", ", "a", '"', "\\", "\t", "]"], 5000)
    ]
    plain = list(filter(delimited._PLAIN_TEXTS.fullmatch, texts))
    assert len(plain) > 500
    assert list(map(delimited._texts_in, plain)) == list(map(ast.literal_eval, plain))


def test_many_texts_are_normalized_as_each_is_alone():
    rng = random.Random(0)
    parts = [*"aZ9 .,*#+\"[]()<>`'\t\n\x1c\x7fÉΣİ–†\xa0\ud800", " (b)", "[1]", "", "Word"]
    for trial in range(400):
        own = [*parts, "\0"] if trial % 20 == 0 else parts
        texts = ["".join(rng.choices(own, k=rng.randrange(5))) for _ in range(rng.randrange(40))]
        assert normalize_all_wtq(texts) == list(map(normalize_wtq, texts))
