"""A corpus of terabytes has larger units and the same output. These tests scale the limits down."""

import gzip
import json
from unittest import mock

import pytest

from shardmill import files
from shardmill.builds import shuffle
from shardmill.builds.ledger import Ledger
from shardmill.pipelines import units
from shardmill.pipelines.read import copies, dedup, slices
from shardmill.readers.corpora import corpus_files, members
from tests.support import contents_of, objects_in

JOBS = {
    "static": ("prepare_pretraining", {"objective": "nsp", "dupe_factor": 3, "dedup": "exact"}),
    "dynamic": ("prepare_pretraining", {"masking": "dynamic", "dev_fraction": 0.2}),
    "text": ("prepare_corpus", {"dedup_lines": True, "dev_fraction": 0.2, "num_shards": 7}),
}


@pytest.fixture
def build(run, corpus, tmp_path, monkeypatch):
    """Builds from many files, and returns each stage's number of units."""
    (tmp_path / "in").mkdir()
    for number in range(12):
        text = "\n\n".join(corpus.texts[number * 3 :][: 4 + 2 * number]).encode() + b"\n\n\xff"
        (tmp_path / "in" / f"{number}.txt").write_bytes(gzip.compress(text) if number % 2 else text)
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 2048)
    monkeypatch.setattr(slices, "slice_bytes_for", lambda _: 4096)
    monkeypatch.setattr(slices, "block_size_for", lambda _: 200)
    monkeypatch.setattr(members, "SHARE_BYTES", 500)
    monkeypatch.setattr("shardmill.tasks.pretraining.plan.count_parts", lambda *_: 5)
    announced, announce = {}, Ledger.announce

    def spy(ledger, stage, count):
        announced[stage.name] = count
        announce(ledger, stage, count)

    def build(job, folder):
        announced.clear()
        command, flags = JOBS[job]
        flags = flags | ({} if job == "text" else {"tokenizer": corpus.vocab})
        said = run(command, input_file=tmp_path / "in", output_dir=folder, **flags)
        assert said.status == 0, said.err
        return dict(announced)

    monkeypatch.setattr(Ledger, "announce", spy)
    return build


def treat_as_huge(monkeypatch):
    monkeypatch.setattr(slices, "_READ_UNITS", 3)
    monkeypatch.setattr(slices, "SCAN_UNITS", 2)
    monkeypatch.setattr(copies, "SCAN_UNITS", 2)
    monkeypatch.setattr(dedup, "MAX_SLICE_BYTES", 9000)
    monkeypatch.setattr(units, "_MAX_ELEMENTS", 2)
    monkeypatch.setattr(shuffle, "UNIT_BYTES", 2000)


@pytest.mark.parametrize("job", JOBS)
def test_few_large_units_write_the_same_files(job, build, tmp_path, monkeypatch):
    many = build(job, tmp_path / "many")
    treat_as_huge(monkeypatch)
    few, read = build(job, tmp_path / "few"), "clean" if job == "text" else "tokenize"
    assert few[read] <= 4 < many[read] / 4 and few["scan"] <= 3 < many["scan"]
    assert many["unpack"] and "unpack" not in few
    assert contents_of(tmp_path / "few") == contents_of(tmp_path / "many")
    assert len(json.loads((tmp_path / "few/build.json").read_text())["inputs"]) == 12


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_the_shuffle_shares_out_a_large_units_blocks(bucket, build, tmp_path, monkeypatch):
    build("static", tmp_path / "many")
    treat_as_huge(monkeypatch)
    few = build("static", bucket[0])
    assert few["shuffle_1"] > 2 * few["tokenize"]
    assert objects_in(bucket[0]) == contents_of(tmp_path / "many")


def test_the_same_job_is_recognized_without_parsing_its_list_of_inputs(
    build, tmp_path, monkeypatch
):
    (tmp_path / "in/0.txt").rename(tmp_path / "in/\udcff.txt")
    build("dynamic", tmp_path / "out")
    next((tmp_path / "out").glob("train-*")).unlink()
    monkeypatch.setattr(files, "read_json", parse := mock.Mock(wraps=files.read_json))
    assert build("dynamic", tmp_path / "out")["write"] == 1
    parsed = {call.args[0] for call in parse.call_args_list}
    assert f"{tmp_path}/out/meta_data.json" in parsed and f"{tmp_path}/out/build.json" not in parsed
