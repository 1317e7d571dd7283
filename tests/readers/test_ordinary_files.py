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

from shardmill.errors import ShardmillError
from shardmill.readers.json_objects import UnreadableInput, parse_object
from shardmill.readers.tabular.cells import list_in
from shardmill.readers.tabular.fields import split_fields
from shardmill.readers.tabular.parquet_rows import batches_of
from shardmill.tasks.squad.answer_offsets import locate_answer
from tests.support import lines_of, manifest_of, records_of, rows_of, segments_of, write_vocab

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
        f"Reviews, March\ntext,label\n{ROWS}",
        f"# exported,today\ntext,label\n{ROWS}",
        "| text | label |\n|---|:---:|\n|slow, but fine|good|\n|dull|bad|\n",
        f"text,label\n----,-----\n{ROWS}",
        f"~~~json\n[{','.join(OBJECTS)}]\n~~~\n",
        "# exported\n__label__good slow, but fine\n__label__bad dull\n",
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


def test_long_rows_after_short_ones_come_in_small_batches():
    texts = ["a"] * 512 + [f"{n}" * 100_000 for n in range(100, 228)]
    stored = parquet.ParquetFile(io.BytesIO(as_parquet(pa.table({"text": texts}))))
    assert max(batch.nbytes for batch in batches_of(stored)) < 20e6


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


@pytest.mark.parametrize(
    "around", ["```json\n{}\n```\n", "# a\n// b\n~~~\n{}\n~~~", "# a\n# b\n{}"]
)
@pytest.mark.parametrize("rows", ['[{"text": "a"}, {"text": "b"}]', '{"text": "a"}\n{"text": "b"}'])
def test_json_below_comments_or_inside_a_fence_is_a_corpus(clean, around, rows):
    folder = clean(around.format(rows).encode(), output_format="jsonl")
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


def test_only_a_last_comma_outside_the_strings_is_left_out():
    assert parse_object(rb'{"a": ["\",]", 1 , ], "b": {"c": ",}",},}') == {
        "a": ['",]', 1],
        "b": {"c": ",}"},
    }
    with pytest.raises(UnreadableInput):
        parse_object('{"a": [1,,]}')


@pytest.mark.parametrize(
    ("context", "answer", "start", "span"),
    [
        ("Là, où Zoé a été né: 5 or 15 euros", "5", 27, (21, 22)),
        ("or 15 euros", "5", 4, (4, 5)),
        ("éééé ab ab cd ab", "ab", 12, (8, 10)),
        ("Au cafe\u0301 ici", "café", 3, (3, 8)),
        ("Le café, le cafe", "CAFE", 3, (12, 16)),
        ("in  the\n İzmir Straße", "the izmir STRASSE", None, (4, 21)),
    ],
)
def test_an_answer_is_placed_on_the_words_that_it_means(context, answer, start, span):
    assert locate_answer(context, answer, start)[:2] == span


def test_comments_above_nested_json_are_skipped(ask):
    asked = {"id": "q", "question": "where", "answers": [{"text": "b", "answer_start": 2}]}
    nested = json.dumps({"data": [{"paragraphs": [{"context": "a b", "qas": [asked]}]}]})
    plain, noted = ask(nested), ask(f'# from "x" today\n```json\n{nested}\n```\n')
    assert manifest_of(noted)["splits"] == manifest_of(plain)["splits"]


def test_what_tools_write_for_an_empty_cell_is_no_text(classify):
    empty = records_of(classify("sentence1,sentence2,label\na,,x\nb,,y\n"))["input_ids"]
    rows = [{"sentence1": t, "sentence2": np.nan, "label": n} for t, n in ("ax", "by")]
    for text in (
        "sentence1,sentence2,label\na,NULL,x\nb,\\N,y\n",
        "\n".join(map(json.dumps, rows)),
    ):
        np.testing.assert_array_equal(records_of(classify(text))["input_ids"], empty)


def test_a_superscript_makes_another_label_and_a_curly_apostrophe_a_warning(classify):
    folder = classify("text,label\na,x²\nb,x2\nc,don't\nd,don’t\n")
    assert manifest_of(folder)["num_labels"] == 4 and "--merge_labels" in warnings_of(folder)


@pytest.mark.parametrize("both", ["{'x', 'y'}", "{x,y}", "[x, y]"])
def test_several_labels_may_be_a_set_or_a_list_without_quotes(classify, both):
    folder = classify(f'text,labels\na,"{both}"\nb,set()\nc,{{}}\nd,{{y}}\n', multi_label=True)
    assert records_of(folder)["has_label"].tolist() == [[1, 1], [0, 0], [0, 0], [0, 1]]


def test_a_class_is_the_outermost_folder_and_stray_files_are_named(classify, tmp_path):
    for name in ("pos/2020/0.txt", "neg/2021/0.txt", "pos/desktop.ini", "urls.txt", "README.md"):
        (path := tmp_path / "reviews" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a")
    folder = classify(tmp_path / "reviews")
    assert sorted(rows_of(folder)) == [("a", "neg"), ("a", "pos")]
    assert all(one in warnings_of(folder) for one in ("desktop.ini", "urls.txt", "outermost"))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("title\n" * 20 + f"text,label\n{ROWS}", "over 19 rows above its header"),
        (f'{{"data": [{OBJECTS[0]}]}}', "rows are inside 'data'"),
    ],
)
def test_a_refusal_names_its_real_cause(classify, text, advice):
    with pytest.raises(ShardmillError, match=advice):
        classify(text)


def test_a_long_python_list_is_still_a_list():
    assert list_in(str(words := ["word"] * 13_000)) == words
