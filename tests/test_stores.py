"""Builds and runs on S3 and Cloud Storage."""

import gc
import io
import json
import random
import shutil
import time

import boto3
import pytest

import shardmill
from shardmill import ShardmillError, files
from shardmill.data import order
from shardmill.files import objects, s3
from tests.questions import qa, squad
from tests.stalls import short_leases
from tests.support import contents_of, manifest_of, objects_in, slow, upload
from tests.training.conftest import SMALL
from tests.training.support import finish, start, without_timings

only_s3 = pytest.mark.parametrize("bucket", ["s3"], indirect=True)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(objects, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr("shardmill.files.s3.CLIENT_ATTEMPTS", 1)
    monkeypatch.setattr("shardmill.files.gcs.CLIENT_SECONDS", 0.1)


def test_globs_match_as_on_a_disk(bucket, tmp_path):
    names = ["a.txt", "b.txt", ".hidden.txt", "deep/c.txt", "deep/er/d.txt", "deep/.git/e.txt"]
    for name in [*names, "deeper.md", "a b+é.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    url = upload(tmp_path, bucket[0])
    for pattern in (
        "*.txt",
        "?.txt",
        "deep",
        "deep/",
        "**/*.txt",
        "d*/[cd].txt",
        "dee*",
        ".h*",
        "*/**",
        "[^a].txt",
        "[!a].txt",
        "a.txt",
    ):
        ours, theirs = (
            files.describe(files.match(f"{root}/{pattern}")) for root in (url, tmp_path)
        )
        assert [(f.name, f.size) for f in ours] == [(f.name, f.size) for f in theirs], pattern
    with pytest.raises(ShardmillError, match="No file matches"):
        files.match(f"{url}/a")
    (file,) = files.describe(files.match(f"{url}/a.txt"))
    files.publish(file.path, b"A.TXT")
    with pytest.raises(ShardmillError, match="changed during the job"):
        files.open_input(file).read()


def test_reads_are_ranged_and_equal_a_files_even_when_requests_fail(bucket):
    (url, proxy), rng = bucket, random.Random(0)
    data = rng.randbytes(3_000_000)
    files.publish(f"{url}/empty", b"")
    files.publish(f"{url}/file", data)
    assert files.read_bytes(f"{url}/empty") == files.read_bytes(f"{url}/empty", 5) == b""
    proxy.rate = 0.1
    with files.open_file(f"{url}/file") as ours, io.BytesIO(data) as theirs:
        for _ in range(60):
            at, size = rng.randrange(len(data) + 9), rng.choice([1, 500, 30_000])
            assert ours.seek(at) == theirs.seek(at)
            assert (ours.read(size), ours.readline()) == (theirs.read(size), theirs.readline())
        assert max(size for _, _, size in proxy.requests) < 200_000
        assert ours.seek(-9, io.SEEK_END) == len(data) - 9 and ours.read() == data[-9:]
        assert ours.seek(0) == 0 and b"".join(ours) == data


def test_an_upload_that_fails_half_way_leaves_the_old_object(bucket, monkeypatch):
    url, proxy = bucket
    files.publish(f"{url}/file", b"old")
    with pytest.raises(ZeroDivisionError), files.publishing(f"{url}/file") as stream:
        stream.write(b"new")
        raise ZeroDivisionError
    assert objects_in(url) == {"file": b"old"}
    proxy.rate = 1
    monkeypatch.setattr(objects, "RETRY_SECONDS", 0.3)
    with pytest.raises(OSError, match=r"for 0\.3 seconds"):
        files.read_bytes(f"{url}/file")


def test_a_large_object_is_streamed_and_appears_whole_or_not_at_all(bucket, monkeypatch):
    (url, proxy), piece = bucket, random.Random(0).randbytes(1 << 20)
    monkeypatch.setattr(files.access.storage_of(url), "part_bytes", 5 << 20)

    def write(piece, replace=True):
        with files.publishing(f"{url}/file", replace=replace) as stream:
            for _ in range(11):
                stream.write(piece)
            assert sum(method == "PUT" for method, _, _ in proxy.requests) >= 2
            assert piece[0], "Stop here."

    proxy.rate = 0.3
    write(piece)
    proxy.rate = 0
    with pytest.raises(AssertionError, match="Stop here"):
        write(bytes(1 << 20))
    with pytest.raises(FileExistsError):
        write(piece[::-1], replace=False)
    gc.collect()
    assert objects_in(url) == {"file": piece * 11}


@only_s3
def test_the_client_itself_waits_out_throttling(bucket, monkeypatch):
    url, proxy = bucket
    monkeypatch.setattr(s3, "CLIENT_ATTEMPTS", 10)
    monkeypatch.setattr(objects, "RETRY_SECONDS", 0)
    proxy.per_second = 8
    for _ in files.in_parallel(url, lambda n: files.publish(f"{url}/{n}", b""), range(17)):
        pass
    assert len(files.list_folder(url)) == 17 and proxy.failures["throttled"]


def test_an_outage_is_waited_out_with_a_warning(bucket, monkeypatch, caplog):
    url, proxy = bucket
    files.publish(f"{url}/file", b"text")
    monkeypatch.setattr(objects, "_QUIET_SECONDS", 0.05)
    proxy.dark_until = time.monotonic() + 0.5
    assert files.read_bytes(f"{url}/file") == b"text"
    assert "is busy or out of reach" in caplog.text


@only_s3
def test_a_public_bucket_is_read_without_credentials(bucket, monkeypatch, tmp_path):
    client, (url, _) = boto3.client("s3"), bucket
    client.create_bucket(Bucket="public")
    client.put_object(Bucket="public", Key="a.txt", Body=b"rain")
    rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    rule["Resource"] = ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    client.put_bucket_policy(Bucket="public", Policy=policy)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    (file,) = files.describe(files.match("s3://public/*.txt"))
    assert files.open_input(file).read() == b"rain"
    with pytest.raises(OSError, match="there are no AWS credentials"):
        files.list_folder(url)


@pytest.mark.parametrize("bucket", ["gs"], indirect=True)
def test_a_bucket_that_charges_its_readers_needs_the_flag(bucket, run, letters, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "mine")
    files.publish("gs://requester@paid/in/a.txt", b"a rain\nthe rain\n")
    flags = {"input_file": "gs://paid/in", "tokenizer": letters, "output_dir": bucket[0]}
    assert "pass --requester_pays" in run("prepare_pretraining", **flags).error
    assert run("prepare_pretraining", "--requester_pays", **flags).status == 0
    assert not [path for _, path, _ in bucket[1].requests if "/bucket/" in path and "mine" in path]


@only_s3
def test_a_missing_bucket_or_wrong_key_gives_one_message(bucket, run, letters, manual, monkeypatch):
    flags = {"input_file": manual, "tokenizer": letters}
    said = run("prepare_pretraining", output_dir="s3://absent/out", **flags).error
    assert "s3://absent: There is no such bucket" in said
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    files.access._storage.cache_clear()
    try:
        said = run("prepare_pretraining", output_dir=bucket[0], **flags).error
    finally:
        files.access._storage.cache_clear()
    assert "403" in said and "check the AWS credentials" in said


@pytest.fixture(scope="module")
def inputs(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copy(corpus.vocab, folder)
    (folder / "corpus.txt").write_text("\n\n".join(corpus.texts[:40]))
    (folder / "RTE").mkdir()
    lines = corpus.texts[0].split()
    rows = [f"{n}\t{word}\t{word}\t{'not_' * (n % 2)}entailment\n" for n, word in enumerate(lines)]
    for name in ("train.tsv", "dev.tsv"):
        (folder / "RTE" / name).write_text("".join(["index\tsentence1\tsentence2\tlabel\n", *rows]))
    (folder / "squad.json").write_text(
        json.dumps(squad((lines[0], qa("q", lines[1], (lines[0], 0)))))
    )
    return folder


COMMANDS = {
    "prepare_pretraining": "--input_file={}/c*.txt --max_seq_length=64 --num_shards=3",
    "prepare_glue": "--task_name=RTE --data_dir={} --compression=gzip",
    "prepare_squad": "--train_file={0}/squad.json --dev_file={0}/squad.json",
}


@pytest.mark.parametrize("bucket", ["s3", "gs", "emulated"], indirect=True)
@pytest.mark.parametrize("command", COMMANDS)
@slow
def test_a_store_that_fails_one_request_in_ten_gets_the_local_bytes(
    bucket, run, inputs, command, tmp_path
):
    url, proxy = bucket

    def build(root, output):
        flags = COMMANDS[command].format(root).split()
        return run(command, *flags, tokenizer=f"{root}/vocab.txt", output_dir=output)

    assert build(inputs, tmp_path).status == 0
    upload(inputs, f"{url}/in")
    proxy.rate = 0.1
    outcome, again = build(f"{url}/in", f"{url}/out/"), build(f"{url}/in", f"{url}/out")
    proxy.rate = 0
    assert outcome.status == 0, outcome.err
    assert "nothing to do" in again.err
    assert objects_in(f"{url}/out") == contents_of(tmp_path)
    assert proxy.failures.total() > 5


@pytest.mark.parametrize("compression", ["none", "gzip"])
@only_s3
def test_batches_from_a_store_are_those_from_a_disk(
    bucket, pretrain, corpus, compression, monkeypatch
):
    folder = pretrain("\n\n".join(corpus.texts[:20]), num_shards=3, compression=compression)
    url = upload(folder, bucket[0])

    def first_batch(root):
        return next(iter(shardmill.open_dataset(root).loader("train", 1000)))["input_ids"].tolist()

    def of_one_rank(root):
        loader = shardmill.open_dataset(root).loader("train", 100, rank=7, world_size=50)
        return [batch["input_ids"].tolist() for batch in loader]

    assert first_batch(url) == first_batch(folder) and of_one_rank(url) == of_one_rank(folder)
    monkeypatch.setattr(order, "SMALL_SPLIT_BYTES", 0)
    assert first_batch(url) == first_batch(folder)
    name = manifest_of(folder)["splits"]["train"]["shards"][1]["file"]
    data = (folder / name).read_bytes()
    files.publish(f"{url}/{name}", data[:200] + bytes(50) + data[250:])
    with pytest.raises(ShardmillError, match=f"{name} or its index is damaged"):
        first_batch(url)


@slow
def test_a_run_in_a_store_is_killed_and_goes_on_with_nothing_local(bucket, classify, run, tmp_path):
    url, _ = bucket
    rows = "text,label\n" + "a rain,wet\nthe b c,dry\n" * 20
    data, first, whole = (
        classify(rows, rows, max_seq_length=16),
        tmp_path / "first",
        tmp_path / "whole",
    )
    (tmp_path / "small.json").write_text(json.dumps(SMALL | {"num_hidden_layers": 1}))
    run(
        "train",
        data_dir=data,
        model_config=tmp_path / "small.json",
        num_train_steps=1,
        dropout=0,
        output_dir=first,
    )
    flags = {"num_train_steps": 400, "save_checkpoints_steps": 40, "eval_steps": 200, "dropout": 0}
    assert run("train", data_dir=data, init_checkpoint=first, output_dir=whole, **flags).status == 0

    flags |= {"data_dir": upload(data, f"{url}/data"), "output_dir": f"{url}/run"}
    flags["init_checkpoint"] = upload(first, f"{url}/first")
    (tmp_path / "lost").mkdir()
    victim = start("train", {"TMPDIR": str(tmp_path / "lost")}, **flags)
    while not files.list_folder(f"{url}/run/checkpoints"):
        assert victim.poll() is None, victim.communicate()
        time.sleep(0.02)
    victim.kill()
    finish(victim, status=-9)
    shutil.rmtree(tmp_path / "lost")
    with short_leases():
        assert "Resuming after update" in run("train", **flags).err
    stored, local = objects_in(f"{url}/run"), contents_of(whole)
    for name in ("model/model.safetensors", "eval_results.json"):
        assert stored[name] == local[name]
    assert without_timings(stored["metrics.jsonl"]) == without_timings(local["metrics.jsonl"])
    assert any(name.startswith("tensorboard/") for name in stored)
