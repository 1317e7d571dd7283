"""`train_vocab` gives the same files in this process, in Beam, and with any number of workers."""

import subprocess
import sys

import pytest

from shardmill.vocabulary import sample, words
from tests import corpora
from tests.support import contents_of, objects_in, slow, upload


@pytest.fixture(scope="module")
def mixed(manual, tmp_path_factory):
    """Flags for three formats that share documents, of which the smallest has to repeat."""
    documents = [text.split("\n") for text in manual.read_text().split("\n\n")]
    source = corpora.write_sources(
        tmp_path_factory.mktemp("mixed"),
        plain=corpora.sentences(documents[:-300]),
        packed=corpora.COMPRESSIONS["gzip"](corpora.jsonl(documents[-600:-1])),
        rows=corpora.parquet([["ฝนตกหนัก in 1990, they left"], *documents[-3:]]),
    )
    flags = ["--sampling=temperature", "--dedup=near", "--sample_mb=0.2", "--vocab_size=400"]
    return [*flags, *(f"--source={name}={path}" for name, path in source.items())]


def same_as_alone(run, flags, folder, *runner):
    for name, own in (("alone", ()), ("beam", runner)):
        said = run("train_vocab", *flags, *own, output_dir=folder / name)
        assert (said.status, "counting its words" in said.err) == (0, name == "beam"), said.err
    return contents_of(folder / "beam") == contents_of(folder / "alone") != {}


@slow
def test_two_workers_give_the_same_files_and_leave_no_others(run, mixed, tmp_path):
    assert same_as_alone(run, mixed, tmp_path, "--num_workers=2")
    assert not list((tmp_path / "beam").glob(".*"))


@pytest.mark.parametrize("kind", ["unigram", "wordpiece", "byte_bpe"])
def test_beam_adds_up_a_large_samples_slices(run, mixed, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sample, "_MIN_SLICE_BYTES", 1)
    monkeypatch.setattr(words, "_RUNNING_TEXT_BYTES", 50_000)
    assert same_as_alone(run, [*mixed, f"--model_type={kind}"], tmp_path, "--num_workers=1")


@pytest.mark.parametrize("bucket", ["gs"], indirect=True)
def test_workers_share_their_files_through_a_bucket(run, bucket, tmp_path):
    url, _ = bucket
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.gz").write_bytes(corpora.COMPRESSIONS["gzip"](b"rain fell\n" * 99))
    upload(tmp_path / "in", f"{url}/in")
    flags = {"input_file": f"{url}/in/a.gz", "model_type": "bpe", "vocab_size": 20}
    assert run("train_vocab", output_dir=tmp_path / "out", **flags).status == 0
    assert run("train_vocab", output_dir=f"{url}/out", num_workers=1, **flags).status == 0
    assert objects_in(f"{url}/out") == contents_of(tmp_path / "out")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--runner=NoSuchRunner", "cannot be used"),
        ("--no_wait_until_finish", "trains in this process"),
        ("--dry_run", "has no dry run"),
        ("--min_document_chars=99", "holds no text to train on"),
    ],
)
def test_what_cannot_work_is_one_message_and_leaves_nothing(run, tmp_path, flag, message):
    (path := tmp_path / "rain.txt").write_text("Rain fell.\n")
    flags = {"input_file": path, "output_dir": tmp_path / "out", "dedup": "exact"}
    assert message in run("train_vocab", flag, "--noprogress", num_workers=1, **flags).error
    assert not list(tmp_path.glob("out/*"))


def test_the_command_imports_beam_only_when_it_needs_it():
    code = "import sys, shardmill.vocabulary.command; sys.exit('apache_beam' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
