"""Our tables' features beside those of TAPAS's own converter, with its listed faults mended."""

import shutil

import numpy as np
import pytest

import shardmill
from tests.recordings import checksums, recorded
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
RANKS = ("column_ranks", "inv_column_ranks")


def condensed(records, absent, unranked):
    """Returns checksums of each feature in the order of the ids, without some questions."""
    ids = [name.decode() for name in records["question_id"][:, 0]]
    order = [row for row in np.argsort(ids, stable=True) if ids[row] not in absent]
    ranked = [row for row in order if ids[row] not in unranked]
    return {
        name: checksums(rows[ranked if name in RANKS else order]) for name, rows in records.items()
    }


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
    job |= {"vocab": ours / "tokenizer" / "vocab.txt", "length": length, "remember": True}
    features = {n: f for n, f in splits[next(iter(files))]["features"].items() if n != "follows"}

    def ask():
        (counts,), found = oracle("tapas_features", {"jobs": [job | {"output": tmp_path}]}), {}
        for file in files.values():
            theirs = parse_records([tmp_path / f"{file}.tfrecord"], features)
            # The one listed fault that is not mended there: ranks beyond their embeddings.
            beyond = np.maximum(*(theirs[name] for name in RANKS)).max(1) > 255
            unranked = [name.decode() for name in theirs["question_id"][beyond, 0]]
            found[file] = counts[file] | {"unranked": unranked}
            found[file]["features"] = condensed(theirs, (), unranked)
        return found

    references = recorded("tapas_features", [job, features], ask)
    for split, file in files.items():
        theirs, own = references[file], records_of(ours, split)
        refused, ids = set(theirs["refused"]), {name.decode() for name in own["question_id"][:, 0]}
        assert splits[split]["inputs_read"] == theirs["questions"] == len(ids | refused)
        assert refused & ids == (set() if split == "train" else refused)
        assert len(theirs["unranked"]) < 0.1 * len(ids) and max(own[n].max() for n in RANKS) <= 255
        own = {name: own[name] for name in features}
        assert condensed(own, refused, theirs["unranked"]) == theirs["features"], split
    if case == "sqa":
        assert (splits["dev"]["inputs_read"], splits["dev"]["examples"]) == (2265, 2265)
        assert {drop["split"] for drop in dropped_in(ours)} <= {"train"}
        assert manifest_of(ours)["eval_data_size"] == 2265
