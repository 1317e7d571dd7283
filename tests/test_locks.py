"""Jobs that want the same folder in an object store."""

import concurrent.futures
import contextlib
import re
import threading
import time

import pytest

from shardmill import ShardmillError, files
from shardmill.builds.ledger import Ledger, Stage
from shardmill.dataset.folder import DatasetFolder
from shardmill.files import fencing
from shardmill.pipelines.write import shards
from tests import stalls
from tests.support import objects_in


@pytest.fixture(autouse=True)
def quick_heartbeat():
    with stalls.short_leases():
        yield


@pytest.mark.parametrize("name", ["lock", "of-version-0.1.0"])
def test_a_live_lock_keeps_others_out_and_a_dead_one_does_not(bucket, name):
    url, _ = bucket
    files.publish(f"{url}/{files.LOCKS}/{name}", b"killed")
    with files.locked(url), pytest.raises(ShardmillError, match="Another job"), files.locked(url):
        pass
    assert objects_in(url) == {}


@pytest.mark.parametrize("is_stale", [False, True])
def test_of_jobs_that_race_for_a_lock_one_gets_it(bucket, is_stale):
    def race(url, together):
        with contextlib.ExitStack() as stack:
            together.wait()
            try:
                lock = stack.enter_context(files.locked(url))
            except ShardmillError:
                lock = None
            together.wait()
            return bool(lock and lock.is_held()), bool(lock)

    urls = [f"{bucket[0]}/{trial}" for trial in range(5)]
    for url in urls * is_stale:
        files.publish(files.Lock(url).path, b"killed")
    with concurrent.futures.ThreadPoolExecutor(3 * len(urls)) as pool:
        trials = [pool.map(race, [url] * 3, [threading.Barrier(3, timeout=60)] * 3) for url in urls]
        for outcomes in trials:
            assert sorted(outcomes) == [(False, False), (False, False), (True, True)]


def test_a_job_that_lost_its_lock_commits_nothing(bucket, run, letters, manual, monkeypatch):
    def commit_too_late(*arguments):
        files.publish(files.Lock(url).path, b"another job")
        return commit(*arguments)

    (url, _), commit = bucket, shards.commit_dataset
    monkeypatch.setattr(shards, "commit_dataset", commit_too_late)
    flags = {"input_file": manual, "tokenizer": letters, "dupe_factor": 1, "output_dir": url}
    assert "lost its lock" in run("prepare_pretraining", **flags).error
    left = objects_in(url)
    assert "meta_data.json" not in left and left[f"{files.LOCKS}/lock"] == b"another job"


@pytest.mark.parametrize("replacing", [False, True])
def test_a_job_that_stalls_anywhere_leaves_its_successors_dataset_alone(
    bucket, letters, tmp_path, replacing
):
    """`benchmarks.buckets` tries every one of the changes."""
    url, rivals = (
        bucket[0],
        stalls.Rivals(bucket[1], tmp_path, letters, replacing, is_rerun=replacing),
    )
    expected, (changes, *_) = rivals.expected(f"{url}/alone"), rivals.race(f"{url}/counted")
    numbers = [number for number, name in enumerate(changes) if "meta_data.json" in name]
    numbers.append(next(number for number, name in enumerate(changes) if ".tfrecord" in name))
    numbers.append(release := len(changes) - 1)
    assert len(numbers) >= 4 and files.LOCKS in changes[release]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        races = list(pool.map(rivals.race, (f"{url}/race{n}" for n in numbers), numbers))
    for number, (_, errors, found) in zip(numbers, races, strict=True):
        assert (errors["second"], found) == ("", expected), changes[number]
        assert "lost its lock" in errors["first"] or number == release, changes[number]


@pytest.mark.parametrize("replacing", [False, True])
def test_a_manifest_that_arrives_after_the_successors_is_refused(
    bucket, letters, tmp_path, replacing
):
    url, rivals = bucket[0], stalls.Rivals(bucket[1], tmp_path, letters, replacing, is_rerun=False)
    changes, *_ = rivals.race(f"{url}/counted")
    is_put = re.compile(r"(PUT|POST) (?!.*\?delete).*counted/meta_data").match
    number = max(number for number, change in enumerate(changes) if is_put(change))
    _, errors, found = rivals.race(f"{url}/late", number, arrives_late=True)
    assert "lost its lock" in errors["first"] and found == rivals.expected(f"{url}/alone")


def test_and_one_that_arrives_before_it_is_replaced(bucket, run, letters, tmp_path, monkeypatch):
    def commit_second(*arguments):
        files.publish(f"{url}/meta_data.json", b'{"train_data_size": 7}')
        return commit(*arguments)

    (url, _), commit = bucket, shards.commit_dataset
    monkeypatch.setattr(shards, "commit_dataset", commit_second)
    (rows := tmp_path / "rows.csv").write_text("text,label\na,x\nb,y\n")
    said = run("prepare_classification", train_file=rows, tokenizer=letters, output_dir=url)
    assert said.status == 0 and files.read_json(f"{url}/meta_data.json")["train_data_size"] == 2


def test_a_pipeline_without_a_lock_leaves_another_staged_build_alone(bucket):
    staging = DatasetFolder(bucket[0]).staging
    staging.publish("build.json", b'{"fingerprint": "second"}')
    Ledger(staging, "second").open()
    Ledger(staging, "first").close()
    assert Ledger(staging, "second").is_open()


def test_checks_that_are_always_too_slow_end_with_a_message(monkeypatch):
    monkeypatch.setattr(fencing, "TRUSTED_SECONDS", 0.001)

    def confirm():
        with fencing.confirming("slow"):
            time.sleep(0.002)

    with pytest.raises(ShardmillError, match="Check the connection"):
        fencing.require_recent("slow", confirm)


def test_a_large_upload_whose_name_is_taken_is_refused(bucket):
    files.publish(path := f"{bucket[0]}/shard", b"first")
    with pytest.raises(FileExistsError):
        files.publish(path, bytes(15 << 20), replace=False)
    assert files.read_bytes(path) == b"first"


def test_a_write_that_is_under_way_cannot_replace_the_next_jobs_file(bucket):
    def write(data, meanwhile=lambda: None):
        def work(attempt):
            with attempt.publishing("shard") as output:
                output.write(data)
                meanwhile()
            return {}

        (ledger := Ledger(DatasetFolder(bucket[0]), data.decode())).open()
        ledger.once(Stage("stage", "", ""), 0, work)

    with pytest.raises(ShardmillError, match="Another job has finished or replaced"):
        write(b"first", lambda: write(b"second"))
    assert objects_in(bucket[0])["shard"] == b"second"
    write(b"third")
    assert objects_in(bucket[0])["shard"] == b"third"
