"""What earlier releases stored still opens, whole."""

import json
import re
import shutil

import google_crc32c
import pytest

import shardmill
from shardmill import load_tokenizer
from shardmill.data.opening import open_dataset
from tests.corpora import rows_in
from tests.support import ROOT, examples_in, has_scores, manifest_of, records_of, rows_of, verified

FIXTURES = ROOT / "tests" / "fixtures"
DATASETS = sorted(
    p.parent for p in FIXTURES.glob("*/*/meta_data.json") if p.parent.name != "corpus"
)


@pytest.mark.parametrize("folder", DATASETS, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_a_stored_dataset_has_its_records_and_its_tokenizer(folder):
    manifest = manifest_of(folder)
    assert load_tokenizer(folder).identity() == manifest["tokenizer"]
    for name, split in manifest["splits"].items():
        assert {len(rows) for rows in records_of(folder, name).values()} == {split["examples"]}
        for shard in split["shards"]:
            checksum = google_crc32c.value((folder / shard["file"]).read_bytes())
            assert f"{checksum:08x}" == shard["crc32c"]


def test_the_datasets_of_version_2_decode_and_its_runs_give_their_scores(run):
    causal = shardmill.open_dataset(FIXTURES / "v2" / "causal")
    text = causal.tokenizer.decode(causal.records()[:]["input_ids"].ravel().tolist())
    assert sorted(filter(None, map(str.strip, re.split("</s>|<pad>", text)))) == [
        "rain",
        "sun shines",
    ]
    for name in ("roberta_run", "modernbert_run"):
        stored = json.loads((FIXTURES / "v2" / name / "eval_results.json").read_text())
        del stored["step"]
        flags = {
            "model_dir": FIXTURES / "v2" / name,
            "data_dir": FIXTURES / "v2" / "classification",
        }
        assert has_scores(run("evaluate", **flags).out, stored)


@pytest.mark.parametrize("task", ["tagging", "multi_label", "choice", "pairs"])
def test_the_text_tasks_of_version_2_give_their_scores(run, task):
    folder = FIXTURES / "v2" / f"{task}_run"
    stored = json.loads((folder / "eval_results.json").read_text())
    del stored["step"]
    said = run("evaluate", model_dir=folder / "model", data_dir=verified(FIXTURES / "v2" / task))
    assert has_scores(said.out, stored) and stored["examples"] == 2


def test_the_corpus_of_version_2_is_whole_and_can_be_tokenized(pretrain):
    folder = verified(FIXTURES / "v2" / "corpus")
    assert [(row["id"], row["text"]) for row in rows_in(folder)] == [
        ("a", "Rain falls.\nSun shines.")
    ]
    assert manifest_of(pretrain(folder))["splits"]["train"]["inputs_read"] == 1


def test_a_stored_seek_table_leads_to_the_records():
    folder = FIXTURES / "v2" / "gzipped"
    (batch,) = shardmill.open_dataset(folder).loader("train", 20, seed=None)
    assert batch["input_ids"].tolist() == records_of(folder)["input_ids"].tolist()


def test_the_rows_of_version_1_are_as_they_were_written():
    assert rows_of(FIXTURES / "v1" / "classification", "dev") == [("sunfalls", "dry")]
    assert rows_of(FIXTURES / "v1" / "regression")[0] == ("rainfalls|sun", 0.5)


@pytest.mark.parametrize("layout", ["dynamic", "packed", "dynamic_packed"])
def test_the_layouts_of_version_1_feed_the_trainer(layout):
    dataset = shardmill.open_dataset(FIXTURES / "v1" / layout)
    (batch,) = dataset.tf_dataset(batch_size=100).as_numpy_iterator()
    texts = sorted(sorted(pair) for *pair, _ in examples_in(batch))
    spelt = [[dataset.tokenizer.spell(ids).strip() for ids in pair] for pair in texts]
    assert spelt == [["rain falls", "sun shines"], ["snow", "wind blows"]]
    assert batch["masked_lm_weights"].sum() == 2


def test_the_run_of_version_1_gives_its_scores_and_goes_on(run, tmp_path):
    folder = shutil.copytree(FIXTURES / "v1" / "run", tmp_path / "run")
    flags = {"data_dir": FIXTURES / "v1" / "classification"}
    stored = json.loads((folder / "eval_results.json").read_text())
    del stored["step"]
    assert has_scores(run("evaluate", model_dir=folder, **flags).out, stored)
    flags |= {"model_config": "model.json", "learning_rate": 0.05, "train_batch_size": 4}
    longer = run("train", output_dir=folder, num_train_steps=22, **flags)
    assert longer.status == 0 and "Resuming after update 20" in longer.err


def test_the_questions_of_version_1_have_what_scoring_needs():
    (squad,), (nq,) = (
        open_dataset(str(FIXTURES / "v1" / n)).splits("dev") for n in ("squad", "nq")
    )
    asked = [(entry["id"], entry["context"], entry["answers"]) for entry in squad.inputs()]
    assert asked == [("a", "Rain falls.", ["Rain"]), ("b", "Rain falls.", [])]
    (page,) = nq.inputs()
    assert page["annotations"][0]["short_answers"] == [[1, 2]]
    assert page["candidates"][0]["words"][1] == "rain"


@pytest.mark.parametrize(("name", "data"), [("table_run", "tables"), ("headline_run", "headlines")])
def test_the_other_models_of_version_1_give_their_scores(run, name, data):
    folder = FIXTURES / "v1" / name
    stored = json.loads((folder / "eval_results.json").read_text())
    del stored["step"]
    said = run("evaluate", model_dir=folder / "model", data_dir=FIXTURES / "v1" / data)
    assert has_scores(said.out, stored) and stored["examples"] > 1
