"""GLUE and XNLI: the real files against the references, and small ones that break converters."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shardmill
from tests.recordings import checksums, recorded
from tests.support import (
    contents_of,
    dropped_in,
    manifest_of,
    oracle,
    parse_records,
    records_of,
    rows_of,
    slow,
)

ROWS = {
    "CoLA": [8551, 1043, 1063],
    "SST-2": [67349, 872, 1821],
    "MRPC": [3668, 408, 1725],
    "STS-B": [5749, 1500, 1379],
    "QQP": [15000, 2000, 1],
    "MNLI": [384, 11, 5, 5, 5],
    "QNLI": [8999, 5463, 5463],
    "RTE": [2490, 277, 3000],
    "WNLI": [635, 71, 146],
    "diagnostic": [1104],
}
COMPARED = ["input_ids", "input_mask", "segment_ids", "label_ids"]
MRPC_HEADER = "Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\n"
QQP_HEADER = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"
STS_HEADER = (
    "index\tgenre\tfilename\tyear\told_index\tsource1\tsource2\tsentence1\tsentence2\tscore\n"
)


def build(task, data_dir, tokenizer, output_dir, **settings):
    config = shardmill.GlueConfig(
        task_name=task, data_dir=data_dir, tokenizer=tokenizer, output_dir=output_dir, **settings
    )
    return shardmill.prepare_glue(config, shardmill.RunOptions(progress=False))


@pytest.fixture
def glue(tmp_path, letters):
    """Writes a task's files, builds it, and returns the dataset's folder."""
    counter = iter(range(100))

    def glue(task, **texts):
        home = tmp_path / f"task{next(counter)}"
        home.mkdir()
        for split, text in texts.items():
            (home / f"{split}.tsv").write_bytes(text.encode())
        build(task, home, letters, home / "out")
        return home / "out"

    return glue


@pytest.fixture(scope="module", params=["bert", "albert"])
def every_task(request, data, tmp_path_factory):
    vocab, folder = request.getfixturevalue(request.param), tmp_path_factory.mktemp("glue")
    build("all", data / "glue", vocab, folder)
    build("XNLI", data / "xnli", vocab, folder / "XNLI", xnli_languages="zh")
    return vocab, folder


def test_mrpc_dev_equals_the_records_that_bert_wrote(data, tmp_path):
    build("MRPC", data / "glue" / "MRPC", data / "tfrecord" / "bert" / "vocab.txt", tmp_path)
    features = manifest_of(tmp_path)["splits"]["dev"]["features"]
    del features["example_id"]
    theirs = parse_records([data / "tfrecord" / "bert" / "mrpc_dev.tf_record"], features)
    ours = records_of(tmp_path, "dev")
    assert len(theirs["input_ids"]) == 408
    for name in features:
        np.testing.assert_array_equal(ours[name], theirs[name])


@slow
def test_every_task_equals_the_reference(every_task, data):
    vocab, folder = every_task
    splits = [(task, split) for task in ROWS for split in manifest_of(folder / task)["splits"]]
    splits += [("XNLI", "train"), ("XNLI", "dev")]
    request = {"vocab": vocab, "data": data, "splits": splits, "length": 128}
    ours = [records_of(folder / task, split) for task, split in splits]

    def ask():
        return [
            {
                n: checksums(np.array(rows, own[n].dtype))
                for n, rows in zip(COMPARED, columns, strict=True)
            }
            for own, columns in zip(ours, oracle("glue_features", request), strict=True)
        ]

    references = recorded("glue_features", request | {"data": [data / "glue", data / "xnli"]}, ask)
    for split, own, theirs in zip(splits, ours, references, strict=True):
        assert {name: checksums(own[name]) for name in COMPARED} == theirs, split


def test_every_row_is_accounted_for(every_task):
    _, folder = every_task
    for task, counts in ROWS.items():
        splits = manifest_of(folder / task)["splits"]
        assert [split["inputs_read"] for split in splits.values()] == counts
        lost = [(drop["file"], drop["line"], drop["reason"]) for drop in dropped_in(folder / task)]
        assert lost == ([("train.tsv", 2, "wrong_field_count")] if task == "QQP" else [])
        assert sum(split["examples"] for split in splits.values()) == sum(counts) - len(lost)


def test_xnli_has_a_dev_and_a_test_split_for_each_language(data, bert, tmp_path):
    (manifest,) = build("xnli", data / "xnli", bert, tmp_path, xnli_languages="sw,DE").values()
    sizes = {name: split["examples"] for name, split in manifest["splits"].items()}
    assert sizes == {"train": 8, "dev_de": 1, "dev_sw": 1, "test_de": 1, "test_sw": 1}
    assert manifest["splits"]["dev_de"]["dropped"] == {"other_language": 14}


def test_xnli_reads_contradictory_as_contradiction(letters, tmp_path):
    (tmp_path / "multinli").mkdir()
    text = "premise\thypo\tlabel\na\tb\tcontradictory\n"
    (tmp_path / "multinli" / "multinli.train.en.tsv").write_text(text)
    build("XNLI", tmp_path, letters, tmp_path / "out")
    assert rows_of(tmp_path / "out") == [("a|b", "contradiction")]


def test_an_empty_last_line_is_no_row(glue):
    folder = glue("SST-2", train="sentence\tlabel\ngood\t1\n\n")
    assert rows_of(folder) == [("good", "1")]
    assert manifest_of(folder)["splits"]["train"]["inputs_read"] == 1


@pytest.mark.parametrize("last", ["c", 'c"'])
def test_a_quote_is_text_whether_or_not_another_follows(glue, last):
    folder = glue("SST-2", train=f'sentence\tlabel\n"a\t1\nb\t0\n{last}\t1\n')
    assert rows_of(folder) == [('"a', "1"), ("b", "0"), (last, "1")]


def test_a_row_broken_over_two_lines_costs_no_other(glue):
    rows = "0\t1\t2\ta\tb\t0\n1\t3\t4\tbroken\nhere\n2\t5\t6\te\tf\t1\n"
    folder = glue("QQP", train=QQP_HEADER + rows)
    assert rows_of(folder) == [("a|b", "0"), ("e|f", "1")]
    assert [(d["file"], d["line"], d["detail"]) for d in dropped_in(folder)] == [
        ("train.tsv", 3, "it has 4 fields, not 6"),
        ("train.tsv", 4, "it has 1 field, not 6"),
    ]


def test_scores_are_floats_with_their_statistics(glue):
    rows = "".join(f"0\tg\tf\ty\t0\tn\tn\ta\tb\t{score}\n" for score in ("3.8", "0", "5.000"))
    folder = glue("STS-B", train=STS_HEADER + rows)
    manifest = manifest_of(folder)
    assert [label for _, label in rows_of(folder)] == [np.float32(3.8), 0, 5]
    assert (manifest["task"], manifest["labels"], manifest["num_labels"]) == ("regression", None, 1)
    stats = manifest["splits"]["train"]["stats"]
    summary = [stats[f"label_{name}"] for name in ("min", "max", "mean")]
    assert summary == pytest.approx([0, 5, 8.8 / 3])


@pytest.mark.parametrize("indexes", [[0, 1, 2], [7, 3, 2**40]])
def test_test_records_have_no_label_and_keep_their_index(glue, indexes):
    rows = "".join(f"{index}\t1\t2\ta\tb\n" for index in indexes)
    folder = glue("MRPC", test=MRPC_HEADER.replace("Quality", "index") + rows)
    records, test = records_of(folder, "test"), manifest_of(folder)["splits"]["test"]
    assert (records["example_id"].tolist(), records["label_ids"].tolist()) == (indexes, [0, 0, 0])
    assert not test["labelled"] and "label_counts" not in test["stats"]


@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["cola", "CoLA", "COLA"], "gj04\t1\t\tsome words\n"),
        (["sts", "STS-B", "stsb"], STS_HEADER + "0\tg\tf\ty\t0\tn\tn\ta\tb\t1.5\n"),
    ],
)
def test_a_task_is_the_same_in_any_spelling(glue, names, text):
    first, *others = (contents_of(glue(name, train=text)) for name in names)
    assert others == [first, first]


def test_label_ids_follow_the_reference_and_not_the_file(glue):
    text = "index\tsentence1\tsentence2\tlabel\n0\ta\tb\tnot_entailment\n"
    assert records_of(glue("RTE", train=text))["label_ids"].tolist() == [1]


def test_a_list_of_tasks_gives_a_folder_each_from_the_program_of_its_own(letters, tmp_path):
    for task, text in (("SST-2", "sentence\tlabel\na\t1\n"), ("CoLA", "x\t0\t*\tb\n")):
        (tmp_path / task).mkdir()
        (tmp_path / task / "train.tsv").write_text(text)
    flags = ["--task_name=sst,cola", "--data_dir=.", f"--vocab_file={letters}", "--output_dir=out"]
    program = Path(sys.executable).with_name("prepare_glue")
    done = subprocess.run([program, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "out/CoLA" in done.stdout
    assert rows_of(tmp_path / "out" / "SST-2") == [("a", "1")]
    assert rows_of(tmp_path / "out" / "CoLA") == [("b", "0")]


@pytest.mark.parametrize(
    ("task", "folder", "message"),
    [
        ("SST-3", ".", "There is no task 'SST-3'"),
        ("RTE", ".", "has none of RTE's files"),
        ("RTE", "CoLA", "is the folder of CoLA"),
        ("RTE,CoLA", ".", "has no folder for RTE"),
        ("CoLA", "nowhere", "is not a folder"),
    ],
)
def test_the_wrong_task_or_folder_is_named(run, letters, tmp_path, task, folder, message):
    (tmp_path / "CoLA").mkdir()
    (tmp_path / "CoLA" / "train.tsv").write_text("x\t0\t*\tb\n")
    flags = {"data_dir": tmp_path / folder, "tokenizer": letters, "output_dir": tmp_path / "out"}
    assert message in run("prepare_glue", task_name=task, **flags).error
    assert not (tmp_path / "out").exists()
