"""Tagging, several labels, choices and embeddings, from their files to their predictions."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import logsumexp

import shardmill
from tests.recordings import recorded_oracle
from tests.support import lines_of, slow
from tests.training.models import opened, random_model
from tests.training.support import finish, log_of, losses_of, start

METRICS = {"tagging": "f1", "multi_label": "micro_f1", "choice": "accuracy", "pairs": "mrr"}
TEXTS = ["The rain in Spain, said Dr. O'Neil.", "a", "東京 café the raining " * 2]


@pytest.mark.parametrize("task", METRICS)
def test_a_task_is_learnt_and_its_files_get_their_answers(
    task, dataset, train, run, home, tmp_path
):
    flags = {"num_train_steps": 240, "learning_rate": 0.01, "eval_steps": 240, "log_steps": 120}
    outcome = train(data_dir=dataset(task), length_buckets=False, **flags)
    results, model, path = json.loads(outcome.out), tmp_path / "run", home / f"{task}_dev.jsonl"
    assert results[METRICS[task]] == 1 > results[f"baseline/{METRICS[task]}"]
    assert json.loads(run("evaluate", model_dir=model, input_file=path).out)[METRICS[task]] == 1
    assert run("inspect", dataset(task)).status == 0
    assert run("report", dataset(task), model, output_file=tmp_path / "page.html").status == 0

    flags = {"model_dir": model, "output_dir": tmp_path, "overwrite": True}
    run(
        "predict",
        input_file=path,
        **flags,
        **({"text_columns": "query"} if task == "pairs" else {}),
    )
    rows, raw = lines_of(path), lines_of(tmp_path / "predictions.jsonl")
    run("predict", data_dir=dataset(task), split="dev", **flags)
    stored = lines_of(tmp_path / "predictions.jsonl")
    if task == "pairs":
        np.testing.assert_allclose(
            *([one["embedding"] for one in own] for own in (raw, stored)), atol=1e-5
        )
        return
    key = {"tagging": "tags", "multi_label": "labels", "choice": "label"}[task]
    for made, name in ((raw, key), (stored, key), (stored, f"true_{key}")):
        assert [one[name] for one in made] == [row[key] for row in rows]
    if task == "tagging":
        (made,) = shardmill.load_model(model).predict([text := "a  B\t17 c " * 9])
        assert [text[one["start"] : one["end"]] for one in made["entities"]] == ["17"] * 9
    if task == "multi_label":
        kept = json.loads((model / "model" / "config.json").read_text())["thresholds"]
        assert (
            kept
            == {name: results[f"threshold/{name}"] for name in "ab"}
            != dict.fromkeys("ab", 0.5)
        )


@slow
@pytest.mark.parametrize("task", METRICS)
def test_no_engine_or_layout_changes_an_update(task, dataset, train, run_on_jax, small, tmp_path):
    flags = {"data_dir": dataset(task), "model_config": small, "num_train_steps": 4, "log_steps": 1}
    flags |= {"dropout": 0.1, "learning_rate": 0.02, "train_batch_size": 8, "length_buckets": False}
    train(**flags)
    layout = {"num_replicas": 2, "gradient_accumulation_steps": 2}
    run_on_jax("train", output_dir=tmp_path / "jax", **layout, **flags)
    others = ["jax"]
    if task == "pairs":
        finish(start("train", output_dir=tmp_path / "replicas", **layout, **flags))
        others.append("replicas")
    for name in others:
        for key in ("loss", "gradient_norm"):
            ours, theirs = ([line[key] for line in log_of(tmp_path / n)] for n in ("run", name))
            assert theirs == pytest.approx(ours, rel=1e-3)
    assert len(set(losses_of(tmp_path / "run"))) == 4


def test_copies_of_a_text_are_not_each_others_negatives(letters, tmp_path):
    model = opened(random_model(tmp_path, letters, "pairs"))
    hashes = np.array([[1, 2, 3], [4, 2, 0], [1, 5, 4]], np.int32)
    vectors = np.random.default_rng(0).normal(0, 0.2, (3, 3, 4)).astype(np.float32)
    # Each query's candidates, as (example, row). The first is its positive.
    candidates = [
        [(0, 1), (0, 2), (2, 2)],
        [(1, 1), (0, 2), (2, 1)],
        [(2, 1), (0, 2), (1, 1), (2, 2)],
    ]
    logits = [[20 * vectors[n, 0] @ vectors[at] for at in own] for n, own in enumerate(candidates)]
    given = list(map(keras.ops.convert_to_tensor, (vectors, hashes, np.arange(3, dtype=np.int32))))
    loss = model.contrastive_loss(given[0], {"text_hashes": given[1]}, given[2])
    assert float(loss) == pytest.approx(sum(logsumexp(own) - own[0] for own in logits), rel=1e-5)


def test_a_taggers_saved_model_names_its_tags(run, letters, tmp_path):
    model = random_model(tmp_path / "model", letters, "tagging")
    run("export", model_dir=model, format="saved_model", output_dir=tmp_path / "out")
    features = dict.fromkeys(("input_ids", "input_mask", "segment_ids"), tf.ones((2, 3), tf.int32))
    loaded = tf.saved_model.load(tmp_path / "out")
    found = loaded.signatures["serving_default"](**features)
    assert found["labels"].numpy().tolist() == [[b"O", b"B-X", b"I-X", b"B-Y", b"I-Y"]] * 2
    np.testing.assert_allclose(
        found["logits"], opened(model).exported(features)["logits"], atol=1e-5
    )


def assert_same_entities(ours, theirs):
    found = [
        [
            [e["label"], e["start"], e["end"], pytest.approx(e["score"], abs=1e-4)]
            for e in one["entities"]
        ]
        for one in ours
    ]
    assert theirs == found and sum(map(len, theirs)) > 3


def test_exports_give_the_same_in_the_other_libraries_and_load_back(run, letters, tmp_path):
    question = {"context": TEXTS[0], "choices": ["a", "the rain", "b c d"]}
    cases = {
        "tagging": (TEXTS, "entities", {"texts": TEXTS, "strategy": "first"}),
        "multi_label": (TEXTS, "label_chances", {"texts": TEXTS}),
        "choice": ([question], "choice_chances", question),
        "pairs": (
            [{"text": text, "prompt_name": "query"} for text in TEXTS],
            "vectors",
            {"texts": TEXTS, "prompt_name": "query"},
        ),
    }
    ours, calls = {}, []
    for task, (instances, name, arguments) in cases.items():
        model, out = random_model(tmp_path / task, letters, task), tmp_path / f"{task}_out"
        format = "sentence_transformers" if task == "pairs" else "huggingface"
        assert run("export", model_dir=model, format=format, output_dir=out).status == 0
        ours[task] = shardmill.load_model(out).predict(instances)
        calls.append((name, {"folder": out, **arguments}))
    entities, labels, choices, vectors = recorded_oracle("text_task_peers", {"calls": calls})
    assert_same_entities(ours["tagging"], entities)
    assert labels == [pytest.approx(one["probabilities"], abs=1e-4) for one in ours["multi_label"]]
    assert choices == pytest.approx(ours["choice"][0]["probabilities"], abs=1e-4)
    np.testing.assert_allclose([one["embedding"] for one in ours["pairs"]], vectors, atol=1e-4)


@slow
def test_published_models_give_their_own_libraries_answers(hub):
    tagger, embedder = "dslim/bert-base-NER", "sentence-transformers/all-MiniLM-L6-v2"
    texts = [*TEXTS, "Wolfgang Müller of the U.N. flew from New York City to Ouagadougou on KLM."]
    long = [*texts, "Search finds the passage that answers a question. " * 40]
    for name in (tagger, embedder):
        hub(name, "config.json")
    calls = [("entities", {"folder": tagger, "texts": texts, "strategy": "first"})]
    calls.append(("vectors", {"folder": embedder, "texts": long}))
    entities, vectors = recorded_oracle("text_task_peers", {"calls": calls})
    assert_same_entities(shardmill.load_model(tagger).predict(texts), entities)
    ours = [one["embedding"] for one in shardmill.load_model(embedder).predict(long)]
    np.testing.assert_allclose(ours, vectors, atol=1e-4)
