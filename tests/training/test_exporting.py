import json
import random

import numpy as np
import pytest
import tensorflow as tf

import shardmill
from shardmill.exporters.graph_tokenizer import GraphTokenizer
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.models.checkpoints.model_folder import spec_to_json
from shardmill.tasks.tables.cell_selection import cell_selection_of
from shardmill.tokenization.batches import Texts
from shardmill.training.model_loading import make_model
from tests.recordings import recorded_oracle
from tests.support import lists_of, oracle, slow
from tests.tables import CITIES
from tests.training.models import random_model
from tests.training.test_weights import TO_GOOGLE, renamed

AWKWARD = [
    *("Crème BRÛLÉE, naïve İstanbul ΟΔΟΣ", "東京は晴れ。ガスとカス", "한국어 फूल ที่", "", " \t\n"),
    *("in 1990, 2,000, and [SEP] <pad>", "a\u200bb\xa0c\u3000d\x00e\x85f ﬁ²", "x" * 201, "é" * 200),
]
FAMILIES = [
    *(("bert", task) for task in ("classification", "regression", "pretraining", "squad", "nq")),
    *(("albert", task) for task in ("classification", "pretraining", "squad")),
    *(("distilbert", task) for task in ("classification", "pretraining", "squad")),
    *(("tapas", task) for task in ("table_qa", "table_entailment", "table_pretraining")),
    *(
        (family, task)
        for family in ("roberta", "modernbert")
        for task in ("classification", "pretraining", "squad")
    ),
    ("xlm-roberta", "regression"),
]


def export(model, format, folder, **settings):
    config = shardmill.ExportConfig(model_dir=model, format=format, output_dir=folder, **settings)
    return shardmill.export(config)


def task_in(folder):
    source = open_checkpoint(str(folder))
    task = make_model(source.spec)
    assert load_weights(task.weights(), source.spec, source) == []
    return task


@pytest.mark.parametrize("name", ["letters", "trained", "albert", "multilingual", "unstripped"])
def test_the_graphs_tokenizer_gives_our_ids(name, request, hub):
    if name in ("multilingual", "unstripped"):
        vocab = hub("google-bert/bert-base-multilingual-cased", "vocab.txt")
        tokenizer = shardmill.load_tokenizer(vocab, do_lower_case=name == "unstripped")
    else:
        tokenizer = shardmill.load_tokenizer(request.getfixturevalue(name))
    rng, letters = random.Random(0), [*"".join(AWKWARD[:7]), *map(chr, range(0x500))]
    texts = [*AWKWARD, *("".join(rng.choices(letters, k=rng.randrange(30))) for _ in range(2000))]
    ours = lists_of(tokenizer.encode_as_reference(Texts.of(texts)))
    theirs = GraphTokenizer(tokenizer).ids(tf.constant(texts)).to_list()
    assert [text for text, a, b in zip(texts, ours, theirs, strict=True) if a != b] == []


@pytest.mark.parametrize("format", ["huggingface", "tf1"])
@pytest.mark.parametrize(("family", "task"), FAMILIES)
def test_exporting_and_importing_again_changes_nothing(
    format, family, task, run, letters, tmp_path
):
    model = random_model(tmp_path / "model", letters, task, family)
    said = run("export", model_dir=model, format=format, output_dir=tmp_path / "out")
    if format == "tf1" and family not in ("bert", "albert", "tapas"):
        assert f"Google's format has no {family}" in said.error
        return
    before, after = task_in(model), task_in(tmp_path / "out")
    assert after.spec == before.spec
    for name, weight in before.weights().items():
        np.testing.assert_array_equal(after.weights()[name], weight)
    identities = [shardmill.load_tokenizer(one).identity() for one in (model, tmp_path / "out")]
    assert identities[0] == identities[1]


@pytest.mark.parametrize("family", ["bert", "albert"])
def test_the_tf1_checkpoint_has_googles_names(family, letters, tmp_path):
    from safetensors.numpy import load_file

    model = random_model(tmp_path / "model", letters, "pretraining", family)
    export(model, "tf1", tmp_path / "tf1")
    theirs = load_file(f"{export(model, 'huggingface', tmp_path / 'hf')}/model.safetensors")
    reader = tf.train.load_checkpoint(tf.train.latest_checkpoint(tmp_path / "tf1"))
    assert {renamed(name, TO_GOOGLE) for name in theirs} == {*reader.get_variable_to_shape_map()}
    for name, value in theirs.items():
        stored = reader.get_tensor(google := renamed(name, TO_GOOGLE))
        np.testing.assert_array_equal(stored.T if google.endswith("kernel") else stored, value)
    assert (
        json.loads((tmp_path / "tf1" / f"{family}_config.json").read_text())["hidden_act"] == "gelu"
    )


@slow
def test_transformers_loads_each_family_with_its_tokenizer_and_labels(letters, albert, tmp_path):
    cases, question = [], "In 2010, was the rain over 7?"
    for family, task in FAMILIES:
        tokenizer = albert if family == "albert" else letters
        model = random_model(tmp_path / f"{family}-{task}", tokenizer, task, family)
        folder = export(model, "huggingface", f"{model}-exported")
        cases.append((folder, question, CITIES if family == "tapas" else "The RAIN fell."))
    for (folder, *texts), theirs in zip(
        cases, recorded_oracle("transformers_exports", {"cases": cases}), strict=True
    ):
        task, tokenizer = (
            task_in(folder.removesuffix("-exported")),
            shardmill.load_tokenizer(folder),
        )
        ids = np.array(theirs["inputs"]["input_ids"], np.int32)
        types = np.array(theirs["inputs"].get("token_type_ids", 0 * ids), np.int32)
        types = np.moveaxis(np.atleast_3d(types), -1, 0)
        features = dict(zip(task.encoded_features, (ids, 1 + 0 * ids, *types), strict=True))
        assert theirs["missing"] == [], folder
        asked = [tokenizer.cls_id, *tokenizer.encode(texts[0]).ids, tokenizer.sep_id]
        assert ids[0, : len(asked)].tolist() == asked, folder
        assert not task.spec.labels or theirs["labels"] == list(task.spec.labels)
        features = {name: tf.constant(rows) for name, rows in features.items()}
        ours, outputs = task.exported(features), theirs["outputs"]
        if "token_embeddings" in ours:
            words = tf.convert_to_tensor(task.encoder.embeddings.word_embeddings.embeddings)
            ours = {"logits": task.masked_lm(ours["token_embeddings"], [tf.range(ids.size)], words)}
            outputs["logits"] = outputs.get("prediction_logits") or outputs["logits"]
        names = {
            "score": "logits",
            "token_logits": "logits",
            "aggregation_logits": "logits_aggregation",
        }
        compared = {
            name: names.get(name, name) for name in ours if names.get(name, name) in outputs
        }
        assert compared, folder
        for name, own in compared.items():
            mine, expected = np.ravel(np.asarray(ours[name])[..., :64]), np.ravel(outputs[own])
            scale = cell_selection_of(task.spec).temperature if name == "token_logits" else 1
            np.testing.assert_allclose(mine * scale, expected * scale, 1e-6, 1e-4, err_msg=folder)


def check_saved_models(texts_by_model, tmp_path):
    cases, expected = [], []
    for folder, texts in texts_by_model.items():
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
        model, inputs = shardmill.load_model(folder), {"text": texts}
        if model.task == "classification":
            config = shardmill.PredictConfig(
                model_dir=folder, input_file=tmp_path / "rows.jsonl", output_dir=f"{folder}-answers"
            )
            with open(*shardmill.predict(config)) as lines:
                expected.append(list(map(json.loads, lines)))
        else:
            inputs |= {"text_pair": texts[::-1]} if model.task == "regression" else {}
            rows = zip(*inputs.values(), strict=True)
            expected.append(model.predict([dict(zip(inputs, row, strict=True)) for row in rows]))
        cases.append(
            (export(folder, "saved_model", f"{folder}-saved/1"), "serving_default", inputs)
        )
    for ours, theirs in zip(expected, oracle("saved_models", {"cases": cases}), strict=True):
        if "label" in theirs:
            assert theirs["label"] == [one["label"] for one in ours]
            assert theirs["labels"][0] == list(ours[0]["probabilities"])
            ours = [{"probabilities": list(one["probabilities"].values())} for one in ours]
        for name in ours[0]:
            np.testing.assert_allclose(theirs[name], [one[name] for one in ours], 0, 1e-5)


@slow
def test_a_fresh_process_gets_predicts_labels_scores_and_embeddings(
    data, bert, albert, letters, trained, tmp_path
):
    lines = (data / "glue" / "SST-2" / "dev.tsv").read_text().splitlines()[1:]
    texts = [*(line.split("\t")[0] for line in lines), *AWKWARD[:3], *AWKWARD[5:]]
    folders = [
        random_model(tmp_path / family, tokenizer, "classification", family, length=32)
        for family, tokenizer in (("bert", bert), ("albert", albert))
    ]
    assert len(lines) == 872
    scorer = random_model(tmp_path / "scorer", trained, "regression", length=16)
    encoder = random_model(tmp_path / "encoder", letters, "pretraining", "distilbert")
    others = dict.fromkeys([scorer, encoder], (*AWKWARD, "the rain " * 9))
    check_saved_models(dict.fromkeys(folders, texts) | others, tmp_path)


@pytest.mark.parametrize(
    "task",
    ["table_qa", *(pytest.param(task, marks=slow) for task in ("squad", "nq", "table_entailment"))],
)
def test_the_signature_for_ids_gives_the_models_logits(task, letters, tmp_path):
    folder = random_model(tmp_path / "model", letters, task)
    saved, ours = (
        tf.saved_model.load(export(folder, "saved_model", tmp_path / "1")),
        task_in(folder),
    )
    for shape in ((1, 5), (3, 40)):
        rows = np.random.default_rng(0).integers(2, size=(len(ours.encoded_features), *shape))
        features = {
            n: tf.constant(r, tf.int32) for n, r in zip(ours.encoded_features, rows, strict=True)
        }
        features["input_mask"] = tf.ones(shape, tf.int32)
        theirs = saved.signatures["ids"](**features)
        for name, value in ours.exported(features).items():
            if value.dtype == tf.float32:
                np.testing.assert_allclose(theirs[name], value, 1e-4, 1e-4)


def test_nothing_is_written_over(run, letters, tmp_path):
    model = random_model(tmp_path / "model", letters, "regression")
    flags = {"model_dir": model, "format": "huggingface"}
    assert "already holds files" in run("export", output_dir=tmp_path, **flags).error
    assert "holds the model itself" in run("export", "--overwrite", output_dir=model, **flags).error


def test_a_head_that_was_replaced_after_the_export_is_believed(letters, tmp_path):
    from safetensors.numpy import load_file, save_file

    folder = export(
        random_model(tmp_path / "model", letters, "squad"), "huggingface", tmp_path / "hf"
    )
    weights = load_file(path := f"{folder}/model.safetensors")
    assert spec_to_json(task_in(folder).spec)["null_score_diff_threshold"] == 9
    save_file({n: w for n, w in weights.items() if not n.startswith("answerability")}, path)
    assert spec_to_json(task_in(folder).spec).get("null_score_diff_threshold") is None
