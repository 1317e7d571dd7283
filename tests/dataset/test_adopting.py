import json

import pytest

from tests.old_records import laid_out, message, row, write_records
from tests.support import dropped_in, manifest_of, records_of, rows_of


def rows(path, numbers, compression=""):
    return write_records(path, [row(number, number % 3) for number in numbers], compression)


def test_berts_own_records_are_counted_and_a_wrong_count_is_reported(merged, data, tmp_path):
    folder = data / "tfrecord" / "bert"
    claim = {"train_data_size": 64, "max_seq_length": 128, "max_predictions_per_seq": 19}
    (tmp_path / "meta_data").write_text(json.dumps(claim), encoding="utf-8-sig")
    records = folder / "pretraining.tfrecord"
    adopted = merged(records, tmp_path / "meta_data", tokenizer=folder / "vocab.txt")
    manifest, stored = manifest_of(adopted), records_of(adopted)
    assert (manifest["train_data_size"], manifest["objective"]) == (60, "nsp")
    train = manifest["splits"]["train"]
    assert (train["inputs_read"], train["inputs_used"]) == (60, 60)
    assert train["stats"]["masked_tokens"] == stored["masked_lm_weights"].sum()
    assert (adopted / train["shards"][0]["file"]).read_bytes() == records.read_bytes()
    size, slots = manifest["warnings"]
    assert (
        "train_data_size=64, but there are 60" in size and "=19, but the records have 20" in slots
    )


def test_berts_mrpc_records_are_known_for_ours(run, merged, data, tmp_path):
    folder, ours = data / "tfrecord" / "bert", tmp_path / "ours"
    flags = {"data_dir": data / "glue", "tokenizer": folder / "vocab.txt", "output_dir": ours}
    run("prepare_glue", task_name="MRPC", **flags)
    theirs = merged(folder / "mrpc_dev.tf_record", tokenizer=folder / "vocab.txt")
    stats, own = (manifest_of(one)["splits"]["dev"]["stats"] for one in (theirs, ours))
    assert stats == {key: own[key] for key in stats} and "label_counts" in stats
    error = run("merge", ours, folder / "mrpc_dev.tf_record", output_dir=tmp_path / "both").error
    assert "repeats the examples" in error


def test_a_folder_of_parts_with_a_meta_data_file_each(run, letters, tmp_path):
    old = tmp_path / "old"
    rows(old / "part1.tfrecord", range(10))
    rows(old / "part2.tfrecord.gz", range(10, 30), "GZIP")
    rows(old / "eval.tf_record", range(30, 34))
    write_records(old / "predict.tf_record", [row(40, 0)])
    for name, size in (("part1_meta_data", 10), ("part2_meta_data", 25)):
        (old / name).write_text(json.dumps({"train_data_size": size, "processor_type": "MNLI"}))
    (old / "notes.txt").write_text("notes")
    said = run("merge", old, tokenizer=letters, output_dir=tmp_path / "out")
    manifest = manifest_of(tmp_path / "out")
    assert [manifest[f"{key}_data_size"] for key in ("train", "eval", "test")] == [30, 4, 1]
    assert manifest["labels"] == ["contradiction", "entailment", "neutral"]
    assert manifest["splits"]["test"]["labelled"] is False and "'notes.txt'" in said.err
    assert manifest["warnings"] == [
        "'part2_meta_data' gives train_data_size=25, but there are 20 in 'part2.tfrecord.gz'."
    ]
    assert records_of(tmp_path / "out")["label_ids"].tolist() == [n % 3 for n in range(30)]


def test_faulty_records_are_counted_and_the_rest_kept(run, merged, letters, tmp_path):
    filler = row(0, 0, input_mask=[0] * 16, is_real_example=[0])
    faulty = [row(1, 0, input_ids=[2, 9999] + [0] * 14), row(2, 0, segment_ids=[0]), filler]
    path = write_records(tmp_path / "a.tfrecord", [*faulty, *(row(n, 1) for n in range(30))])
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data[:-10])
    adopted = merged(path, tokenizer=letters)
    train = manifest_of(adopted)["splits"]["train"]
    reasons = {"batch_padding": 1, "damaged_record": 2, "invalid_value": 1, "wrong_features": 1}
    assert (train["inputs_read"], train["examples"], train["dropped"]) == (33, 28, reasons)
    assert [drop["record"] for drop in dropped_in(adopted)][:3] == [0, 1, 2]
    assert len(set(rows_of(adopted))) == 28

    write_records(path, [row(n, 7 * (n > 18)) for n in range(30)])
    flags = {"tokenizer": letters, "labels": "a,b", "output_dir": tmp_path / "out"}
    assert "11 of the 30 records" in run("merge", path, **flags).error
    assert run("merge", path, max_bad_fraction=0.367, **flags).status == 0


def test_old_records_join_a_new_build(run, merged, classify, tmp_path):
    new = classify("text,label\na,wet\nb,dry\n", max_seq_length=16)
    old = rows(tmp_path / "a.tfrecord", range(3))
    assert "as --labels" in run("merge", new, old, output_dir=tmp_path / "out").error
    both = merged(new, old, labels="wet,icy,dry")
    assert [label for _, label in rows_of(both)] == ["wet", "dry", "wet", "icy", "dry"]
    assert "example_id" not in manifest_of(both)["splits"]["train"]["features"]


def test_a_file_is_linked_only_on_request(merged, letters, tmp_path):
    old = rows(tmp_path / "a.tfrecord", range(3))
    merged(old, tokenizer=letters)
    assert old.stat().st_nlink == 1
    merged(old, tokenizer=letters, link=True)
    assert old.stat().st_nlink == 2


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([], "holds no whole tf.train.Example"),
        ([message(fare=[1.5])], "has the features 'fare'"),
        ([message(**laid_out([5]), unique_ids=[1])], "prepare_squad as --dev_file"),
        ([message(**laid_out([5]), masked_lm_ids=[1])], "has no masked_lm_positions"),
        ([row(1, 0, input_ids=[7] * 16)], "does not start with [CLS]. Check --tokenizer"),
    ],
)
def test_records_that_cannot_serve_are_refused(messages, words, run, letters, tmp_path):
    path = write_records(tmp_path / "a.tfrecord", messages)
    assert words in run("merge", path, tokenizer=letters, output_dir=tmp_path / "out").error


def test_mistakes_in_the_arguments(run, letters, tmp_path):
    path, out = rows(tmp_path / "a.tfrecord", range(3)), tmp_path / "out"
    assert "Pass that as --tokenizer" in run("merge", path, output_dir=out).error
    assert "no TFRecord file" in run("merge", path, letters, output_dir=out).error
    assert "no dataset or TFRecord file" in run("merge", output_dir=out).error
    assert "Leave hi= out" in run("merge", f"hi={path}", tokenizer=letters, output_dir=out).error
    (tmp_path / "meta_data").write_text('{"train_data_size": 3,\n}')
    assert "meta_data, line 2" in run("merge", tmp_path, tokenizer=letters, output_dir=out).error


def test_a_long_damaged_stretch_weighs_its_size_and_a_damaged_start_hides_no_file(
    run, letters, tmp_path
):
    path = rows(tmp_path / "old" / "part-0", range(200))
    data = path.read_bytes()
    path.write_bytes(bytes(len(data) // 2) + data[len(data) // 2 :])
    assert "part-0, record 0" in run("verify", path.parent).out
    error = run("merge", path.parent, tokenizer=letters, output_dir=tmp_path / "out").error
    assert "About 100 of the 200 records" in error


def test_folders_and_flags_give_the_split_and_logs_are_passed_over(merged, letters, tmp_path):
    old = tmp_path / "old"
    old.mkdir()
    for number, name in enumerate(("train/a.tfrecord", "dev/a.tfrecord", "b.tfrecord")):
        rows(old / name, range(9 * number, 9 * number + 3 + number))
    write_records(old / "events.out.tfevents.1", [b"log"])
    manifest = manifest_of(merged(old, test_file=old / "b.tfrecord", tokenizer=letters))
    assert {o["name"]: o["examples"] for o in manifest["merged"]} == {
        "train/a.tfrecord": {"train": 3},
        "dev/a.tfrecord": {"dev": 4},
        "b.tfrecord": {"test": 5},
    }


def test_a_whole_beside_its_parts_zlib_and_mixed_tasks_are_refused(run, letters, tmp_path):
    flags = {"tokenizer": letters, "output_dir": tmp_path / "out"}
    for name, numbers in (("a", range(4)), ("b", range(4, 9)), ("c", range(9))):
        rows(tmp_path / "old" / f"{name}.tfrecord", numbers)
    assert "c.tfrecord has the examples of all" in run("merge", tmp_path / "old", **flags).error
    for name in ("MNLI", "QNLI"):
        (tmp_path / "old" / name).write_text(json.dumps({"task_type": "", "processor_type": name}))
    assert "different tasks" in run("merge", tmp_path / "old", **flags).error
    assert "ZLIB" in run("verify", rows(tmp_path / "z", range(3), "ZLIB")).error
