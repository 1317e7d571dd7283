"""Small files, as people and their tools save them, that are easy to misread."""

import csv
import io
import json
import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from shardmill.dataset.reading import read_dataset
from shardmill.errors import ShardmillError
from shardmill.readers.json_objects import UnreadableInput, parse_object
from shardmill.readers.tabular.fields import split_fields
from shardmill.readers.tabular.parquet_rows import batches_of
from shardmill.tasks.squad.answer_offsets import locate_answer
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.inputs import SUM
from shardmill.tasks.tables.features.ranking import rank_columns
from shardmill.tasks.tables.metrics import TablePrediction, prediction_fields, score
from shardmill.tasks.tables.readers.table_files import read_table
from tests.support import lines_of, manifest_of, records_of, rows_of, segments_of, write_vocab
from tests.tables import CITIES, asked, write_task

CLEAN = [("slow,butfine", "good"), ("dull", "bad")]
OBJECTS = ['{"text": "slow, but fine", "label": "good"}', '{"text": "dull", "label": "bad"}']
ROWS = '"slow, but fine",good\ndull,bad\n'


def warnings_of(folder):
    return " ".join(manifest_of(folder)["warnings"])


def as_parquet(table):
    parquet.write_table(table, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        f"Reviews, March\n\ntext,label\n{ROWS}",
        f"Reviews, March\r\n,\r\nBy Ann, Bob\r\n\r\ntext,label\n{ROWS}",
        "# exported, today\n" + "\n".join(OBJECTS),
        "```json\n" + "\n".join(OBJECTS) + "\n```\n",
        "".join(f"{one},\n" for one in OBJECTS),
        "\n".join(OBJECTS).replace("}", ",}"),
        f"```csv\ntext,label\n{ROWS}```\n",
        "__label__good slow, but fine\n__label__bad dull\n",
    ],
)
def test_text_around_the_rows_changes_nothing(classify, text):
    folder = classify(text)
    assert rows_of(folder) == CLEAN and manifest_of(folder)["splits"]["train"]["inputs_read"] == 2


def test_a_title_is_skipped_when_the_columns_are_numbered_but_a_first_row_is_not(classify):
    flags = {"text_columns": "0", "label_column": "1"}
    assert rows_of(classify(f"Reviews, March\n\ntext,label\n{ROWS}", **flags)) == CLEAN
    assert rows_of(classify(f"dull,bad\n\n{ROWS}", **flags)) == [CLEAN[1], *CLEAN]


def test_a_folder_for_each_class_gives_a_row_for_each_file(classify, tmp_path):
    for label, text in (("good", "slow,\nbut fine"), ("bad", "dull")):
        (tmp_path / "reviews" / label).mkdir(parents=True)
        (tmp_path / "reviews" / label / "0.txt").write_text(text)
    for given in ("reviews", "reviews/*/*.txt"):
        assert sorted(rows_of(classify(tmp_path / given))) == sorted(CLEAN)


def test_fasttext_lines_can_have_several_labels(classify):
    folder = classify("__label__a __label__b x\n__label__b y\n", multi_label=True)
    assert records_of(folder)["has_label"].tolist() == [[1, 1], [0, 1]]


def test_labels_that_unicode_calls_equal_are_one_class(classify):
    labels = ["négatif", unicodedata.normalize("NFD", "négatif"), "positive", "ｐｏｓｉｔｉｖｅ"]
    folder = classify("text,label\n" + "".join(f"x,{label}\n" for label in labels))
    assert manifest_of(folder)["labels"] == ["négatif", "positive"]


def test_other_spellings_get_a_warning_and_a_flag_merges_them(classify):
    text = "text,label\na,positive\nb,positive\nc,Positive\nd,positive.\ne,bad\n"
    said = warnings_of(classify(text))
    assert all(
        one in said
        for one in ("'positive' (2", "'Positive' (1", "'positive.' (1", "--merge_labels")
    )
    assert [label for _, label in rows_of(classify(text, merge_labels=True))] == [
        "positive"
    ] * 4 + ["bad"]


def test_lists_as_labels_name_the_flag_that_reads_them(classify):
    assert "--multi_label" in warnings_of(
        classify('text,label\na,"[1, 1, 0]"\nb,"[1, 0, 0]"\nc,"[0, 1, 0]"\n')
    )


def test_a_score_may_have_full_width_digits(classify):
    assert rows_of(classify("text,label\na,３.５\nb,－１\n", regression=True)) == [
        ("a", 3.5),
        ("b", -1),
    ]


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (["这家店的菜很好吃", "服务太差了"], "gb18030"),
        (["這家店的菜很好吃", "服務太差了"], "big5"),
        (["この店はとてもおいしい", "サービスが悪い"], "shift_jis"),
        (["음식이 정말 맛있어요", "서비스가 나빠요"], "euc_kr"),
        (["Очень вкусная еда", "Плохое обслуживание"], "cp1251"),
    ],
)
def test_a_legacy_encoding_is_read_rightly_or_named(classify, tmp_path, texts, encoding):
    chars = sorted(set(unicodedata.normalize("NFD", "".join(texts).lower())) - {" "})
    vocab = write_vocab(tmp_path / "vocab.txt", [*chars, *(f"##{char}" for char in chars)])
    text = f"text,label\n{texts[0]},1\n{texts[1]},0\n"
    expected = rows_of(classify(text, tokenizer=vocab))
    assert rows_of(classify(text.encode(encoding), tokenizer=vocab, encoding=encoding)) == expected
    try:
        found = rows_of(classify(text.encode(encoding), tokenizer=vocab))
    except ShardmillError as error:
        assert "--encoding" in str(error)
    else:
        assert found == expected


def test_sparks_escaped_quotes_are_plain_quotes(classify):
    rows = r"""text,label
"He said \"fine\", then left",good
"a 5\", or so",bad
"C:\\a, \"b\"",good
"""
    assert [text for text, _ in rows_of(classify(rows))] == [
        'hesaid"fine",thenleft',
        'a5",orso',
        'c:\\a,"b"',
    ]


@pytest.mark.parametrize("backslashes", [False, True])
def test_both_ways_of_escaping_give_back_any_cells(backslashes):
    rng = random.Random(0)
    rows = [
        ["x" + "".join(rng.choices('a,"\\\n ', k=rng.randrange(6))) for _ in "ab"]
        for _ in range(3000)
    ]
    how = {"escapechar": "\\", "doublequote": False} if backslashes else {}
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, **how).writerows(rows)
    fields = split_fields(text.getvalue().encode(), ",", True, backslashes)
    assert [fields.row(number) for number in range(len(fields))] == rows


def test_two_columns_of_one_name_get_one_message(classify, ask, pretrain):
    table = as_parquet(pa.table([["a"], ["b"], ["c"]], ["text", "text", "label"]))
    for prepare in (classify, ask, pretrain):
        with pytest.raises(ShardmillError, match="has 2 columns named 'text'"):
            prepare(table)


def test_batches_of_parquet_are_sized_by_their_bytes():
    sizes = {}
    for length, count in ((10, 2000), (300_000, 40)):
        stored = parquet.ParquetFile(
            io.BytesIO(as_parquet(pa.table({"text": ["a" * length] * count})))
        )
        sizes[length] = [len(batch) for batch in batches_of(stored)]
    assert (sum(sizes[10]), max(sizes[10]), sum(sizes[300_000]), max(sizes[300_000])) == (
        2000,
        256,
        40,
        2,
    )


def test_an_answer_is_found_however_often_its_letters_occur():
    context = "US first. " + "bus " * 1000 + "in the US today"
    assert locate_answer(context, "US", context.rindex("US") + 1).start == context.rindex("US")


@pytest.mark.parametrize(
    "counted",
    [
        lambda text: len(text.encode()),
        lambda text: len(text.encode("utf-16-le")) // 2,
        lambda text: len(text.replace("\r\n", "\n")),
        lambda text: len(unicodedata.normalize("NFD", text)),
    ],
)
def test_an_offset_that_a_tool_counted_in_its_own_way_is_repaired(counted):
    before = "Rome " + "é😀\r\n" * 9
    assert locate_answer(f"{before}Rome fell", "Rome", counted(before)).start == len(before)


def test_mrqa_gives_the_answer_that_it_detected(ask):
    context = "Leeds grew. The mill is in Leeds."
    question = {"qid": "q", "question": "Where?", "answers": ["Leeds"]}
    question["detected_answers"] = [{"text": "Leeds", "char_spans": [[27, 31]]}]
    folder = ask([{"header": {"split": "train"}}, {"context": context, "qas": [question]}])
    flat = {"id": "q", "question": "Where?", "context": context}
    expected = ask([flat | {"answers": {"text": ["Leeds"], "answer_start": [27]}}])
    np.testing.assert_equal(records_of(folder), records_of(expected))
    assert manifest_of(folder)["splits"]["train"]["inputs_read"] == 1


ARTICLE = (
    " = Mill = \n \n It stands by a river . \n \n = = History = = \n \n It opened in 1820 . \n"
)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_article_of_wikitext_is_one_document(clean, monkeypatch, end):
    monkeypatch.setattr("shardmill.readers.corpora.corpus_files.WINDOW_BYTES", 256)
    folder = clean((f" \n{ARTICLE}" * 20).replace("\n", end).encode(), output_format="jsonl")
    rows = lines_of(next(folder.glob("train-*")))
    assert [row["text"].split() for row in rows] == [ARTICLE.split()] * 20


def test_many_tiny_documents_get_a_warning(pretrain):
    folder = pretrain("Mill\n\nIt stands by a river.\n\n" * 9, objective="mlm")
    assert "50% of the documents have at most 8 tokens" in warnings_of(folder)


def test_a_json_array_inside_a_fence_is_a_corpus(clean):
    folder = clean(
        f"```json\n{json.dumps([{'text': 'a'}, {'text': 'b'}])}\n```\n".encode(),
        output_format="jsonl",
    )
    assert [row["text"] for row in lines_of(next(folder.glob("train-*")))] == ["a", "b"]


@pytest.mark.parametrize("length", [8, 32])
def test_pairs_that_are_not_truncated_lose_no_token(pretrain, corpus, length):
    flags = {"tokenizer": corpus.vocab, "max_seq_length": length}
    cut = manifest_of(pretrain(corpus.path, masking="dynamic", **flags))["splits"]["train"]["stats"]
    assert cut["truncated_token_rate"] > 0.02
    for objective in ("sop", "nsp"):
        folder = pretrain(corpus.path, truncate_pairs=False, objective=objective, **flags)
        seen = {token for pair in segments_of(records_of(folder)) for own in pair for token in own}
        assert seen == {token for own in corpus.documents for token in own}
        assert manifest_of(folder)["splits"]["train"]["stats"]["truncated_tokens"] == 0


@pytest.mark.parametrize(
    "values",
    [
        {"1.200,5": 1200.5, "1.300": 1300, "7,5": 7.5},
        {"1 200": 1200, "1.2E+03": 1200, "(40)": -40, "-$40": -40, "2 million": 2e6, "1.300": 1.3},
        {"1'200.50": 1200.5, "\u22123": -3, "1,300": 1300, "12 %": 12},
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


def test_only_a_last_comma_outside_the_strings_is_left_out():
    assert parse_object(rb'{"a": ["\",]", 1 , ], "b": {"c": ",}",},}') == {
        "a": ['",]', 1],
        "b": {"c": ",}"},
    }
    with pytest.raises(UnreadableInput):
        parse_object('{"a": [1,,]}')


def test_a_table_may_be_inside_a_fence(tmp_path):
    (path := tmp_path / "t.csv").write_text("```csv\na,b\n1,2\n```\n")
    assert read_table(str(path), "", "").rows == [["1", "2"]]
