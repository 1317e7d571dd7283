"""The fuzzers' first cases, so that they keep working, and what they have found."""

import json
import random
import shutil

import pytest

from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.readers import frames
from tests.fuzzing import FIXTURES, TARGETS
from tests.support import problems_in


@pytest.mark.parametrize("name", TARGETS)
def test_the_first_seeds_find_nothing(name, tmp_path):
    check = TARGETS[name](tmp_path)
    for seed in range(30):
        check(random.Random(seed))


def test_a_shard_without_one_readable_example_is_reported(tmp_path):
    folder = shutil.copytree(FIXTURES / "classification", tmp_path / "data")
    next(folder.glob("train-*")).write_bytes(frames.framed(b"\xff"))
    assert any("not a tf.train.Example" in one["problem"] for one in problems_in(folder))


@pytest.mark.parametrize(
    ("model", "file", "change"),
    [
        ("exported_huggingface", "tokenizer.json", lambda own: own.update(pre_tokenizer=True)),
        ("table_run/model", "config.json", lambda own: own["encoder"].update(model_type={})),
    ],
)
def test_a_value_of_another_type_in_a_models_files_gets_a_message(model, file, change, tmp_path):
    path = shutil.copytree(FIXTURES / model, tmp_path / "model") / file
    change(described := json.loads(path.read_text()))
    path.write_text(json.dumps(described))
    with pytest.raises(ShardmillError, match=str(tmp_path)):
        open_checkpoint(str(path.parent))
