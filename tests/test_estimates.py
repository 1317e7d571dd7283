import collections
import gzip
import json
import math
import os
import random
import threading
from unittest import mock

import pytest

import shardmill
from shardmill import files
from shardmill.builds import sorted_runs
from shardmill.dataset.folder import WORK
from shardmill.pipelines import PreparePretraining
from shardmill.pipelines.plan import disk_space, duration
from shardmill.pipelines.plan.costs import StageCost
from shardmill.pipelines.prepare import job_of
from shardmill.pipelines.read import chunks, costs, timing
from shardmill.readers import text_files
from shardmill.readers.corpora import corpus_files
from tests import corpora, release
from tests.support import uploaded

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


def test_what_gzip_reads_ahead_does_not_count_as_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(costs, "_SAMPLED_WINDOWS", 4)
    rng = random.Random(0)
    text = "".join(f"{rng.randbytes(400).hex()}\n\n" for _ in range(12_000))
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(text.encode(), 1))
    config = shardmill.CorpusConfig(input_file=path, output_dir=tmp_path / "out")
    estimate = shardmill.prepare_corpus(config, DRY)
    assert estimate["sampled_share"] < 0.5
    assert estimate["examples"] == pytest.approx(12_000, rel=0.03)


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
@pytest.mark.parametrize("name", ["sop", "classification", "squad", "tables_sqa"])
def test_the_requests_and_working_files_are_estimated_within_25_percent(
    name, bucket, tmp_path, monkeypatch
):
    """Small chunks and runs make a few kilobytes take the steps of a large input."""
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 300)
    monkeypatch.setattr(chunks, "_STRIPES", 100)
    monkeypatch.setattr(sorted_runs, "RUN_BYTES", 20_000)
    (url, proxy), home = bucket, tmp_path / "in"
    home.mkdir()
    release.write_inputs(home)
    _, prepare, config, settings = next(job for job in release.jobs(home) if job[0] == name)
    settings = uploaded(settings, home, url) | {"tokenizer": home / "vocab.txt"}
    if name == "classification":
        settings |= {"dev_file": None, "dev_fraction": 0.3}
    if name == "sop":
        settings |= {"dedup": "near", "dedup_lines": True}
    config = config(output_dir=f"{url}/out", overwrite=True, **settings)
    if name == "tables_sqa":
        prepare(config, QUIET)
    estimate = prepare(config, shardmill.RunOptions(dry_run=True, num_workers=1))
    proxy.requests.clear()
    proxy.uploads.clear()
    prepare(config, shardmill.RunOptions(num_workers=1))
    working = sum(size for path, size in proxy.uploads if WORK in path and "receipts" not in path)
    assert estimate["requests"] == pytest.approx(len(proxy.requests), rel=0.25)
    assert estimate["working_bytes"] == pytest.approx(working, rel=0.25)


def test_only_a_dry_run_times_the_work(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "seconds_to_read", timer := mock.Mock(return_value=1000))
    settings = {"tokenizer": corpus.vocab, "output_dir": tmp_path, "dedup": "exact"}
    config = shardmill.PretrainingConfig(input_file=corpus.path, **settings)
    assert disk_space.estimate(job_of(PreparePretraining(config)))["bytes"] and not timer.called
    assert 2000 <= shardmill.prepare_pretraining(config, DRY)["cpu_seconds"] < 2100


def test_a_stage_takes_whole_turns_unless_the_storage_is_slower(monkeypatch):
    monkeypatch.setattr(duration, "_START_SECONDS", 0)
    monkeypatch.setattr(duration, "_SHARED_MACHINE", 1)
    free, stage = duration.ByteCost(), StageCost(units=5, bytes_read=10, bytes_written=100)

    def seconds(stages, cpu, workers, source=free, write=free, request=0):
        storage = duration.StorageCosts(source, free, write, request)
        return duration.seconds_for(stages, cpu, workers, storage)

    assert [seconds([stage], [50], workers) for workers in (1, 2, 5, 900)] == [50, 30, 10, 10]
    assert seconds([stage], [50], 5, write=duration.ByteCost(alone=1)) == 30
    assert seconds([stage], [50], 5, write=duration.ByteCost(alone=1, together=0.9)) == 90
    assert seconds([stage], [50], 5, write=duration.ByteCost(1, 0.9), request=0.1) == 100
    assert seconds([stage, stage], [0, 0], 1, source=duration.ByteCost(alone=1)) == 10
    piped = StageCost(units=1, is_piped=True)
    assert [seconds([piped, stage], [10, cpu], 5) for cpu in (30, 90)] == [10, 20]


@pytest.mark.parametrize("bucket", ["s3", "gs"], indirect=True)
def test_timing_the_storage_leaves_nothing_in_it(bucket, tmp_path, monkeypatch):
    url, proxy = bucket
    monkeypatch.setattr(files.base.Storage, "part_bytes", 5 << 20)
    for folder in (url, str(tmp_path / "new" / "out")):
        assert files.seconds_to_write_a_byte(folder, threads=2) > 0
    methods = collections.Counter(method for method, *_ in proxy.requests)
    assert methods["POST"] == methods["PUT"] == methods["DELETE"] == 6
    assert not files.sizes_under(url) and not any(tmp_path.iterdir())


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
def test_an_upload_that_cannot_be_cancelled_ends_the_timing(bucket, corpus, monkeypatch, caplog):
    monkeypatch.setattr(files.base.Storage, "part_bytes", 5 << 20)
    abort = mock.Mock(side_effect=PermissionError(13, "Access Denied", "cancelled"))
    monkeypatch.setattr("shardmill.files.s3._MultipartUpload.abort", abort)
    costs = duration.StorageCosts.of(files.describe([str(corpus.path)]), bucket[0], 1, 1e12)
    assert costs.write == duration.ByteCost(1e-8) and abort.call_count <= 2
    assert "could not be timed" in caplog.text and "Access Denied" in caplog.text


def test_timing_a_small_corpus_reads_less_than_all_of_it_again(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 1024)
    monkeypatch.setattr(timing, "cpu_seconds_of", spy := mock.Mock(return_value=0))
    shardmill.prepare_corpus(
        shardmill.CorpusConfig(input_file=corpus.path, output_dir=tmp_path), DRY
    )
    units = [call.args[1] for call in spy.call_args_list if call.args[0].__name__ == "read"]
    windows = [n for unit in units for one in unit.extents for n in range(one.first, one.stop)]
    assert 8 <= len(windows) == len(set(windows)) <= corpus.path.stat().st_size / 1024 / 4


def test_a_corpus_of_empty_files_is_estimated_as_empty(tmp_path):
    (path := tmp_path / "a.txt").touch()
    config = shardmill.CorpusConfig(input_file=path, output_dir=tmp_path / "out")
    assert shardmill.prepare_corpus(config, DRY)["examples"] == 0
