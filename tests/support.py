"""What the tests share. Records are read back with TensorFlow, never with our own code."""

import dataclasses
import functools
import itertools
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shardmill

ROOT = Path(__file__).parents[1]
SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PAD, UNK, CLS, SEP, MASK = range(5)
_WITH_PATHS = ("build.json", "job.yaml")

slow = pytest.mark.skipif(
    not os.environ.get("SHARDMILL_TEST_EVERYTHING"),
    reason="takes minutes; set SHARDMILL_TEST_EVERYTHING=1",
)


# An installed copy then shares the checkout's machine code, which takes minutes to compile.
SHARED_CACHE = {"NUMBA_CACHE_DIR": str(ROOT / "shardmill" / "__pycache__")}


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The one message of a command that failed as it should."""
        assert self.status == 1
        assert self.out == ""
        assert "Traceback" not in self.err
        (line,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert self.err.endswith(line + "\n")
        return line


def run_program(*arguments, **options):
    command = [sys.executable, "-m", "shardmill", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def oracle(name, request):
    """Asks a reference package, in a process of its own because their flags collide."""
    start = f"runpy.run_module('tests.oracles.{name}', run_name='__main__', alter_sys=True)"
    command = [sys.executable, "-c", f"import gc, runpy; gc.set_threshold(100_000); {start}"]
    done = subprocess.run(
        command, input=json.dumps(request, default=str), capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def write_vocab(path, pieces):
    path.write_text("".join(f"{piece}\n" for piece in [*SPECIALS, *pieces]), encoding="utf-8")
    return path


def manifest_of(folder):
    return json.loads((folder / "meta_data.json").read_text())


def problems_in(folder, **settings):
    return shardmill.verify(shardmill.VerifyConfig(data_dir=folder, **settings))["problems"]


def verified(folder):
    """The fixtures pass every dataset that they build through this."""
    assert problems_in(folder) == []
    return Path(folder)


def dropped_in(folder):
    return [json.loads(line) for line in (folder / "dropped.jsonl").read_text().splitlines()]


def contents_of(folder):
    """Every file of a dataset that must be reproducible."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name not in _WITH_PATHS)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def parse_records(paths, features, compression="none"):
    """Values that an unpadded record lacks are -1."""
    import tensorflow as tf

    spec = {
        name: tf.io.FixedLenFeature(**f) if f.get("padded", True) else tf.io.RaggedFeature("int64")
        for name, f in features.items()
    }
    kind = "GZIP" if compression == "gzip" else ""
    records = [one for path in paths for one in tf.compat.v1.io.tf_record_iterator(str(path), kind)]
    columns = tf.io.parse_example(tf.constant(records, tf.string), spec)
    return {
        name: rows.numpy()
        if isinstance(rows, tf.Tensor)
        else rows.to_tensor(-1, shape=(None, *features[name]["shape"])).numpy()
        for name, rows in columns.items()
    }


def records_of(folder, split="train", shards=slice(None)):
    manifest = manifest_of(folder)
    entry = manifest["splits"][split]
    paths = [folder / shard["file"] for shard in entry["shards"][shards]]
    return parse_records(paths, entry["features"], manifest["compression"])


def rows_of(folder, split="train"):
    """Each example's text, without spaces and with "|" between a pair, and its label."""
    manifest, records = manifest_of(folder), records_of(folder, split)
    pieces = (folder / "tokenizer" / "vocab.txt").read_text().replace("[SEP]", "|").split("\n")
    texts = [
        "".join(pieces[n].removeprefix("##") for n in ids[1 : mask.sum() - 1])
        for ids, mask in zip(records["input_ids"], records["input_mask"], strict=True)
    ]
    labels = records["label_ids"].tolist()
    if manifest["labels"]:
        labels = [manifest["labels"][label] for label in labels]
    return list(zip(texts, labels, strict=True))


def unmasked(records):
    ids = records["input_ids"].copy()
    rows, slots = np.nonzero(records["masked_lm_weights"])
    ids[rows, records["masked_lm_positions"][rows, slots]] = records["masked_lm_ids"][rows, slots]
    return ids


def segments_of(records):
    """Yields the A and B of each unmasked example, as lists of ids."""
    for ids, mask, segment in zip(
        unmasked(records), records["input_mask"], records["segment_ids"], strict=True
    ):
        yield ids[(mask == 1) & (segment == 0)][1:-1].tolist(), ids[segment == 1][:-1].tolist()


def examples_in(records):
    """Yields the A, the B and the label of each example in dynamic or packed records."""
    rows = unmasked(records) if "masked_lm_ids" in records else records["input_ids"]
    names = ("a_lengths", "b_lengths", "next_sentence_labels")
    for ids, *columns in zip(rows.tolist(), *(records[name] for name in names), strict=True):
        for a, b, label in (own for own in zip(*columns, strict=True) if own[0]):
            assert (ids[0], ids[a - 1], ids[a + b - 1]) == (CLS, SEP, SEP)
            yield ids[1 : a - 1], ids[a : a + b - 1], int(label)
            ids = ids[a + b :]
        assert max(ids, default=0) <= 0


class Corpus:
    """A text in which every word starts with a piece of its own, so any segment can be placed."""

    def __init__(self, folder, documents=300):
        rng = random.Random(1)
        tails = {"": [], "x": [5], "xy": [5, 6]}
        pieces, texts = ["##x", "##y"], []
        self.documents, self.sentence_starts, self._places = [], [], {}
        for document in range(documents):
            ids, starts, lines = [], set(), []
            for _ in range(rng.choice([1, 2, 8, 20, 40])):
                starts.add(len(ids))
                words = []
                for _ in range(rng.randint(2, 12)):
                    head, tail = f"w{len(pieces):06d}", rng.choice(["", "", "", "x", "xy"])
                    self._places[len(SPECIALS) + len(pieces)] = (document, len(ids))
                    ids += [len(SPECIALS) + len(pieces), *tails[tail]]
                    pieces.append(head)
                    words.append(head + tail)
                lines.append(" ".join(words))
            texts.append("\n".join(lines))
            self.documents.append(ids)
            self.sentence_starts.append(starts)
        self.texts = texts
        self.vocab = write_vocab(folder / "vocab.txt", pieces)
        self.path = folder / "corpus.txt"
        self.path.write_text("\n\n".join(texts) + "\n")

    def place(self, segment):
        """Returns the document, start and end of a segment, which must be contiguous text."""
        document, start = self._places[segment[0]]
        assert self.documents[document][start : start + len(segment)] == segment
        return document, start, start + len(segment)


def sidecar_of(folder, split="dev"):
    entries = manifest_of(folder)["splits"][split]["sidecars"]
    lines = (
        line for entry in entries for line in (folder / entry["file"]).read_bytes().splitlines()
    )
    return list(itertools.accumulate(map(json.loads, lines), lambda before, own: before | own))


def upload(folder, url):
    """Copies a folder into a bucket, with the store's own client."""
    scheme, _, name, prefix = url.split("/", 3)
    for path in filter(Path.is_file, folder.rglob("*")):
        key = f"{prefix}/{path.relative_to(folder)}"
        if scheme == "s3:":
            _s3().put_object(Bucket=name, Key=key, Body=path.read_bytes())
        else:
            _gcs().bucket(name).blob(key).upload_from_string(path.read_bytes())
    return url


def objects_in(url):
    """What `contents_of` gives for a folder in a bucket, read with the store's own client."""
    scheme, _, name, prefix = f"{url}/".split("/", 3)
    if scheme == "s3:":
        keys = [
            one["Key"]
            for one in _s3().list_objects_v2(Bucket=name, Prefix=prefix).get("Contents", [])
        ]
        found = {key: _s3().get_object(Bucket=name, Key=key)["Body"].read() for key in keys}
    else:
        found = {
            blob.name: blob.download_as_bytes() for blob in _gcs().list_blobs(name, prefix=prefix)
        }
    named = {key.removeprefix(prefix): data for key, data in found.items()}
    return {name: data for name, data in named.items() if name not in _WITH_PATHS}


@functools.cache
def _s3():
    import boto3

    return boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])


def _gcs():
    from google.cloud import storage

    assert os.environ["STORAGE_EMULATOR_HOST"]
    return storage.Client(project=None)


def lists_of(tokens):
    """Returns each text's ids."""
    return [tokens.ids[a:b].tolist() for a, b in itertools.pairwise(tokens.bounds)]


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def sequences_of(folder, split="train"):
    """Each example's rows of text, without spaces, and with "|" between a pair."""
    records = records_of(folder, split)
    pieces = (folder / "tokenizer" / "vocab.txt").read_text().replace("[SEP]", "|").split("\n")
    return [
        [
            "".join(pieces[n].removeprefix("##") for n in ids[1 : mask.sum() - 1])
            for ids, mask in zip(rows, masks, strict=True)
            if mask.any()
        ]
        for rows, masks in zip(records["input_ids"], records["input_mask"], strict=True)
    ]


def has_scores(printed, stored):
    """Says whether `evaluate` still prints what a release stored. It may print more."""
    return {name: json.loads(printed)[name] for name in stored} == pytest.approx(stored, abs=1e-5)


def without_details(scores):
    return {name: value for name, value in scores.items() if "/" not in name}


def uploaded(settings, folder, url):
    """Uploads a job's folder of inputs, and returns its settings with their new paths."""
    remote = upload(folder, f"{url}/{folder.name}")
    return json.loads(json.dumps(settings, default=str).replace(str(folder), remote))
