"""Programs written for a release keep working, and get the same bytes."""

import json
import pickle

import pytest

import shardmill
from tests import release
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "v1"
RELEASE = json.loads((FIXTURES / "release.json").read_text())


def test_every_public_name_keeps_its_parameters_and_their_defaults():
    now = release.public_names()
    kept = {
        name: {key: now[name].get(key) for key in parameters}
        for name, parameters in RELEASE["names"].items()
    }
    assert kept == RELEASE["names"]


def test_every_task_writes_the_bytes_of_the_release(every_task):
    assert every_task[1] == RELEASE["files"]


def test_a_seed_gives_the_order_and_the_masks_of_the_release(every_task):
    assert release.streams_of(every_task[0]) == RELEASE["streams"]


def test_a_config_with_the_options_of_tasks_can_be_pickled():
    config = shardmill.PredictConfig(model_dir="a", data_dir="b", output_dir="c", beam_size=2)
    assert pickle.loads(pickle.dumps(config)) == config


@pytest.mark.parametrize("format", ["huggingface", "tf1"])
def test_an_export_of_the_release_gives_its_scores_and_is_written_again(run, tmp_path, format):
    stored = json.loads((FIXTURES / "run" / "eval_results.json").read_text())
    del stored["step"]
    old = FIXTURES / f"exported_{format}"
    scores = run("evaluate", model_dir=old, data_dir=FIXTURES / "classification").out
    assert json.loads(scores) == pytest.approx(stored, abs=1e-5)
    run("export", model_dir=FIXTURES / "run", format=format, output_dir=tmp_path)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {
        p.name: p.read_bytes() for p in old.iterdir()
    }
