import json
import random
import shutil
import struct
import subprocess
import sys
import tracemalloc

import google_crc32c
import numpy as np
import pytest

import shardmill
from shardmill.dataset.records import encode_records
from shardmill.features.schema import Feature
from shardmill.readers.frames import framed
from tests.support import ROOT, manifest_of, problems_in, records_of, slow, upload
from tests.test_fixtures import DATASETS


def edit_manifest(folder, change):
    change(manifest := manifest_of(folder))
    (folder / "meta_data.json").write_text(json.dumps(manifest))


def flip(rng, folder, files):
    data = bytearray((folder / (name := rng.choice(files))).read_bytes())
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    (folder / name).write_bytes(data)
    return {name}


def truncate(rng, folder, files):
    data = (folder / (name := rng.choice(files))).read_bytes()
    (folder / name).write_bytes(data[: rng.randrange(len(data))])
    return {name}


def delete(rng, folder, files):
    (folder / (name := rng.choice(files))).unlink()
    return {name}


def swap(rng, folder, files):
    a, b = rng.sample([name for name in files if name.endswith(".tfrecord")], 2)
    first = (folder / a).read_bytes()
    (folder / a).write_bytes((folder / b).read_bytes())
    (folder / b).write_bytes(first)
    return {a, b}


def add(rng, folder, files):
    name = rng.choice(files)
    stray = name.replace("-of-", "7-of-")
    shutil.copy(folder / name, folder / stray)
    return {stray}


def miscount(rng, folder, files):
    def change(manifest):
        split = rng.choice(list(manifest["splits"].values()))
        places = [(manifest, "train_data_size"), (split["stats"], "tokens")]
        places += [(split, key) for key in ("examples", "inputs_read", "inputs_used")]
        places += [(rng.choice(split["shards"]), key) for key in ("examples", "bytes")]
        if labels := split["stats"].get("label_counts"):
            places.append((labels, rng.choice(list(labels))))
        entry, key = rng.choice(places)
        entry[key] += rng.choice([-1, 1, 1000])

    edit_manifest(folder, change)
    return {"meta_data.json"}


@pytest.mark.parametrize("kind", ["pretraining", "gzip", "squad", "table_qa"])
@slow
def test_any_damage_is_laid_at_the_right_file(kind, built_task, pretrain, corpus, tmp_path):
    rng = random.Random(kind)
    if kind == "gzip":
        whole = pretrain("\n\n".join(corpus.texts[:20]), compression="gzip", num_shards=3)
    else:
        whole = built_task(kind)
    files = [str(path.relative_to(whole)) for path in sorted(whole.rglob("*-of-*"))]
    for trial in range(90):
        damage = (flip, truncate, delete, swap, add, miscount)[trial % 6]
        folder = shutil.copytree(whole, tmp_path / str(trial))
        expected = damage(rng, folder, files)
        assert {problem["file"] for problem in problems_in(folder)} == expected, damage.__name__


@pytest.mark.parametrize("folder", DATASETS, ids=lambda path: path.name)
def test_stored_datasets_are_sound(folder):
    assert problems_in(folder) == []


def test_the_program_names_record_and_offset_and_fails(run, built_task):
    folder = built_task("pretraining")
    assert run("verify", folder).out.endswith("Nothing is wrong.\n")
    shard = folder / "train-00000-of-00001.tfrecord"
    offsets = np.fromfile(next(folder.glob("index/train*")), "<u8,<u4")["f0"].tolist()
    data = bytearray(shard.read_bytes())
    for number in range(7, 12):
        data[offsets[number] + 40] ^= 1
    shard.write_bytes(data)
    said = run("verify", folder, limit=1)
    assert said.status == 1 and shard.name in said.err
    assert f"{shard.name}, record 7 at offset {offsets[7]:,}: its checksum" in said.out
    assert "4 more of its records" in said.out
    assert run("verify", folder, split="dev").status == 0
    assert json.loads(run("verify", shard, "--json").out)["problems"][1]["offset"] == offsets[8]

    shard.write_bytes(data[: offsets[5]])
    assert f"record 5 at offset {offsets[5]:,}: the file ends here" in run("verify", folder).out


@pytest.mark.parametrize("size", [2**63, 2**40, 255 << 20])
def test_a_huge_length_with_a_right_checksum_takes_no_memory(size, tmp_path):
    field = struct.pack("<Q", size)
    crc = google_crc32c.value(field)
    header = field + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
    (tmp_path / "a.tfrecord").write_bytes(framed(b"a") + header + framed(b"b"))
    problems_in(tmp_path)  # Compiling takes memory.
    tracemalloc.start()
    (problem,) = problems_in(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (problem["record"], problem["offset"]) == (1, 17) and peak < 8 << 20


@pytest.mark.parametrize(
    ("task", "feature", "place", "value", "words"),
    [
        ("pretraining", "input_ids", 1, 10**6, "input_ids has a value outside the vocabulary"),
        ("pretraining", "input_ids", 1, -1, "input_ids has a value outside the vocabulary"),
        ("pretraining", "input_mask", 1, 0, "not ones and then zeros"),
        ("pretraining", "input_mask", slice(2, None), 0, "masked position lies in the padding"),
        ("pretraining", "source_id", (), 1, "outside the manifest's sources"),
        ("classification", "label_ids", (), 2, "outside the 2 labels"),
        ("classification", "input_ids", 0, 9, "does not start with [CLS]"),
        ("regression", "label_ids", (), np.nan, "score is not a number"),
        ("squad", "end_positions", (), 300, "answer does not lie among its tokens"),
        ("nq", "answer_types", (), 5, "outside the types of answer"),
        ("table_qa", "column_ranks", 9, 256, "outside its embedding"),
        ("classification", "segment_ids", None, None, "it has no segment_ids"),
    ],
)
def test_a_record_that_was_written_wrong_is_found(task, feature, place, value, words, built_task):
    folder = built_task(task)
    records = {n: c.astype("S") if c.dtype == object else c for n, c in records_of(folder).items()}
    if place is None:
        del records[feature]
    else:
        records[feature][0, ...][place] = value
    forms = manifest_of(folder)["splits"]["train"]["features"]
    schema = [Feature(name, forms[name]["dtype"], forms[name]["shape"], "") for name in records]
    frames, _ = encode_records(schema, records)
    frames.tofile(folder / "train-00000-of-00001.tfrecord")
    first = problems_in(folder)[0]
    assert (first["record"], first["offset"]) == (0, 0) and words in first["problem"]


def test_the_tokenizer_the_drops_and_the_manifests_shape_are_checked(run, built_task):
    folder = built_task("classification")
    vocabulary = folder / "tokenizer" / "vocab.txt"
    vocabulary.write_text(vocabulary.read_text().replace("rain", "snow"))
    (folder / "dropped.jsonl").write_text("{\n")
    assert [p["file"] for p in problems_in(folder)] == ["tokenizer/vocab.txt", "dropped.jsonl"]
    edit_manifest(folder, lambda m: m["splits"]["train"]["shards"][0].update(file="../other"))
    assert "its splits.train.shards.0.file is missing or wrong" in run("verify", folder).error
    (folder / "meta_data.json").write_text("{")
    assert "meta_data.json is damaged" in run("verify", folder).error


def test_a_manifest_with_any_value_lost_gives_no_traceback(run, built_task, tmp_path):
    folder, rng = built_task("pretraining"), random.Random(0)
    whole = (folder / "meta_data.json").read_text()
    for _ in range(60):
        entry = manifest = json.loads(whole)
        while True:
            keys = list(entry) if isinstance(entry, dict) else range(len(entry))
            key = "splits" if entry is manifest and rng.random() < 0.7 else rng.choice(keys)
            if not (isinstance(entry[key], dict | list) and entry[key]) or rng.random() < 0.2:
                break
            entry = entry[key]
        entry[key] = rng.choice([None, "x", -1, [], {}])
        (folder / "meta_data.json").write_text(json.dumps(manifest))
        for command in ("verify", "inspect"):
            assert run(command, folder).status in (0, 1)


def test_all_four_commands_work_in_a_store(run, bucket, classify, tmp_path):
    url, _ = bucket
    first, second = (classify(f"text,label\nrain {n},wet\nsun,{n}\n") for n in "ab")
    upload(first, f"{url}/first")
    assert run("merge", f"{url}/first", second, output_dir=f"{url}/both").status == 0
    assert "Records: 4. Files: 2 " in run("verify", f"{url}/both").out
    assert "rain b" in run("inspect", f"{url}/both", start=2).out
    assert run("report", f"{url}/both", output_file=f"{url}/page.html").status == 0
    assert shardmill.open_dataset(f"{url}/both").records()[3]["label_ids"] == 2
    shutil.copy(next(second.glob("*.tfrecord")), first / "train-00001-of-00001.tfrecord")
    upload(first, f"{url}/first")
    assert "is a stray" in run("verify", f"{url}/first").out


def test_none_of_them_imports_tensorflow_or_beam(tmp_path):
    folder = ROOT / "tests" / "fixtures" / "v1" / "squad"
    script = f"""
import sys, shardmill
from shardmill.cli.main import main
for words in (["inspect"], ["verify"], ["report"], ["merge", "--output_dir=out"]):
    assert main([*words, {str(folder)!r}]) == 0
assert len(list(shardmill.open_dataset("out").records())) == 2
assert not {{"tensorflow", "apache_beam"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
