"""What happens when the output folder is not empty."""

import pytest

from tests.support import contents_of, manifest_of


@pytest.fixture
def build(run, letters, tmp_path):
    (tmp_path / "in.txt").write_text("one two\nthree\n")

    def build(**flags):
        paths = {"input_file": tmp_path / "in.txt", "output_dir": tmp_path / "out"}
        return run("prepare_pretraining", **{"tokenizer": letters, **paths, **flags})

    return build


def test_the_same_build_again_changes_nothing(build, tmp_path):
    first = build()
    times = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    second = build(num_workers=3, max_bad_fraction=0.5)
    assert "nothing to do" in second.err
    assert second.out == first.out
    assert times == {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}


def test_a_lost_shard_is_written_again(build, tmp_path):
    build()
    whole = contents_of(tmp_path / "out")
    (tmp_path / "out" / "train-00000-of-00001.tfrecord").write_bytes(b"")
    assert build().status == 0
    assert contents_of(tmp_path / "out") == whole


def test_another_build_is_named_and_left_alone(build, tmp_path):
    build()
    before = contents_of(tmp_path / "out")
    assert "--dupe_factor was 10 and is now 2" in build(dupe_factor=2).error
    (tmp_path / "in.txt").write_text("other text\n")
    assert "the input in.txt differs" in build().error
    assert contents_of(tmp_path / "out") == before


def test_overwrite_removes_our_files_and_no_others(build, trained, tmp_path):
    build(num_shards=2)
    theirs = ["notes.txt", "index/mine", "tokenizer/mine", "other-00000-of-00001.tfrecord"]
    for name in theirs:
        (tmp_path / "out" / name).write_text("mine")
    assert build(overwrite=True, tokenizer=trained).status == 0
    assert set(contents_of(tmp_path / "out")) == {
        *theirs,
        *(
            "meta_data.json",
            "dropped.jsonl",
            "README.md",
            "croissant.json",
            "train-00000-of-00001.tfrecord",
        ),
        *("index/train-00000-of-00001.index", "tokenizer/spiece.model"),
        "tokenizer/tokenizer_config.json",
    }


def test_a_folder_of_other_files_needs_overwrite(build, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "thesis.tex").write_text("mine")
    assert "already holds files (thesis.tex)" in build().error
    assert "names the file" in build(output_dir=tmp_path / "out" / "thesis.tex").error
    assert build(overwrite=True).status == 0
    assert (tmp_path / "out" / "thesis.tex").read_text() == "mine"


def test_an_interrupted_overwrite_keeps_its_work(build, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("shardmill.pipelines.write.commit.damaged_files", lambda *_: ["a shard"])
        assert "a shard was removed" in build(overwrite=True).error
    said = build(overwrite=True).err
    assert "reused: scanning 1 of 1; tokenizing 1 of 1; writing shards 1 of 1." in said
    assert "Writing shards: 100%, 1 reused" in said


def test_a_refused_build_leaves_no_manifest_and_does_not_block_the_mended_one(build, tmp_path):
    assert "second document" in build(objective="nsp").error
    assert not (tmp_path / "out" / "meta_data.json").exists()
    assert build(objective="sop").status == 0
    assert manifest_of(tmp_path / "out")["objective"] == "sop"
