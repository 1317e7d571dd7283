"""Our tables' features beside those of TAPAS's own converter, with its listed faults mended."""

import os
import shutil

import numpy as np
import pytest

import shardmill
from tests.support import dropped_in, manifest_of, oracle, parse_records, records_of, slow

WTQ_FILES = {"train": "random-split-1-train", "dev": "random-split-1-dev", "test": "test"}
# The task, its folder, the reference's name for each split compared, and the examples' length
CASES = {
    "sqa": ("sqa", "sqa", {"dev": "random-split-1-dev"}, 512),
    "short": ("sqa", "sqa", {"train": "random-split-1-train"}, 64),
    "wtq": ("wtq", "wtq", WTQ_FILES, 512),
    "wikisql": ("wikisql", "wikisql", {"train": "train", "test": "test"}, 512),
    "supervised": ("wikisql_supervised", "wikisql", {"train": "train"}, 512),
    "tabfact": ("tabfact", "tabfact", {"dev": "dev", "test": "test"}, 512),
}
QUICK = ("sqa", "wtq", "wikisql")
STEPS = {"short": 12, "sqa": 3, "tabfact": 4}  # Their tables recur, and the reference is slow.
RANKS = ("column_ranks", "inv_column_ranks")
EVERYTHING = bool(os.environ.get("SHARDMILL_TEST_EVERYTHING"))


@pytest.mark.parametrize("case", [pytest.param(c, marks=() if c in QUICK else slow) for c in CASES])
def test_features_equal_the_references(data, bert, tmp_path, case):
    task, name, files, length = CASES[case]
    folder, ours = shutil.copytree(data / "tables" / name, tmp_path / "in"), tmp_path / "ours"
    for path in list(folder.glob("test*.jsonl")):  # The sample has no training split.
        shutil.copy(path, folder / path.name.replace("test", "train"))
    config = shardmill.TablesConfig(
        task_name=task, data_dir=folder, tokenizer=bert, max_seq_length=length, output_dir=ours
    )
    splits = shardmill.prepare_tables(config, shardmill.RunOptions(num_workers=1))["splits"]
    job = {"task": task.upper(), "folder": folder, "files": list(files.values()), "mend": True}
    job |= {"vocab": ours / "tokenizer" / "vocab.txt", "length": length, "output": tmp_path}
    every = STEPS.get(case, 1) if EVERYTHING else 12
    job |= {"every": every, "remember": True}
    (counts,) = oracle("tapas_features", {"jobs": [job]})

    for split, file in files.items():
        features = {n: f for n, f in splits[split]["features"].items() if n != "follows"}
        theirs, own = (
            parse_records([tmp_path / f"{file}.tfrecord"], features),
            records_of(ours, split),
        )
        places = {name: place for place, name in enumerate(own["question_id"][:, 0])}
        same = [places[name] for name in theirs["question_id"][:, 0]]
        # The one listed fault that is not mended there: ranks beyond their embeddings.
        fitting = np.maximum(*(theirs[name] for name in RANKS)).max(1) <= 255
        assert fitting.mean() > 0.9 and max(own[name].max() for name in RANKS) <= 255
        for feature, expected in theirs.items():
            rows = fitting if feature in RANKS else slice(None)
            np.testing.assert_array_equal(
                own[feature][same][rows], expected[rows], f"{split} {feature}"
            )
        skipped = {
            one.split()[1].encode() for one in counts["refused"] if one.startswith(f"{file} ")
        }
        assert skipped & places.keys() == (set() if split == "train" else skipped)
        assert len(same) + len(skipped) == counts["taken"][file] > 0
        assert splits[split]["inputs_read"] == counts["questions"][file]
    if case == "sqa":
        assert (splits["dev"]["inputs_read"], splits["dev"]["examples"]) == (2265, 2265)
        assert {drop["split"] for drop in dropped_in(ours)} <= {"train"}
        assert manifest_of(ours)["eval_data_size"] == 2265
