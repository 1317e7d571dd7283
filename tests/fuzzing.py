"""Feeds mutated inputs to our own parsers, with Numba's bounds checks on.

    python -m tests.fuzzing records --minutes=60

A parser must agree with its oracle or raise the error that it documents. Each case follows from its
seed alone, so `--first=SEED --minutes=0` repeats a finding.
"""

import argparse
import collections
import contextlib
import io
import itertools
import json
import logging
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

if __name__ == "__main__":
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ.setdefault("NUMBA_CACHE_DIR", tempfile.mkdtemp(prefix="shardmill-fuzzing-"))

import numpy as np
from tokenizers import Tokenizer

import shardmill
from shardmill import files
from shardmill.dataset.parsing import ExampleParser
from shardmill.errors import BadInput, ShardmillError
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.readers import frames
from shardmill.readers.examples import read_example
from shardmill.readers.json_objects import NestedObjects, parse_object
from shardmill.readers.tabular.fields import split_fields
from shardmill.readers.tabular.json_rows import JsonFile
from shardmill.readers.text_files import TextFile
from shardmill.tokenization.batches import Texts, as_array
from tests.support import ROOT, lists_of, manifest_of
from tests.tokenizers_of_today import KINDS, saved

FIXTURES = ROOT / "tests" / "fixtures" / "v1"
ODD_BYTES = [
    b"\0",
    b"\xff" * 9,
    b"\x80",
    b"\x7f",
    b"\\",
    b'"',
    b"{",
    b"]",
    b"\n",
    b",",
    b"\x0a\x00",
]
ODD_VALUES = [None, True, -1, 0, 3, 2**70, 0.5, float("nan"), "", "x", [], [[]], {}, {"0": {}}]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, other = (rng.randrange(len(data) + 1) for _ in range(2))
        new = rng.choice([rng.randbytes(1), rng.choice(ODD_BYTES), data[other : other + 30], b""])
        data[at : at + rng.choice([0, 1, 1, len(new), 40])] = new
    return bytes(data)


def with_odd_value(value, rng):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    (value := value.copy())[key] = with_odd_value(value[key], rng)
    return value


def records(home):
    """`verify` finds any change to a shard, and an Example has the values that protobuf reads."""
    names = ("classification", "regression", "dynamic_packed", "tables", "packed")
    folders = [shutil.copytree(FIXTURES / name, home / name) for name in names]

    def check(rng):
        split = manifest_of(folder := rng.choice(folders))["splits"]["train"]
        whole = (path := folder / split["shards"][0]["file"]).read_bytes()
        messages, parser = (
            list(frames.messages_in(io.BytesIO(whole))),
            ExampleParser(split["features"]),
        )
        for message in (mutated(rng.choice(messages), rng) for _ in range(50)):
            parsed = parser.parse(as_array(message), np.array([0]), np.array([len(message)]))
            if not parsed.valid[0]:
                assert parser.explain(parsed, 0)
            elif example := read_example(message):
                for name in split["features"]:
                    theirs = np.array(list(example[name][1]), parsed.columns[name].dtype)
                    np.testing.assert_equal(parsed.columns[name].ravel()[: len(theirs)], theirs)
        reframed = b"".join(frames.framed(mutated(one, rng)) for one in messages)
        path.write_bytes(changed := rng.choice([mutated(whole, rng), reframed]))
        try:
            found = shardmill.verify(shardmill.VerifyConfig(data_dir=folder, progress=False))
            assert bool(found["problems"]) == (changed != whole)
        finally:
            path.write_bytes(whole)

    return check


def scanners(home):
    """The JSON scanners find the values that `json` finds, and CSV's cells lie inside the text."""

    def value(rng, depth):
        keys = rng.sample(["qas", "a", 'q"as', "qas\\", "é", "[{"], rng.randrange(4))
        if depth and rng.random() < 0.8:
            inner = {key: value(rng, depth - 1) for key in keys}
            return rng.choice([inner, list(inner.values())])
        return rng.choice([*keys, 1.5, None])

    def objects_in(value):
        if isinstance(value, dict) and "qas" in value:
            return [value]
        inner = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        return [found for one in inner for found in objects_in(one)]

    (home / "a.json").write_text("[]")
    text = TextFile.open(*files.describe([str(home / "a.json")]))
    scanner, rows = NestedObjects(text, ("qas",)), JsonFile.unnamed(text, b"[]")

    def check(rng):
        data = json.dumps(whole := [value(rng, 5)], indent=rng.choice([None, 1])).encode()
        assert [found for _, found in scanner.parse(data, 1)] == objects_in(whole)
        listed = json.dumps([whole, *whole, 1], indent=rng.choice([None, 1])).encode()
        assert [json.loads(one) for _, one in rows.sources(listed[1:], 1)] == [whole, *whole, 1]
        for changed in (mutated(data, rng).decode(errors="ignore").encode() for _ in range(10)):
            assert all(one.encode() in changed for _, one in rows.sources(changed, 1))
            with contextlib.suppress(BadInput):
                parse_object(changed)
            with contextlib.suppress(ShardmillError):
                list(scanner.parse(changed, 1))
            ways = (rng.random() < 0.5 for _ in range(2))
            fields = split_fields(changed + b"\n", ",", True, next(ways), final=next(ways))
            assert sum(map(len, fields.cells.as_bytes())) <= len(changed)

    return check


def tokenizers(home):
    """Each kind gives the ids and offsets of `tokenizers`."""
    ours = {kind: shardmill.load_tokenizer(saved(kind, home)) for kind in KINDS}
    # Saving can change a score's last bit, which decides ties, so both sides read the file.
    libraries = {kind: Tokenizer.from_file(str(home / kind / "tokenizer.json")) for kind in KINDS}
    ours |= {"v1": shardmill.load_tokenizer(FIXTURES / "classification")}
    sample = "The rain's  1,990 café\t東京は\u200b फूल ``AB'' a b\n".encode()

    def check(rng):
        kind = rng.choice(list(ours))
        odd = (chr(rng.randrange(rng.choice([0x250, 0x3100, 0x110000]))) for _ in range(40))
        texts = [
            mutated(sample + one.encode(errors="ignore") * rng.choice([1, 2, 300]), rng)
            for one in odd
        ]
        texts = [text.decode(errors="ignore") for text in texts]
        ids = lists_of(ours[kind].encode_batch(Texts.of(texts)))
        _, offsets = ours[kind].encode_with_offsets(texts)
        assert len(offsets) == sum(map(len, ids))
        if kind in KINDS:
            expected = [libraries[kind].encode(text, add_special_tokens=False) for text in texts]
            assert [
                t for t, own, theirs in zip(texts, ids, expected, strict=True) if own != theirs.ids
            ] == []
            assert offsets.tolist() == [list(span) for one in expected for span in one.offsets]

    return check


def checkpoints(home):
    """A damaged model folder opens, or is refused with a message."""
    names = ("exported_huggingface", "run/model", "table_run/model", "../v2/modernbert_run/model")
    folders = [shutil.copytree(FIXTURES / name, home / str(n)) for n, name in enumerate(names)]

    def check(rng):
        whole = (path := rng.choice(sorted((folder := rng.choice(folders)).iterdir()))).read_bytes()
        changed = mutated(whole[:3000], rng) + whole[3000:]
        if path.suffix == ".json" and rng.random() < 0.8:
            changed = json.dumps(with_odd_value(json.loads(whole), rng)).encode()
        path.write_bytes(changed)
        try:
            with contextlib.suppress(ShardmillError):
                archive = open_checkpoint(str(folder)).archive
                for name in archive.readers:
                    archive.read(name)
        finally:
            path.write_bytes(whole)

    return check


TARGETS = {target.__name__: target for target in (records, scanners, tokenizers, checkpoints)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--minutes", type=float, default=60, help="of CPU time")
    parser.add_argument("--first", type=int, default=0)
    flags, findings = parser.parse_args(), collections.Counter()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        check = TARGETS[flags.target](Path(home))
        for seed in itertools.count(flags.first):
            try:
                check(random.Random(seed))
            except BaseException as error:  # A panic in Rust is no Exception.
                if isinstance(error, KeyboardInterrupt):
                    break
                findings[place := str(traceback.extract_tb(error.__traceback__)[-1])] += 1
                if findings[place] <= 5:
                    print(f"Seed {seed}: {traceback.format_exc(-3)[-1500:]}", flush=True)
            if time.process_time() > 60 * flags.minutes:
                break
    minutes = time.process_time() / 60
    print(f"Seeds {flags.first} to {seed} in {minutes:.0f} minutes: {findings.total()} failed.")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
