"""Builds of tables: trimming, faults, users' files, Interactions and pretraining."""

import collections
import gzip
import json
import shutil
from unittest import mock

import numpy as np
import pytest

import shardmill
from shardmill import ShardmillError
from shardmill.tasks.tables.features import converting
from shardmill.tasks.tables.readers import grouping
from tests.recordings import recorded_oracle
from tests.support import (
    CLS,
    SEP,
    contents_of,
    dropped_in,
    manifest_of,
    records_of,
    sidecar_of,
    slow,
    unmasked,
)
from tests.tables import CITIES, asked, delimited, write_task

TALL = [["n"], *([number] for number in range(300, 0, -1))]


def by_cell(records, name, example=0):
    """A feature's value on the first token of each cell of the rows, as a list for each column."""
    rows, columns = records["row_ids"][example], records["column_ids"][example]
    found = collections.defaultdict(dict)
    for row, column, value in zip(rows, columns, records[name][example].tolist(), strict=True):
        if row:
            found[column].setdefault(row, value)
    return [list(column.values()) for column in found.values()]


def drops_of(folder):
    return [(drop["split"], drop["id"], drop["reason"]) for drop in dropped_in(folder)]


def shards_of(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.tfrecord")}


def test_many_lost_questions_and_a_dev_split_without_answers_are_warned_of(tabulate, tmp_path):
    (tmp_path / "t.csv").write_text("city\nRome\n")
    (tmp_path / "train.tsv").write_text(
        "question,table_file,answer_text\na,t.csv,Rome\nb,t.csv,Oslo"
    )
    (tmp_path / "dev.tsv").write_text("question,table_file,answer\na,t.csv,Rome")
    (tmp_path / "test.tsv").write_text("question,table_file,answer_text\na,t.csv,Oslo")
    manifest = manifest_of(tabulate(tmp_path))
    warnings = " ".join(manifest["warnings"])
    assert "1 of the 2 train inputs has no example" in warnings and "No dev question" in warnings
    assert manifest["splits"]["test"]["repaired"] == {"answer_not_placed": 1}


def test_types_ranks_relations_and_the_answer_before(tabulate, tmp_path):
    rows = [asked("over 7?", (0, 0), id="a"), asked("in 1848", (2, 1), id="a", position=1)]
    folder = tabulate(write_task(tmp_path / "in", {"t.csv": CITIES}, train=rows[::-1]))
    records = records_of(folder)
    assert records["question_id"].tolist() == [[b"a-0_0"], [b"a-0_1"]]
    ids, length = records["input_ids"][0], records["input_mask"][0].sum()
    assert (ids[0], np.flatnonzero(ids == SEP).tolist()) == (CLS, [7])
    assert records["segment_ids"][0, :length].tolist() == [0] * 8 + [1] * (length - 8)
    assert by_cell(records, "column_ranks") == [[0, 0, 0], [3, 2, 1], [3, 1, 2]]
    assert by_cell(records, "inv_column_ranks")[1] == [1, 2, 3]
    assert by_cell(records, "numeric_relations") == [[0, 0, 0], [2, 1, 4], [0, 0, 0]]
    assert by_cell(records, "numeric_relations", 1)[2] == [2, 4, 1]
    assert by_cell(records, "numeric_values")[1] == [28, 7, 1]
    assert by_cell(records, "numeric_values_scale")[1] == [2, 1, 1]
    assert np.array_equal(records["prev_label_ids"][1], records["label_ids"][0])
    assert manifest_of(folder)["added_tokens"] == ["[EMPTY]"]


def test_a_date_in_2024_is_a_date(tabulate, tmp_path):
    table = [["day"], ["May 3, 2024"], ["June 1, 2023"], ["2024-01-09"]]
    task = write_task(tmp_path / "in", {"t.csv": table}, train=[asked("after March 2024", (0, 0))])
    records = records_of(tabulate(task))
    assert (by_cell(records, "column_ranks"), by_cell(records, "numeric_relations")) == (
        [[3, 1, 2]],
        [[2, 4, 4]],
    )


def test_large_tables_are_trimmed_or_named_and_every_question_is_counted(tabulate, tmp_path):
    wordy = [["a", "b"], *[["x y z " * 9, "w"]] * 8]
    tables = {
        "t.csv": TALL,
        "wordy.csv": wordy,
        "wide.csv": [["a"] * 200] * 2,
        "wider.csv": [["a"] * 300] * 2,
    }
    rows = [asked(name[:-4], (0, 0), table=name) for name in tables]
    folder = tabulate(task := write_task(tmp_path / "in", tables, train=rows))
    train, records = manifest_of(folder)["splits"]["train"], records_of(folder)
    assert (train["inputs_read"], train["inputs_used"], train["dropped"]) == (4, 2, {"too_long": 2})
    assert records["row_ids"].max(axis=1).tolist() == [30, 8]
    assert by_cell(records, "numeric_values_scale", 1) == [[9] * 8, [1] * 8]
    wide, wider = dropped_in(folder)
    assert wide["id"] == "wide-0_0" and "at least 200, and the limit is 96" in wide["detail"]
    assert "wider.csv has 300 columns, and the limit is 255" in wider["detail"]
    whole = dropped_in(tabulate(task, drop_rows_to_fit=False))[0]
    assert whole["detail"] == "t.csv has 300 rows, and only 30 fit in 96 tokens"


def test_rows_and_ranks_fit_their_embeddings(tabulate, tmp_path):
    tables = {"t.csv": TALL, "255.csv": TALL[:256]}
    task = write_task(tmp_path / "in", tables, train=[asked(n, (0, 0), table=n) for n in tables])
    short, long = (records_of(tabulate(task, max_seq_length=length)) for length in (32, 1024))
    assert (
        long["row_ids"].max() == long["column_ranks"].max() == long["inv_column_ranks"].max() == 255
    )
    # Too many values are ranked among the rows shown. 255 keep their ranks in the whole column.
    assert by_cell(short, "column_ranks") == [[8, 7, 6, 5, 4, 3, 2, 1]]
    assert by_cell(short, "inv_column_ranks") == [[1, 2, 3, 4, 5, 6, 7, 8]]
    assert by_cell(short, "column_ranks", 1)[0][:2] == [255, 254]


def test_an_answer_that_was_trimmed_away_is_dropped_in_training_and_kept_in_dev(tabulate, tmp_path):
    rows = [
        asked("a", (0, 0)),
        asked("b", (0, 0), (200, 0)),
        asked("c", (1, 0), id="b", position=1),
    ]
    folder = tabulate(write_task(tmp_path / "in", {"t.csv": TALL}, train=rows, dev=rows))
    assert drops_of(folder) == [
        ("train", "b-0_0", "answer_trimmed"),
        ("train", "b-0_1", "previous_answer_trimmed"),
    ]
    assert records_of(folder, "dev")["follows"].tolist() == [0, 0, 1]
    assert sidecar_of(folder)[1]["answer"]["cells"] == [[0, 0], [200, 0]]


def test_a_table_that_is_missing_ragged_or_outside_is_named_with_its_question(tabulate, tmp_path):
    (tmp_path / "secret.csv").write_text("a\nb\n")
    names = [
        "t.csv",
        "none.csv",
        "ragged.csv",
        "../secret.csv",
        str(tmp_path / "secret.csv"),
        "link.csv",
        "up/secret.csv",
        "x" * 300,
    ]
    rows = [asked(f"q{number}", (0, 0), table=name) for number, name in enumerate(names)]
    task = write_task(tmp_path / "in", {"t.csv": CITIES, "ragged.csv": "a,b\n1,2\n3\n"}, dev=rows)
    (task / "link.csv").symlink_to(tmp_path / "secret.csv")
    (task / "up").symlink_to(tmp_path)
    folder = tabulate(task)
    reasons = ["missing_table", "ragged_table", *["table_outside_folder"] * 4, "missing_table"]
    assert drops_of(folder) == [("dev", f"q{n}-0_0", reason) for n, reason in enumerate(reasons, 1)]
    warnings = " ".join(manifest_of(folder)["warnings"])
    assert "line 4, id 'q2-0_0': ragged.csv, line 3, is 1 wide, and its header 2" in warnings
    assert [entry["has_record"] for entry in sidecar_of(folder)] == [True] + [False] * 7
    write_task(task, {}, dev=[*rows, *(asked(f"r{n}", (0, 0), table="none.csv") for n in range(5))])
    with pytest.raises(
        ShardmillError, match=r"12 of the 13 .*'none\.csv' is not in the data folder"
    ):
        tabulate(task)


def test_malformed_rows_are_counted_and_the_others_stay(tabulate, tmp_path):
    rows = [
        asked("good", (0, 0)),
        asked("good", (1, 0)),
        asked("far", (3, 0)),
        asked("none"),
        asked("late", (0, 0), position="x"),
        [*asked("cells")[:5], "row 1", ""],
        [*asked("deep")[:5], "", "[" * 500 + "]" * 500],
        asked("short")[:4],
    ]
    folder = tabulate(write_task(tmp_path / "in", {"t.csv": CITIES}, train=rows))
    assert [(drop["line"], drop["reason"]) for drop in dropped_in(folder)] == [
        (3, "repeated_id"),
        (4, "invalid_answer"),
        (5, "unlabelled"),
        (6, "invalid_position"),
        (7, "invalid_answer"),
        (8, "invalid_answer"),
        (9, "wrong_field_count"),
    ]


@pytest.mark.parametrize("broken", range(3))
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda row: [*row[:4], "a stray tab", *row[4:]], "wrong_field_count"),
        (lambda row: [*row[:2], "x", *row[3:]], "invalid_position"),
        (lambda row: [*row[:4], "", *row[5:]], "missing_field"),
        (lambda row: [*row[:3], " ", *row[4:]], "missing_field"),
    ],
)
def test_a_faulty_row_keeps_its_place_in_its_conversation(
    tabulate, tmp_path, damage, reason, broken
):
    rows = [asked("a", (number, 0), position=number) for number in range(3)]
    rows[broken] = damage(rows[broken])
    folder = tabulate(write_task(tmp_path / "in", {"t.csv": CITIES}, dev=rows))
    assert drops_of(folder) == [("dev", f"a-0_{broken}", reason)]
    assert [entry["opens"] for entry in sidecar_of(folder)] == [True, False, False]
    assert records_of(folder, "dev")["prev_label_ids"].any(1).tolist() == [False, broken != 1]


def test_a_statements_cells_are_ignored(tabulate, tmp_path):
    rows = [asked("a", (0, 900_000_000), more=[1])]
    task = write_task(tmp_path / "in", {"t.csv": CITIES}, ["class_index"], train=rows, dev=rows)
    records = records_of(tabulate(task, "tabfact"))
    assert records["classification_class_index"] == 1 and not records["label_ids"].any()


@pytest.mark.parametrize("first", ['id: "no table"', "{} # A note", "{}"])
def test_interactions_are_read_by_line_whatever_the_first_holds(tabulate, tmp_path, first):
    whole = (
        'table { columns { text: "a" } rows { cells { text: "x" } } } questions { text: "q" answer '
        '{ answer_coordinates { row_index: -1 column_index: -1 } answer_texts: "x" } }'
    )
    (tmp_path / "a").write_text("\n".join([first.format(whole), *[whole] * 5]))
    records = records_of(tabulate(None, train_file=tmp_path / "a"))
    assert records["label_ids"].any(1).tolist() == [True] * (5 + ("{}" in first))


def test_large_tables_get_chunks_of_their_own(tabulate, tmp_path, monkeypatch):
    monkeypatch.setattr(grouping, "_CHUNK_BYTES", 1000)
    tables = {f"{number}.csv": TALL for number in range(3)}
    task = write_task(tmp_path / "in", tables, train=[asked(n, (0, 0), table=n) for n in tables])
    with mock.patch.object(converting, "encode_tables", wraps=converting.encode_tables) as encode:
        tabulate(task)
    assert encode.call_count == 3


def test_answers_are_found_from_their_text(tabulate, tmp_path):
    table = [*CITIES, ["Malmö (SE)", "7", ""]]
    texts = [["ROME", "Bern"], ["malmo"], ["28"], ["35"], ["7"], ["Nan"]]
    rows = [asked(f"q{number}", texts=own) for number, own in enumerate(texts)]
    folder = tabulate(write_task(tmp_path / "in", {"t.csv": table}, train=rows, dev=rows), "wtq")
    assert drops_of(folder) == [
        ("train", "q4-0_0", "ambiguous_answer"),
        ("train", "q5-0_0", "answer_not_found"),
    ]
    cells = [entry["answer"] and entry["answer"]["cells"] for entry in sidecar_of(folder)]
    assert cells == [[[0, 0], [2, 0]], [[3, 0]], [[0, 1]], [], [[1, 1]], None]
    np.testing.assert_equal(records_of(folder)["answer"][:, 0], [np.nan, np.nan, 28, 35])


def test_an_empty_wtq_cell_is_empty_and_a_long_id_keeps_its_question(tabulate, tmp_path):
    (tmp_path / "t.csv").write_text('"a","a"\n"","5\\""\n')
    (tmp_path / "q.tsv").write_text(
        f'id\tutterance\tcontext\ttargetValue\n{"i" * 70}\t"a\tt.csv\t5"\n'
    )
    folder = tabulate(None, "wtq", train_file=tmp_path / "q.tsv")
    records, pieces = records_of(folder), shardmill.load_tokenizer(folder).pieces
    spelled = [pieces[token] for token in records["input_ids"][0, :9]]
    assert spelled == ["[CLS]", '"', "a", "[SEP]", "a", "a", "[EMPTY]", "5", '"']
    assert (
        records["question_id"][0, 0] == b"i" * 70 + b"-0_0"
        and not records["question_id_ints"].any()
    )


@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16", ";", "\t", "sep"])
def test_files_as_people_save_them_give_the_clean_files_records(tabulate, tmp_path, saved):
    table, rows = [*CITIES, ["Né, x", "1,5", ""]], [asked("a", (3, 0))]
    clean = tabulate(task := write_task(tmp_path / "in", {"t.csv": table}, train=rows))
    text = delimited(table, {"sep": "|"}.get(saved, saved) if "utf" not in saved else ",")
    codec = saved if "utf" in saved else "utf-8"
    (task / "t.csv").write_text("sep=|\n" * (saved == "sep") + text + "\n", codec, newline="\r\n")
    questions = "My questions\n" + (task / "train.tsv").read_text().replace("question", "Question")
    (task / "train.tsv").write_text(questions + "\n", codec, newline="\r\n")
    assert shards_of(tabulate(task)) == shards_of(clean)


@pytest.mark.parametrize("title", ["Cities\n\n", "Cities;;\r\n;;\r\n", '"Cities; 2024"\n\n\n'])
def test_a_title_and_empty_rows_at_the_end_are_no_part_of_a_table(tabulate, tmp_path, title):
    clean = tabulate(
        task := write_task(tmp_path / "in", {"t.csv": CITIES}, train=[asked("a", (0, 0))])
    )
    write_task(task, {"t.csv": title + delimited(CITIES, ";") + ";;\n;;\n"})
    assert shards_of(tabulate(task)) == shards_of(clean)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"City;Area, km2\nRome;1285,3\n", "',' and ';' each part it evenly.*sep=;"),
        (b"a,b\nRome\x81,1\n", "line 2 is in an unknown encoding; name it as --encoding"),
        (b'a,b\n1,2\n3,"4\n5,6\n', "line 3 is never closed"),
    ],
)
def test_a_table_in_doubt_is_refused_with_the_cause(tabulate, tmp_path, saved, cause):
    task = write_task(tmp_path / "in", {}, train=[asked("a", (0, 0))])
    (task / "t.csv").write_bytes(saved)
    with pytest.raises(ShardmillError, match=cause):
        tabulate(task)


def test_the_named_encoding_is_also_that_of_the_tables(tabulate, tmp_path):
    task = write_task(tmp_path / "in", {}, train=[asked("a", (0, 0))])
    (task / "t.csv").write_bytes("a,b\nfür,1\n".encode())
    clean = shards_of(tabulate(task))
    (task / "t.csv").write_bytes("a,b\nfür,1\n".encode("cp850"))
    assert shards_of(tabulate(task, encoding="cp850")) == clean


def test_each_table_is_read_once_and_a_changed_one_makes_another_build(
    tabulate, tmp_path, monkeypatch
):
    monkeypatch.setattr(grouping, "_CHUNK_QUESTIONS", 5)
    tables = {f"{number}.csv": CITIES for number in range(4)}
    rows = [asked(f"q{number}", (0, 0), table=f"{number % 4}.csv") for number in range(40)]
    task, out = write_task(tmp_path / "in", tables, train=rows), tmp_path / "out"
    with mock.patch.object(converting, "encode_tables", wraps=converting.encode_tables) as encode:
        tabulate(task, output_dir=out)
    assert [table.id for call in encode.call_args_list for table in call.args[0]] == list(tables)
    write_task(task, {"2.csv": CITIES[:2]})
    with pytest.raises(ShardmillError, match=r"the input 2\.csv differs"):
        tabulate(task, output_dir=out)


@pytest.mark.parametrize(
    ("task", "name"), [("wtq", "wtq"), ("wikisql_supervised", "wikisql"), ("tabfact", "tabfact")]
)
def test_interactions_come_back_as_the_same_records(tabulate, data, bert, task, name):
    settings = {"tokenizer": bert, "max_seq_length": 128}
    for kind in ("binary", "text")[: 1 + (name == "wikisql")]:
        first = tabulate(data / "tables" / name, task, write_interactions=kind, **settings)
        assert shards_of(tabulate(first / "interactions", task, **settings)) == shards_of(first)
    whole = contents_of(first)
    shutil.rmtree(first / "interactions")
    tabulate(data / "tables" / name, task, write_interactions=kind, output_dir=first, **settings)
    assert contents_of(first) == whole


def test_tapass_own_text_files_and_damaged_records(tabulate, data, tmp_path):
    own = data / "tables" / "tapas_testdata"
    folder = tabulate(
        None, "wtq", test_file=own / "interaction_0[23].pbtxt", write_interactions="binary"
    )
    assert records_of(folder, "test")["answer"][-1] == 2
    annotated = tabulate(None, "wtq", test_file=own / "interaction_04.pbtxt", max_seq_length=512)
    assert not dropped_in(annotated)
    (records,) = (path.read_bytes() for path in folder.glob("interactions/*"))
    (tmp_path / "a").write_bytes(gzip.compress(records))
    assert shards_of(tabulate(None, "wtq", test_file=tmp_path / "a")) == shards_of(folder)
    (tmp_path / "a").write_bytes(records[:-1])
    with pytest.raises(ShardmillError, match="a, record 2: it is damaged or cut short"):
        tabulate(None, "wtq", test_file=tmp_path / "a")


def test_tabfacts_raw_layout_and_wikisqls_bad_queries(tabulate, tmp_path):
    for name, content in {
        "data/all_csv/t.csv": "a#b\r\n1#x, y\r\n",
        "data/val_id.json": '["t.csv", "u.csv"]',
        "collected_data/r1_training_all.json": '{"t.csv": [["a is 1", "a is 2"], [1, 0], "c"]}',
        "dev.tables.jsonl": json.dumps(
            {"id": "t", "header": ["a"], "types": ["real"], "rows": [[1], [2]]}
        ),
        "dev.jsonl": "".join(
            json.dumps(
                {"table_id": table, "question": "q", "sql": {"sel": column, "agg": 4, "conds": []}}
            )
            + "\n"
            for table, column in (("t", 0), ("t", 1), ("u", 0))
        ),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    facts, queries = tabulate(tmp_path, "tabfact"), tabulate(tmp_path, "wikisql")
    assert records_of(facts, "dev")["classification_class_index"].tolist() == [[1], [0]]
    assert [drop["detail"] for drop in dropped_in(facts)] == ["u.csv lacks statements with labels"]
    assert [entry["answer"] and entry["answer"]["denotation"] for entry in sidecar_of(queries)] == [
        ["3.0"],
        None,
        None,
    ]
    assert drops_of(queries) == [("dev", "dev-2-0_0", "missing_table")]


@pytest.mark.parametrize("whole_cells", [True, False])
def test_pretraining_masks_words_or_cells_even_in_one_column(tabulate, tmp_path, whole_cells):
    text = "one two three four five six seven eight nine ten"
    rows = [asked(text), asked("a", table="t.csv"), asked(text, table="none.csv", id="b")]
    task = write_task(tmp_path / "in", {"t.csv": [["h"], *[["ab cd"]] * 40]}, train=rows)
    folder = tabulate(task, "pretraining", dupe_factor=300, always_continue_cells=whole_cells)
    records, train = records_of(folder), manifest_of(folder)["splits"]["train"]
    assert (train["examples"], train["dropped"]) == (300, {"missing_table": 1, "text_too_short": 1})
    ids, chosen = unmasked(records), np.zeros(records["input_ids"].shape, bool)
    np.put_along_axis(chosen, records["masked_lm_positions"], True, 1)
    chosen[:, 0] = False
    assert (
        train["stats"]["mask_rate"] == pytest.approx(0.145, abs=0.01)
        and not chosen[ids == SEP].any()
    )
    pieces = shardmill.load_tokenizer(folder).pieces
    in_word = np.array([piece.startswith("##") for piece in pieces])[ids][:, 1:]
    in_cell = (records["row_ids"][:, 1:] == records["row_ids"][:, :-1]) & (
        records["row_ids"][:, 1:] > 0
    )
    alike = chosen[:, 1:] == chosen[:, :-1]
    assert alike[in_word].all() and alike[in_cell].all() == whole_cells
    assert chosen[records["row_ids"] > 0].mean() > 0.1
    assert chosen[np.arange(300), records["input_mask"].sum(axis=1) - 1].any()
    snippets = [
        "".join(
            pieces[t].replace("##", "") if pieces[t][0] == "#" else f" {pieces[t]}"
            for t in row[1 : row.tolist().index(SEP)]
        )
        for row in ids
    ]
    assert all(f"{snippet} " in f" {text} " for snippet in snippets) and len(set(snippets)) > 15
    assert len(set(records["row_ids"].max(axis=1))) > 3


@pytest.mark.parametrize(
    ("share", "said"), [(1e-6, "dev split. Raise"), (0.99, "train split. Lower")]
)
def test_a_share_that_leaves_a_split_no_table_is_named(tabulate, data, share, said):
    snippets = data / "tables" / "tapas_testdata" / "pretrain_interactions.txtpb"
    with pytest.raises(shardmill.ShardmillError, match=f"No table fell to the {said}"):
        tabulate(None, "pretraining", train_file=snippets, dev_fraction=share)


def test_the_references_reader_reads_our_records(tabulate, data, bert):
    source, settings = data / "tables", {"tokenizer": bert, "max_seq_length": 128}
    snippets = source / "tapas_testdata" / "pretrain_interactions.txtpb"
    folders = [
        tabulate(source / "wtq", "wtq", **settings),
        tabulate(None, "pretraining", train_file=snippets, dev_fraction=0.3, **settings),
    ]
    calls = [
        ("read", {"paths": list(folder.glob("*.tfrecord")), "length": 128, "predictions": slots})
        for folder, slots in zip(folders, (0, 20), strict=True)
    ]
    counts = [sum(one["examples"] for one in manifest_of(f)["splits"].values()) for f in folders]
    assert recorded_oracle("tapas_parts", {"calls": calls}) == counts
    assert shardmill.load_tokenizer(folders[0]).pieces[1] == "[EMPTY]"


@slow
def test_two_workers_and_a_dry_run_agree_with_one(tabulate, data, bert, tmp_path):
    settings = {"tokenizer": bert, "max_seq_length": 256}
    one, two = (tabulate(data / "tables" / "sqa", workers=n, **settings) for n in (1, 2))
    assert contents_of(one) == contents_of(two)
    paths = {"data_dir": data / "tables" / "sqa", "output_dir": tmp_path / "dry"}
    config = shardmill.TablesConfig(task_name="sqa", **paths, **settings)
    estimate = shardmill.prepare_tables(config, shardmill.RunOptions(dry_run=True))
    assert estimate["splits"]["dev"]["examples"] == 2265


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "There is no input"),
        ({"data_dir": "."}, "has no file of sqa, such as random-split-1-train.tsv"),
        ({"data_dir": "none"}, "which is not a folder"),
        ({"data_dir": ".", "dupe_factor": 2}, "only for --task_name=pretraining"),
        ({"train_file": "t.csv"}, "has no column 'question'"),
    ],
)
def test_mistakes_get_one_message(run, letters, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(write_task(tmp_path, {"t.csv": CITIES}))
    given = {"task_name": "SQA", "tokenizer": letters, "output_dir": "out", **flags}
    assert message in run("prepare_tables", **given).error
