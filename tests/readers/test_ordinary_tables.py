"""Tables as people really save them, and the numbers and dates in their cells."""

import json
import random

import numpy as np
import pytest

from shardmill.dataset.reading import read_dataset
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.inputs import NONE, SUM
from shardmill.tasks.tables.features.ranking import rank_columns
from shardmill.tasks.tables.metrics import TablePrediction, prediction_fields, score
from shardmill.tasks.tables.readers.table_files import read_table
from tests.readers.test_ordinary_files import warnings_of
from tests.support import manifest_of, records_of
from tests.tables import CITIES, asked, delimited, write_task


@pytest.mark.parametrize(
    "values",
    [
        {"1.200,5": 1200.5, "1.300": 1300, "7,5": 7.5},
        {"1 200": 1200, "1.2E+03": 1200, "(40)": -40, "-$40": -40, "2 million": 2e6, "1.300": 1.3},
        {"1'200.50": 1200.5, "\u22123": -3, "1,300": 1300, "12 %": 12},
        {"1,250": 1.25, "0,750": 0.75, "2,125": 2.125},
        {"$1.2M": 1.2e6, "$900K": 9e5, "1.5 bn": 1.5e9, "5m": 5, "1,20,000": 120_000},
        {"1 200 km": 1200, "1.200,5 kg": 1200.5, "$(40)": -40, "41-": -41, "\u20133": -3},
        {"25.03.21": 20210325, "01.12.20": 20201201},
        {"Mar-21": 20210300, "Dec-99": 19991200},
        {"03/25/2021": 20210325, "25-Mar-21": 20210325, "04/05/2021": 20210405},
        {"25/03/2021": 20210325, "04/05/21": 20210504, "2021/05/04": 20210504},
    ],
)
def test_a_columns_style_is_settled_over_all_its_cells(values):
    _, rows, ranked = rank_columns([list(values)], CellStyles(corrects=True))
    assert ranked.amounts[np.argsort(rows)] == pytest.approx(list(values.values()), abs=1e-4)


def test_tapass_reading_counts_the_cells_that_it_misreads(tabulate, tmp_path):
    table = [["n", "v"], ["a", "(40)"], ["b", "2 million"], ["c", "7"]]
    source = write_task(tmp_path / "task", {"t.csv": table}, train=[asked("q", (0, 0))])
    own, tapas = tabulate(source), tabulate(source, cell_values="tapas")
    values = [set(records_of(one)["numeric_values"][0].tolist()) for one in (own, tapas)]
    assert values[0] >= {-40, 2e6, 7} and values[1] >= {40, 2, 7}
    assert not warnings_of(own) and "2 of the cells of train" in warnings_of(tapas)


def test_an_aggregation_is_read_under_its_other_names_or_its_lack_is_named(tabulate, tmp_path):
    def build(column):
        rows = [asked("q", (0, 1), (1, 1), more=(1,))]
        source = write_task(tmp_path / column, {"t.csv": CITIES}, more=(column,), train=rows)
        return tabulate(source, "wikisql_supervised")

    assert records_of(build("aggregation_label"))["aggregation_function_id"].tolist() == [[1]]
    assert "No training question has an aggregation" in warnings_of(build("operation"))


def test_a_sum_adds_the_cells_as_their_column_writes_them(tabulate, tmp_path):
    tables = {"t.csv": [["v"], ["1.200,5"], ["(40)"], ["1.300"]], "u.csv": [["v"], [1], [2], [1.5]]}
    rows = [asked("q", texts=["2.460,5"]), asked("r", texts=["4.5"], table="u.csv")]
    folder = tabulate(write_task(tmp_path / "task", tables, train=rows, dev=rows), "wtq")
    summing = TablePrediction([(0, 0), (1, 0), (2, 0)], SUM)
    entries = list(read_dataset(str(folder)).splits("dev")[0].inputs())
    assert [dict(prediction_fields(one, summing))["value"] for one in entries] == [2460.5, 4.5]
    assert score([(one, summing) for one in entries], "wtq")["denotation_accuracy"] == 1


def test_a_packed_table_gives_the_records_of_a_plain_one(tabulate, tmp_path, monkeypatch):
    rng = random.Random(0)
    rows = [[f"é\n{n}", rng.choice(["(4)", "7", "", "1.200,5"]), n % 300] for n in range(5000)]
    questions = [asked("q", texts=["é\n3"]), asked("r", texts=["É\n4000"])]
    tables = {"t.csv": [["a", "b", "c"], *rows, ["", "", ""]]}
    source = write_task(tmp_path / "task", tables, train=questions, dev=questions)
    plain = manifest_of(tabulate(source))["splits"]
    monkeypatch.setattr("shardmill.tasks.tables.readers.table_files._PACKED_FROM", 0)
    assert manifest_of(tabulate(source))["splits"] == plain
    assert plain["train"]["dropped"] == {"answer_trimmed": 1}


@pytest.mark.parametrize(
    ("column", "answer", "chosen", "aggregation"),
    [
        (["1.200,5", "1.300", "7"], "1.300", [1], NONE),
        (["1.200,5", "7,5"], "1.208", [0, 1], SUM),
        (["$40", "$50"], "90", [0, 1], SUM),
    ],
)
def test_an_answer_is_read_in_its_tables_style(
    column, answer, chosen, aggregation, tabulate, tmp_path
):
    tables, rows = {"t.csv": [["v"], *zip(column)]}, [asked("q", texts=[answer])]
    folder = tabulate(write_task(tmp_path / "task", tables, train=rows, dev=rows), "wtq")
    (entry,) = read_dataset(str(folder)).splits("dev")[0].inputs()
    prediction = TablePrediction([(row, 0) for row in chosen], aggregation)
    assert score([(entry, prediction)], "wtq")["denotation_accuracy"] == 1


TABLE = "city,n\nRome,28\nOslo,7\n"


@pytest.mark.parametrize(
    "text",
    [
        f"Cities, 2021\n\n{TABLE}",
        f"Cities, 2021\n{TABLE}".replace("\n", "\r\n"),
        f"Cities, 2021\n\n{TABLE.replace(',', ';')}",
        f"Cities,\n{TABLE}",
        f"Cities,\nSource: x,\n,\n{TABLE}",
        f"# source: x\n{TABLE}",
        f"Cities\nof Europe\n\n{TABLE}",
        f"\n~~~csv\n{TABLE}~~~\n",
        "|city|n|\n|---|---:|\n|Rome|28|\n|Oslo|7|\n",
        TABLE.replace("\n", "\n\n", 1),
        TABLE.replace("\n", "\n\n"),
    ],
)
def test_text_around_a_table_changes_nothing(text, tmp_path):
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    table = read_table(str(path), "", "")
    assert [table.header, *table.rows] == [["city", "n"], ["Rome", "28"], ["Oslo", "7"]]


@pytest.mark.parametrize("header", [["#", "n"], ["", "n"], ["city", ""]])
def test_an_odd_header_is_no_title(header, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        delimited([header, ["Rome", "28"], ["", ""], ["a", "b"], ["c", "1"]])
    )
    assert read_table(str(path), "", "").header == header


def test_a_tables_quotes_may_be_escaped_as_spark_does(tmp_path):
    (path := tmp_path / "t.csv").write_text('a,b\n"He said \\"fine\\", then left",C:\\x\n')
    assert read_table(str(path), "", "").rows == [['He said "fine", then left', "C:\\x"]]


def test_questions_may_be_inside_a_fence(tabulate, tmp_path):
    source = write_task(tmp_path / "task", {"t.csv": CITIES}, train=[asked("q", (0, 0))])
    plain = manifest_of(tabulate(source))["splits"]
    (source / "train.tsv").write_text(f"```\n{(source / 'train.tsv').read_text()}```\n")
    assert manifest_of(tabulate(source))["splits"] == plain


def test_wikisql_may_have_comments(tabulate, tmp_path):
    sql = {"sel": 0, "agg": 0, "conds": []}
    lines = {
        "train.jsonl": {"table_id": "t", "question": "q", "sql": sql},
        "train.tables.jsonl": {"id": "t", "header": ["a"], "rows": [["b"]]},
    }
    for name, row in lines.items():
        (tmp_path / name).write_text(f"# exported\n{json.dumps(row)},\n")
    assert manifest_of(tabulate(tmp_path, "wikisql_supervised"))["splits"]["train"]["examples"] == 1
