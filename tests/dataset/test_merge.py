import json
import shutil
from unittest import mock

import numpy as np
import pytest

import shardmill
from shardmill.tools.merge.file_moves import FileMover
from tests.corpora import write_sources
from tests.support import contents_of, dropped_in, manifest_of, records_of, rows_of


def table(*rows):
    return "text,label\n" + "".join(f"{text},{label}\n" for text, label in rows)


def test_two_halves_of_mrpc_merge_to_the_whole(run, merged, data, bert, tmp_path):
    folders = [tmp_path / name for name in ("whole", "a", "b")]
    for name in ("train.tsv", "dev.tsv", "test.tsv"):
        header, *lines = (data / "glue" / "MRPC" / name).read_bytes().splitlines(keepends=True)
        half = len(lines) // 2
        for folder, own in zip(folders, (lines, lines[:half], lines[half:]), strict=True):
            folder.mkdir(exist_ok=True)
            (folder / name).write_bytes(b"".join([header, *own]))
    for folder in folders:
        flags = {"data_dir": folder, "tokenizer": bert, "output_dir": folder / "out"}
        assert run("prepare_glue", task_name="MRPC", **flags).status == 0
    whole, *halves = (folder / "out" for folder in folders)
    both = merged(*halves)
    ours, theirs = manifest_of(both), manifest_of(whole)
    for name, split in theirs.pop("splits").items():
        assert ours["splits"][name] | {"shards": 0} == split | {"shards": 0}
        assert (records_of(both, name)["input_ids"] == records_of(whole, name)["input_ids"]).all()
    assert {key: ours[key] for key in theirs} == theirs
    assert (both / "train-00001-of-00002.tfrecord").samefile(next(halves[1].glob("train*")))


@pytest.mark.parametrize(
    "task", ["pretraining", "regression", "squad", "nq", "table_qa", "table_pretraining"]
)
def test_a_merge_of_one_dataset_is_that_dataset(task, built_task, merged):
    alone = built_task(task)
    copy = merged(alone, link=False)
    assert manifest_of(copy)["splits"] == manifest_of(alone)["splits"]
    described = {"meta_data.json": 0, "README.md": 0, "croissant.json": 0}
    assert contents_of(copy) | described == contents_of(alone) | described
    assert all(path.stat().st_nlink == 1 for path in copy.glob("*.tfrecord"))


def test_labels_are_united_by_name_and_only_the_affected_shards_rewritten(classify, merged):
    first = classify(table(("a", "dry"), ("b", "wet")), table(("c", "wet")), table(("t", "")))
    second = classify(
        table(("c", "wet"), ("d", "icy"), ("e", "")), table(("f", "icy")), compression="gzip"
    )
    third = classify(table(("g", "dry"), ("h", "wet")), test=table(("u", "")))
    both = merged(first, second, third)
    manifest = manifest_of(both)
    assert (manifest["labels"], manifest["num_labels"]) == (["dry", "wet", "icy"], 3)
    assert rows_of(both) == [*rows_of(first), *rows_of(second), *rows_of(third)]
    assert rows_of(both, "dev") == [("c", "wet"), ("f", "icy")]
    train, dev, _ = manifest["splits"].values()
    assert train["stats"]["label_counts"] == {"dry": 2, "wet": 3, "icy": 1}
    assert (train["inputs_read"], train["dropped"]) == (7, {"missing_label": 1})
    assert dev["stats"]["also_in_train"] == 1
    assert [path.stat().st_nlink for path in sorted(both.glob("train*"))] == [2, 1, 2]
    assert [(drop["dataset"], drop["line"]) for drop in dropped_in(both)] == [("rows1/out", 4)]
    assert rows_of(merged(second, first)) == [*rows_of(second), *rows_of(first)]


def test_sources_are_united_by_name_and_can_be_given_one(pretrain, merged, tmp_path):
    texts = {name: "\n\n".join(f"{name} b {n}\nc {name}" for n in range(9)) for name in "xyz"}
    first = pretrain(None, source=write_sources(tmp_path, x=texts["x"], y=texts["y"]))
    second = pretrain(None, source=write_sources(tmp_path, z=texts["z"], x=texts["x"] + " d"))
    both = merged(first, second, f"y={pretrain(texts['y'], random_seed=1, dupe_factor=3)}")
    manifest, records = manifest_of(both), records_of(both)
    assert manifest["sources"] == ["x", "y", "z"]
    tokenizer = shardmill.load_tokenizer(both)
    for number, (name, source) in enumerate(
        manifest["splits"]["train"]["stats"]["sources"].items()
    ):
        own = records["source_id"] == number
        others = [tokenizer.id_of(other) for other in "xyz" if other != name]
        assert not np.isin(records["masked_lm_ids"][own], others).any()
        assert (source["examples"], source["tokens"]) == (
            own.sum(),
            records["input_mask"][own].sum(),
        )
    assert (
        source["passes"] == 1
        and manifest["splits"]["train"]["stats"]["sources"]["y"]["passes"] == 2
    )


def test_unlike_datasets_are_refused_showing_both_sides(run, classify, pretrain, trained, tmp_path):
    rows = table(("a", "dry"), ("b", "wet"))
    first = classify(rows, test=rows)
    for other, sides in (
        (classify(rows, max_seq_length=32), ("max_seq_length=64", "max_seq_length=32")),
        (classify(rows, tokenizer=trained), ("wordpiece with", "sentencepiece with 1,000")),
        (classify(rows, do_lower_case=False), ("lower-cased", ", cased")),
        (pretrain("a b\nc d\n"), ("task=classification", "task=pretraining")),
        (classify(test=table(("c", "")), labels="dry,wet"), ("has labels", "has none")),
    ):
        error = run("merge", first, other, output_dir=tmp_path / "both").error
        assert all(side in error for side in sides)
    assert not (tmp_path / "both").exists()


def test_the_same_data_twice_is_refused_in_any_form(run, classify, merged, tmp_path):
    rows = [(f"a {n}", "wet" if n % 2 else "dry") for n in range(20)]
    first, second = classify(table(*rows)), classify(table(("b", "icy"), ("c", "wet")))
    relaid = classify(table(*rows[::-1]), num_shards=3, compression="gzip", labels="wet,dry")
    copy, out = shutil.copytree(first, tmp_path / "copy"), tmp_path / "both"
    assert "is given twice" in run("merge", first, first, output_dir=out).error
    for again in (copy, relaid, merged(second, first), merged(merged(second, relaid))):
        for pair in ((first, again), (again, first)):
            assert "would count twice" in run("merge", *pair, output_dir=out).error
    assert manifest_of(merged(first, classify(table(*rows[1:]))))["train_data_size"] == 39


def test_a_shared_dev_split_is_kept_once(classify, merged):
    dev = table(("z", "wet"))
    both = merged(*(classify(table((text, "wet"), ("y", text)), dev) for text in ("a", "zz")))
    assert manifest_of(both)["eval_data_size"] == 1
    assert "same dev split" in manifest_of(both)["warnings"][0]


def test_a_damaged_input_or_an_output_among_the_inputs_is_refused(run, classify, tmp_path):
    first, second = classify(table(("a", "x"), ("b", "y"))), classify(table(("c", "x")))
    before = contents_of(first)
    assert (
        "lies in --output_dir" in run("merge", first, second, "--overwrite", output_dir=first).error
    )
    assert contents_of(first) == before
    (shard,) = second.glob("*.tfrecord")
    shard.write_bytes(shard.read_bytes()[:-1])
    assert f"{shard}, record 0" in run("merge", first, second, output_dir=tmp_path / "both").error
    (second / "meta_data.json").unlink()
    assert "unfinished" in run("merge", tmp_path, output_dir=tmp_path / "both").error


def test_an_interrupted_merge_goes_on_and_a_finished_one_is_left(run, classify, merged, tmp_path):
    inputs = [classify(table((text, text), ("z", "z"))) for text in "abc"]
    flags, place, placed = {"output_dir": tmp_path / "both", "num_workers": 1}, FileMover.place, []

    def failing(self, move, attempt):
        if attempt.unit == 2 and placed.count(2) == 0:
            placed.append(2)
            raise OSError(28, "No space left on device")
        placed.append(attempt.unit)
        return place(self, move, attempt)

    with mock.patch.object(FileMover, "place", failing):
        assert "No space left" in run("merge", *inputs, **flags).error
        assert run("merge", *inputs, **flags).status == 0
        assert "nothing to do" in run("merge", *inputs, **flags).err
    assert placed == [0, 1, 2, 2]
    assert contents_of(tmp_path / "both") == contents_of(merged(*inputs))
    assert "holds another build" in run("merge", *inputs[:2], **flags).error
    assert run("merge", *inputs[:2], "--overwrite", **flags).status == 0
    assert len(list((tmp_path / "both").glob("*.tfrecord"))) == 2
    assert json.loads(run("verify", tmp_path / "both", "--json").out)["records"] == 4


def test_what_the_merge_itself_brings_about_is_warned_of(classify, merged):
    test = table(("t", ""))
    first = classify(table(("a", "dry"), ("b", "wet")), table(("c", "wet")), test)
    second = classify(table(("c", "Wet"), ("a", "Dry")), test=test)
    manifest = manifest_of(merged(first, second))
    assert manifest["test_data_size"] == 1
    said = " ".join(manifest["warnings"])
    assert all(
        words in said for words in ("1 of the 1 dev rows", "spelt differently", "1 of the 2")
    )
