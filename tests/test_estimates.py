import collections
import gzip
import json
import math
import os
import threading
from unittest import mock

import pytest

import shardmill
from shardmill.pipelines.plan import disk_space
from shardmill.pipelines.read import costs
from shardmill.readers import text_files
from tests import corpora

DRY = shardmill.RunOptions(dry_run=True)
QUIET = shardmill.RunOptions(num_workers=1, progress=False)


def assert_close(prepare, config, largest_share):
    estimate = prepare(config, DRY)
    assert not os.path.exists(config.output_dir)
    assert estimate["sampled_share"] < largest_share and estimate["cpu_seconds"] > 0
    for name, split in prepare(config, QUIET)["splits"].items():
        size = sum(shard["bytes"] for shard in split["shards"])
        assert estimate["splits"][name]["examples"] == pytest.approx(split["examples"], rel=0.15)
        assert estimate["splits"][name]["bytes"] == pytest.approx(size, rel=0.15)


def test_a_corpus_is_estimated_within_15_percent(data, albert, tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "_SAMPLED_WINDOWS", 16)
    config = shardmill.PretrainingConfig(
        input_file=data / "corpus" / "*.txt",
        tokenizer=albert,
        output_dir=tmp_path / "out",
        dupe_factor=2,
        dev_fraction=0.2,
    )
    assert_close(shardmill.prepare_pretraining, config, largest_share=0.2)


def test_and_so_is_a_mix_of_formats(data, hub, tmp_path):
    writers = {"en": corpora.jsonl, "zh": corpora.parquet, "hi": corpora.sentences}
    texts = {n: w(corpora.documents_in(data / "corpus" / f"{n}.txt")) for n, w in writers.items()}
    texts["en"] = corpora.COMPRESSIONS["zstd"](texts["en"] * 2)
    config = shardmill.PretrainingConfig(
        source=corpora.write_sources(tmp_path, **texts),
        tokenizer=hub("google-bert/bert-base-multilingual-cased", "vocab.txt"),
        output_dir=tmp_path / "out",
        sampling="unimax",
        max_epochs=2,
        token_budget=10**7,
    )
    assert_close(shardmill.prepare_pretraining, config, largest_share=0.4)


def test_and_so_are_questions_in_many_gzipped_files(data, bert, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr("shardmill.pipelines.read.chunks._SCANNED_BYTES", 1)
    articles = json.loads((data / "squad" / "train-part-v1.1.json").read_text())["data"]
    for number in range(6):
        packed = gzip.compress(json.dumps({"data": articles[number::6]}).encode(), 1)
        (tmp_path / f"{number}.json.gz").write_bytes(packed)
    config = shardmill.SquadConfig(
        train_file=tmp_path / "*.gz",
        tokenizer=bert,
        output_dir=tmp_path / "out",
        compression="gzip",
    )
    assert_close(shardmill.prepare_squad, config, largest_share=0.2)


def test_the_program_prints_the_estimate_and_warns_of_a_small_disk(
    run, corpus, tmp_path, monkeypatch
):
    flags = {"input_file": corpus.path, "tokenizer": corpus.vocab, "output_dir": tmp_path / "out"}
    dry = run("prepare_pretraining", "--dry_run", **flags)
    assert "from all of the input. Nothing was written." in dry.out and not any(tmp_path.iterdir())

    usage = collections.namedtuple("Usage", "free")
    for free, warned in ((10**6, True), (10**8, False)):
        monkeypatch.setattr("shutil.disk_usage", lambda _, free=free: usage(free))
        real = run("prepare_pretraining", "--overwrite", **flags)
        assert (
            ("1.0 MB free" in real.err.partition("Tokenizing")[0])
            == warned
            == ("Make room" in real.err)
        )
    examples = json.loads((tmp_path / "out" / "meta_data.json").read_text())["train_data_size"]
    assert f" {examples:,} " in dry.out and "sequences" not in dry.out
    assert (
        "sequences" in run("prepare_pretraining", "--dry_run", "--pack", "--overwrite", **flags).out
    )
    assert "would stop" in run("prepare_pretraining", "--dry_run", dupe_factor=1, **flags).err


def test_rows_are_estimated_only_if_the_disk_might_be_too_small(
    run, letters, tmp_path, monkeypatch
):
    (path := tmp_path / "rows.csv").write_text("text,label\n" + f"{'a ' * 100},x\nb,y\n" * 500)
    flags = {"train_file": path, "tokenizer": letters, "output_dir": tmp_path / "out"}
    usage, spy = collections.namedtuple("Usage", "free"), mock.Mock(wraps=disk_space.estimate)
    monkeypatch.setattr(disk_space, "estimate", spy)
    for free, estimates, warned in ((5 * 10**6, 0, False), (2 * 10**6, 1, False), (10**5, 2, True)):
        monkeypatch.setattr("shutil.disk_usage", lambda _, free=free: usage(free))
        said = run("prepare_classification", "--overwrite", **flags).err
        assert (spy.call_count, "Make room" in said) == (estimates, warned)


def test_a_small_input_of_unlike_files_is_counted_exactly(letters, tmp_path):
    for number in range(8):
        (tmp_path / f"{number}.csv").write_text(
            "text,label\n" + f"{'a ' * 2**number},{number}\n" * 9
        )
    paths = {"train_file": tmp_path / "*.csv", "dev_file": tmp_path / "[0-3].csv"}
    config = shardmill.ClassificationConfig(tokenizer=letters, output_dir=tmp_path / "out", **paths)
    splits = shardmill.prepare_classification(config, DRY)["splits"]
    assert [split["examples"] for split in splits.values()] == [72, 36]


def test_an_interrupted_job_does_not_wait_for_its_estimate(tmp_path, monkeypatch):
    released, finished = threading.Event(), []
    monkeypatch.setattr(
        disk_space, "_warn_if_too_large", lambda *_: finished.append(released.wait(60))
    )
    job = mock.Mock(size_bound=math.inf, **{"build.folder.root": str(tmp_path)})
    with pytest.raises(KeyboardInterrupt), disk_space.checking_disk(job, in_background=True):
        raise KeyboardInterrupt
    assert not finished
    released.set()
