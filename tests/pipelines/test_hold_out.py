"""`--dev_fraction` and `--test_fraction`."""

import collections
import json

import pytest

import shardmill
from shardmill.errors import ShardmillError
from tests import release
from tests.support import (
    contents_of,
    lines_of,
    manifest_of,
    records_of,
    rows_of,
    segments_of,
    slow,
    verified,
)

SPLITS = ("train", "dev", "test")
ROWS = [f"t{n},{'rare' if n % 20 == 0 else 'ok'},g{n // 10}\n" for n in range(400)]
HEADER = "text,label,customer\n"


def texts_by_split(folder, splits=SPLITS):
    return [{text for text, _ in rows_of(folder, split)} for split in splits]


def test_each_label_gets_its_share_whatever_the_order_and_the_chunks(classify, monkeypatch):
    flags = {"dev_fraction": 0.2, "test_fraction": 0.1}
    folder = classify(HEADER + "".join(ROWS), **flags)
    counts = [collections.Counter(label for _, label in rows_of(folder, n)) for n in SPLITS]
    assert counts == [{"ok": 19 * n, "rare": n} for n in (14, 4, 2)]
    reseeded = classify(HEADER + "".join(ROWS), random_seed=1, **flags)
    monkeypatch.setattr("shardmill.readers.text_files.BLOCK_BYTES", 700)
    again = classify(HEADER + "".join(reversed(ROWS)), **flags)
    assert texts_by_split(again) == texts_by_split(folder) != texts_by_split(reseeded)


def test_small_classes_even_out(classify):
    rows = "".join(f"t{number},c{number // 3}\n" for number in range(300))
    folder = classify(f"text,label\n{rows}", dev_fraction=0.1, test_fraction=0.1)
    assert list(map(len, texts_by_split(folder))) == [240, 30, 30]


@slow
def test_two_workers_give_the_same_bytes(classify):
    one, two = (classify(HEADER + "".join(ROWS), dev_fraction=0.2, workers=n) for n in (1, 2))
    assert contents_of(one) == contents_of(two)


def test_copies_and_groups_stay_on_one_side(classify):
    copied = HEADER + "".join(ROWS) + "".join(row.replace("t", "T") for row in ROWS)
    train, dev = texts_by_split(classify(copied, dev_fraction=0.3), SPLITS[:2])
    assert train.isdisjoint(dev) and len(dev) == 120
    folder = classify(HEADER + "".join(ROWS), dev_fraction=0.3, group_column="customer")
    train, dev = (
        {int(text[1:]) // 10 for text in own} for own in texts_by_split(folder, SPLITS[:2])
    )
    assert train.isdisjoint(dev) and len(dev) == 12


def test_given_splits_that_share_rows_get_a_warning(classify):
    folder = classify(HEADER + "".join(ROWS[:50]), HEADER + "".join(ROWS[43:60]))
    assert "7 of the 17 dev rows also occur in train" in manifest_of(folder)["warnings"][0]


@pytest.mark.parametrize(
    ("name", "count"), [("squad", 12), ("nq", 8), ("headlines", 9), ("tables_sqa", 6)]
)
def test_so_do_those_that_share_questions_or_stories(name, count, every_task, tmp_path):
    ((prepare, kind, settings),) = (own for n, *own in release.jobs(every_task[0]) if n == name)
    config = kind(tokenizer=every_task[0] / "vocab.txt", output_dir=tmp_path, **settings)
    warnings = prepare(config, shardmill.RunOptions(progress=False))["warnings"]
    assert f"{count} of the dev inputs are also in train" in warnings[-1]


def test_a_split_that_stays_empty_or_is_also_given_is_refused(classify):
    with pytest.raises(ShardmillError, match="Raise --dev_fraction"):
        classify(HEADER + ROWS[1], dev_fraction=0.1)
    with pytest.raises(ShardmillError, match="no dev files"):
        classify(HEADER + ROWS[1], HEADER + ROWS[2], dev_fraction=0.1)


@pytest.mark.parametrize(
    "name", ["sop", "regression", "glue", "squad", "nq", "headlines", "tables_sqa"]
)
def test_every_command_divides_its_inputs_and_loses_none(name, every_task, tmp_path):
    home = every_task[0]
    ((prepare, kind, settings),) = (own for n, *own in release.jobs(home) if n == name)
    settings = {key: value for key, value in settings.items() if key != "dev_file"}
    if name == "glue":
        (tmp_path / "train.tsv").write_bytes((home / "train.tsv").read_bytes())
        settings["data_dir"] = tmp_path
    if name == "tables_sqa":
        rows = (home / "questions.tsv").read_text().split("table.csv")
        (tmp_path / "q.tsv").write_text(
            "".join(f"{row}{n}.csv" for n, row in enumerate(rows[:-1])) + rows[-1]
        )
        for number in range(6):
            (tmp_path / f"{number}.csv").write_bytes((home / "table.csv").read_bytes())
        settings |= {"data_dir": tmp_path, "train_file": tmp_path / "q.tsv"}
    settings |= {"dev_fraction": 0.3, "test_fraction": 0.3, "output_dir": tmp_path / "out"}
    prepare(kind(tokenizer=home / "vocab.txt", **settings), shardmill.RunOptions(progress=False))
    splits, whole = (
        manifest_of(verified(one))["splits"] for one in (tmp_path / "out", home / name)
    )
    read = [splits[split]["inputs_read"] for split in SPLITS]
    assert "also in train" not in str(manifest_of(tmp_path / "out")["warnings"])
    assert min(read) > 0 and sum(read) == (60 if name == "sop" else whole["train"]["inputs_read"])


def test_a_test_split_takes_nothing_from_the_dev_split_of_a_corpus(pretrain, corpus):
    flags = {"tokenizer": corpus.vocab, "objective": "mlm", "dev_fraction": 0.2}
    two, three = (pretrain(corpus.path, test_fraction=share, **flags) for share in (0, 0.2))

    def documents(folder, split):
        return {corpus.place(a)[0] for a, _ in segments_of(records_of(folder, split))}

    assert documents(two, "dev") == documents(three, "dev")
    assert sorted(n for split in SPLITS for n in documents(three, split)) == list(range(300))


def test_a_clean_corpus_is_divided_in_its_order(clean, run, tmp_path):
    texts = [f"Document {number % 150}." for number in range(300)]
    folder = clean(texts, output_format="jsonl", dev_fraction=0.2, test_fraction=0.1, num_shards=2)
    found = [
        [row["text"] for path in sorted(folder.glob(f"{n}-*")) for row in lines_of(path)]
        for n in SPLITS
    ]
    assert all(own and own == [text for text in texts if text in own] for own in found)
    assert sum(map(len, found)) == 300 and 40 < len(found[1]) < 80
    assert json.loads((folder / "meta_data.json").read_text())["eval_data_size"] == len(found[1])
    assert run("report", folder, output_file=tmp_path / "page.html").status == 0


def test_one_line_texts_that_are_read_as_one_document_name_the_flag(pretrain):
    with pytest.raises(ShardmillError, match="--input_format=lines"):
        pretrain("".join(f"the rain {number}\n" for number in range(50)), dev_fraction=0.1)
