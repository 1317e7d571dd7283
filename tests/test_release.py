"""Programs written for a release keep working, and get the same bytes."""

import json
import pickle

import pytest

import shardmill
from tests import release
from tests.support import ROOT, has_scores

FIXTURES = ROOT / "tests" / "fixtures" / "v1"
RELEASE = json.loads((FIXTURES / "release.json").read_text())


def test_every_public_name_keeps_its_parameters_and_their_defaults():
    now = release.public_names()
    kept = {
        name: {key: now[name].get(key) for key in parameters}
        for name, parameters in RELEASE["names"].items()
    }
    required = RELEASE["names"]["shardmill.EvaluateConfig"]["data_dir"]
    assert (
        "empty" in required and kept["shardmill.EvaluateConfig"]["data_dir"] == "KEYWORD_ONLY None"
    )
    kept["shardmill.EvaluateConfig"]["data_dir"] = required  # --input_file can now replace it.
    assert kept == RELEASE["names"]


def test_every_task_writes_the_bytes_of_the_release(every_task):
    """Two of the manifests, and so their cards, have gained a statistic or a warning."""
    assert every_task[1].keys() == RELEASE["files"].keys()
    assert {name for name, digest in every_task[1].items() if digest != RELEASE["files"][name]} == {
        f"{folder}/{name}"
        for folder in ("dynamic_packed", "tables_wikisql_supervised")
        for name in ("meta_data.json", "croissant.json")
    } | {"tables_wikisql_supervised/README.md"}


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
    assert has_scores(scores, stored)
    run("export", model_dir=FIXTURES / "run", format=format, output_dir=tmp_path)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {
        p.name: p.read_bytes() for p in old.iterdir()
    }
