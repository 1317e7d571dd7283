"""Jobs that want the same folder in an object store."""

import concurrent.futures
import contextlib
import threading

import pytest

from shardmill import ShardmillError, files
from shardmill.builds.ledger import Ledger, Stage
from shardmill.dataset.folder import DatasetFolder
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
    url, rivals = bucket[0], stalls.Rivals(bucket[1], tmp_path, letters, replacing)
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
