"""TAPAS's models beside `transformers`', the scorers, and each task through the whole chain."""

import csv
import dataclasses
import json
import os
import shutil

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import shardmill
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.tasks.tables import conversations
from shardmill.tasks.tables.cell_selection import CELL_SELECTION, NO_AGGREGATION, WEAK
from shardmill.tasks.tables.features.inputs import COUNT, NONE
from shardmill.tasks.tables.losses import weakly_supervised
from shardmill.tasks.tables.metrics import TablePrediction, score
from shardmill.training.model_loading import make_model
from tests.recordings import recorded_oracle
from tests.support import manifest_of, oracle, records_of, sidecar_of, slow, without_details
from tests.tables import CITIES, asked, delimited, learnable, write_task
from tests.training.conftest import QUIET
from tests.training.forking import Forked
from tests.training.models import random_model
from tests.training.support import finish

QA, LENGTH = "TapasForQuestionAnswering", 96


def settings_of(task, **changes):
    selection = dataclasses.replace(CELL_SELECTION[task], **changes)
    labels = 4 * (selection.aggregation != NO_AGGREGATION)
    weak = {"use_answer_as_supervision": selection.aggregation == WEAK}
    return dataclasses.asdict(selection) | weak | {"num_aggregation_labels": labels}


CASES = {
    "sqa": (QA, settings_of("sqa")),
    "absolute": (QA, settings_of("sqa") | {"reset_position_index_per_cell": False}),
    "wtq": (QA, settings_of("wtq")),
    "wtq without cutoff": (QA, settings_of("wtq", answer_loss_cutoff=None, temperature=1.0)),
    "wtq by cells": (QA, settings_of("wtq", cell_selection_preference=0.99)),
    "wikisql": (QA, settings_of("wikisql")),
    "wikisql without cutoff": (
        QA,
        settings_of("wikisql", answer_loss_cutoff=None, temperature=1.0),
    ),
    "supervised": (QA, settings_of("wikisql_supervised")),
    "tabfact": ("TapasForSequenceClassification", {"num_labels": 2}),
    "pretraining": ("TapasForMaskedLM", {}),
}


@pytest.fixture(scope="module")
def by_transformers(home, letters):
    """Returns for each case the model's folder, the dataset, and `transformers`' outputs."""
    rows = [
        asked("over 7 people?", (0, 0), id="a", more=("NONE", "", 1)),
        asked("and in 1848 or so", (2, 1), (1, 1), (0, 2), id="a", position=1, more=("SUM", 8, 0)),
        asked("how many are there", (0, 0), (1, 0), (2, 0), more=("COUNT", 3, 1)),
        asked("the mean of them", (1, 1), more=("AVERAGE", 0.5, 0)),
    ]
    more = ("aggregation", "float_answer", "class_index")
    folder, data = write_task(home / "cities", {"t.csv": CITIES}, more, dev=rows), {}
    for task in ("wikisql_supervised", "pretraining"):
        paths = {"data_dir": folder, "tokenizer": letters, "output_dir": home / task}
        config = shardmill.TablesConfig(task_name=task, max_seq_length=LENGTH, **paths)
        size = shardmill.prepare_tables(config, QUIET)["tokenizer"]["vocab_size"]
        data[task] = {
            n: c
            for n, c in records_of(home / task, "dev").items()
            if c.dtype != object and c.ndim > 1
        }
        np.savez(home / f"{task}.npz", **data[task])
    sources = {name: name if name == "pretraining" else "wikisql_supervised" for name in CASES}
    cases = [
        (head, {**settings, "vocab_size": size}, home / f"hf {name}", home / f"{sources[name]}.npz")
        for name, (head, settings) in CASES.items()
    ]
    results = oracle("transformers_tapas", {"cases": cases})
    return {
        name: (case[2], data[sources[name]], result)
        for name, case, result in zip(CASES, cases, results, strict=True)
    }


def model_in(folder):
    source = open_checkpoint(str(folder))
    task = make_model(source.spec)
    assert load_weights(task.weights(), source.spec, source) == []
    return task


def tensors(columns):
    return {n: tf.cast(c, tf.int32 if c.dtype == np.int64 else c.dtype) for n, c in columns.items()}


@pytest.mark.parametrize("case", CASES)
def test_logits_and_losses_equal_transformers(by_transformers, case):
    folder, columns, expected = by_transformers[case]
    task, features = model_in(folder), tensors(columns)
    if case == "pretraining":
        losses, weights = task.outputs(features)["losses"], columns["masked_lm_weights"]
        means = np.sum(losses * weights, axis=1) / weights.sum(axis=1)
        assert means == pytest.approx([one["loss"] for one in expected], abs=1e-4)
        return
    each, outputs = task.forward(features, None)
    names = {"logits": "token_logits" if CASES[case][0] == QA else "class_logits"}
    for example, theirs in enumerate(expected):
        loss = sum(values[example] for values in each.values())
        assert float(loss) == pytest.approx(theirs.pop("loss"), abs=1e-4, rel=1e-6)
        for name, (logits,) in theirs.items():
            ours = outputs[names.get(name, "aggregation_logits")][example, : len(logits)]
            # A cell that is ruled out has a logit near -10,000, where 32 bits step by 0.001.
            assert ours.numpy() == pytest.approx(logits, abs=1e-4, rel=2e-7)
    if "without cutoff" in case:
        assert np.count_nonzero(each["answer_loss"]) == 3


def test_googles_checkpoint_loads_like_hugging_faces(by_transformers, tmp_path):
    folder, columns, _ = by_transformers["wtq"]
    graph, renames = (
        tf.Graph(),
        {"LayerNorm/weight": "LayerNorm/gamma", "LayerNorm/bias": "LayerNorm/beta"},
    )
    renames |= {
        "tapas/": "bert/",
        "layer/": "layer_",
        "aggregation_classifier/weight": "output_weights_agg",
    }
    renames |= {"aggregation_classifier/bias": "output_bias_agg"}
    with graph.as_default():
        for name, value in safetensors.numpy.load_file(folder / "model.safetensors").items():
            name = name.replace(".", "/")
            for old, new in renames.items():
                name = name.replace(old, new)
            dense = name.endswith("/weight") and "embeddings" not in name
            tf.compat.v1.Variable(
                value.T if dense else value, name=name.replace("/weight", "/kernel" * dense)
            )
        with tf.compat.v1.Session() as session:
            session.run(tf.compat.v1.global_variables_initializer())
            tf.compat.v1.train.Saver().save(session, f"{tmp_path}/tapas_wtq_reset/model.ckpt")
    config = json.loads((folder / "config.json").read_text())
    google = {
        name: config[name]
        for name in config
        if name.endswith(("_size", "_layers", "_heads", "_embeddings"))
    }
    google |= {
        "type_vocab_size": config["type_vocab_sizes"],
        "model_type": "bert",
        "hidden_act": "gelu",
    }
    (tmp_path / "tapas_wtq_reset" / "bert_config.json").write_text(json.dumps(google))
    ours, theirs = (
        model_in(one).forward(tensors(columns), None)
        for one in (tmp_path / "tapas_wtq_reset", folder)
    )
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_equal(
            {n: v.numpy() for n, v in one.items()}, {n: v.numpy() for n, v in other.items()}
        )


def test_rows_beyond_63_are_told_apart_and_only_answers_weigh_tenfold(
    by_transformers, tabulate, tmp_path
):
    """Two faults of the reference's loss."""
    rows = [asked("a", (row, 0), id=f"q{row}") for row in (70, 71)]
    task = write_task(tmp_path / "in", {"t.csv": [["n"], *[["x"]] * 80]}, dev=rows)
    records = records_of(tabulate(task), "dev")
    features = tensors({name: column for name, column in records.items() if column.dtype != object})
    each, _ = model_in(by_transformers["sqa"][0]).forward(features, None)
    assert each["selection_loss"][0] != each["selection_loss"][1]
    each, outputs = model_in(by_transformers["wikisql"][0]).forward(features, None)
    logits, labels, mask = (
        outputs["token_logits"].numpy(),
        records["label_ids"],
        records["input_mask"],
    )
    terms = np.where(labels, 10 * np.logaddexp(0, -logits), np.logaddexp(0, logits))
    assert each["selection_loss"].numpy() == pytest.approx(
        (terms * mask).sum(1) / mask.sum(1), rel=1e-5
    )


@pytest.mark.parametrize(
    ("task", "name", "split"),
    [
        ("sqa", "sqa", "dev"),
        ("wtq", "wtq", "dev"),
        ("wikisql", "wikisql/merged", "test"),
        ("tabfact", "tabfact", "test"),
    ],
)
def test_gold_answers_get_full_marks_on_every_convertible_question(
    tabulate, data, bert, task, name, split
):
    entries = sidecar_of(
        tabulate(data / "tables" / name, task, tokenizer=bert, max_seq_length=512), split
    )

    def gold(entry):
        true = entry["answer"]
        if not true["cells"] and task == "wtq":  # Only the number is known: a cell must hold it.
            return {**entry, "rows": [true["denotation"]]}, TablePrediction([(0, 0)])
        logits = np.eye(2)[true["label"]] if task == "tabfact" else None
        return entry, TablePrediction(list(map(tuple, true["cells"])), true["aggregation"], logits)

    usable = [gold(entry) for entry in entries if not entry["fault"]]
    scores = without_details(score(usable, task))
    assert len(usable) > 0.5 * len(entries)
    assert {value for key, value in scores.items() if key.endswith("accuracy")} == {1}
    everything = without_details(
        score([*usable, *((entry, None) for entry in entries if entry["fault"])], task)
    )
    assert everything["questions"] == len(entries)
    assert max(v for k, v in everything.items() if k.endswith("accuracy")) == len(usable) / len(
        entries
    )


def test_a_sequence_is_right_only_if_all_of_its_questions_are():
    def entry(opens, labelled=True):
        true = {"cells": [[0, 0]], "aggregation": NONE, "denotation": ["1.0"], "label": None}
        known = true if labelled else None
        return {"opens": opens, "fault": None, "answer": known, "rows": [["1", "a"]]}

    right, wrong = TablePrediction([(0, 0)]), TablePrediction([(0, 1)], COUNT)
    replies = [
        (entry(True), right),
        (entry(False), wrong),
        (entry(True), right),
        (entry(True), None),
    ]
    replies.append((entry(True, labelled=False), wrong))
    assert without_details(score(replies, "sqa")) == {
        "loss": 0,
        "question_accuracy": 0.4,
        "sequence_accuracy": 0.25,
        "questions": 5,
    }
    assert score(replies, "wtq")["denotation_accuracy"] == 0.6


@pytest.mark.parametrize("answer", [3.0, np.nan])
@pytest.mark.parametrize("cell", [1e30, 3e38, np.inf])
def test_huge_numbers_in_cells_leave_the_gradients_finite(cell, answer):
    logits, operators = tf.Variable([[-25.0, -25.0]]), tf.Variable([[0.0] * 4])
    known = tf.constant([[cell, cell]]), tf.constant([answer]), tf.constant([False])
    with tf.GradientTape() as tape:
        losses = weakly_supervised(
            tf.zeros(1), operators, tf.sigmoid(logits), *known, CELL_SELECTION["wtq"]
        )
        loss = sum(losses.values())
    assert all(np.isfinite(part).all() for part in tape.gradient(loss, [logits, operators]))


def test_each_question_sees_the_models_answer_to_the_one_before(monkeypatch):
    monkeypatch.setattr(conversations, "_GATHERED", 4)
    follows = np.array([0, 1, 1, 0, 0, 1, 0, 1, 1, 1, 0])
    ones = np.ones((len(follows), 5), int)
    features = {
        "follows": follows,
        "row_ids": ones * np.arange(1, 6),
        "column_ids": ones,
        "prev_label_ids": ones,
    }

    def next_row(batch):
        before = batch["prev_label_ids"]
        return {"chosen": np.eye(5, dtype=bool)[before.argmax(axis=1) + before.any(axis=1)]}

    batches = (
        {name: rows[at : at + 3] for name, rows in features.items()} for at in range(0, 11, 3)
    )
    chosen = np.concatenate(
        [one["cells"] for one in conversations.predict_in_turns(batches, next_row)]
    )
    assert [conversations.cells_of(one) for one in chosen] == [
        [(row, 0)] for row in (0, 1, 2, 0, 0, 1, 0, 1, 2, 3, 0)
    ]


@slow
@pytest.mark.parametrize(
    "task",
    [
        "sqa",
        "wtq",
        *(pytest.param(n, marks=slow) for n in ("wikisql", "wikisql_supervised", "tabfact")),
    ],
)
def test_each_task_is_learnt_by_heart_through_the_whole_chain(run, train, tabulate, tmp_path, task):
    source = learnable(tmp_path / "in", task)
    folder = tabulate(source, task, max_seq_length=16, write_interactions="binary")
    flags = {"data_dir": folder, "train_batch_size": 12, "eval_steps": 500, "log_steps": 100}
    results = json.loads(train(num_train_steps=500, learning_rate=0.005, **flags).out)
    assert {
        value for key, value in without_details(results).items() if key.endswith("accuracy")
    } == {1}

    model = {"model_dir": tmp_path / "run"}
    assert (
        run("predict", data_dir=folder, split="dev", output_dir=tmp_path / "a", **model).status == 0
    )
    assert (
        run("predict", input_file=source / "dev.tsv", output_dir=tmp_path / "b", **model).status
        == 0
    )
    written = (tmp_path / "a" / "predictions.tsv").read_text()
    assert written == (tmp_path / "b" / "predictions.tsv").read_text()
    first, *others = csv.DictReader(written.splitlines(), delimiter="\t")
    assert (first["id"], first["annotator"], first["position"]) == ("q0", "0", "0")
    assert len(others) + 1 == manifest_of(folder)["eval_data_size"]
    if task == "wtq":
        paths = {
            "interactions": next(folder.glob("interactions/dev-*")),
            "predictions": tmp_path / "a" / "predictions.tsv",
        }
        assert recorded_oracle("tapas_parts", {"calls": [("score", paths)]}) == [1]
        name = (source / "1.csv").read_text().split()[2][0]
        flags = {"table_file": source / "1.csv", "output_dir": tmp_path / "c", **model}
        said = run("predict", f"--question=w {name}", "--question=the", "--question=a, b", **flags)
        cell, count, other = map(json.loads, said.out.splitlines())
        assert (cell["answer"], cell["coordinates"], cell["aggregation"], cell["value"]) == (
            name,
            [[1, 0]],
            "NONE",
            None,
        )
        assert other["question"] == "a, b" and count["aggregation"] == "COUNT"
        assert count["value"] == len(count["cells"])
        (source / "1.csv").write_text(delimited([["a", "b"], *[["c", "d"]] * 9]))
        said = run("predict", "--question=a", "--overwrite", **flags)
        assert json.loads(said.out)["rows_left_out"] == 4 and "table's first rows" in said.err
        (source / "1.csv").write_text(delimited([["a", "b"], ["c"]]))
        assert (
            "1.csv, line 2, is 1 wide"
            in run("predict", "--question=a", "--overwrite", **flags).error
        )


@slow
def test_from_bert_to_pretraining_on_tables_to_sqa_with_32_micro_batches(
    run, train, tabulate, tuned, tmp_path
):
    source = learnable(tmp_path / "in", "sqa")
    text = tabulate(source, "pretraining", max_seq_length=16, min_question_length=2)
    flags = {"data_dir": text, "init_checkpoint": tuned, "reset_position_index_per_cell": True}
    said = train(output_dir=tmp_path / "a", num_train_steps=30, learning_rate=0.01, **flags)
    assert "Fresh: masked_lm, table embeddings." in said.err
    assert json.loads(said.out)["loss"] < 0.8 * np.log(113)

    write_task(
        source, {}, dev=[asked("w a", (0, 0), table="0.csv"), asked("x", (0, 0), table="none.csv")]
    )
    flags = {"data_dir": tabulate(source, max_seq_length=16), "init_checkpoint": tmp_path / "a"}
    losses = []
    for count in (32, 1):
        said = train(
            gradient_accumulation_steps=count, dropout=0, output_dir=tmp_path / f"{count}", **flags
        )
        assert "Fresh: cells, columns." in said.err
        results = json.loads(said.out)
        losses.append(results["loss"])
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)
    assert (results["examples"], results["questions"]) == (1, 2)
    assert results["question_accuracy"] <= 0.5
    config = json.loads((tmp_path / "1" / "model" / "config.json").read_text())
    assert (
        config["encoder"]["reset_position_index_per_cell"]
        and config["selection"]["select_one_column"]
    )
    run("export", model_dir=tmp_path / "1", format="huggingface", output_dir=tmp_path / "hf")
    again = run("evaluate", model_dir=tmp_path / "hf", data_dir=flags["data_dir"])
    assert json.loads(again.out)["loss"] == pytest.approx(results["loss"], abs=1e-5)


@slow
def test_replicas_xla_and_mixed_precision_give_the_plain_result(
    by_transformers, run, home, tmp_path
):
    data = shutil.copytree(home / "cities", tmp_path / "in")
    shutil.copy(data / "dev.tsv", data / "train.tsv")
    paths = {"data_dir": data, "tokenizer": home / "pretraining", "output_dir": tmp_path / "data"}
    shardmill.prepare_tables(
        shardmill.TablesConfig(task_name="wtq", max_seq_length=LENGTH, **paths), QUIET
    )
    shared = [
        "train",
        f"--data_dir={tmp_path}/data",
        f"--init_checkpoint={by_transformers['wtq'][0]}",
    ]
    shared += ["--num_train_steps=3", "--train_batch_size=4", "--dropout=0", "--learning_rate=1e-4"]
    plain = json.loads(run(*shared, output_dir=tmp_path / "plain").out)
    tolerances = {
        "--num_replicas=2 --gradient_accumulation_steps=2 --xla": 1e-4,
        "--precision=mixed_float16": 0.1,
        "--precision=mixed_bfloat16": 0.3,
    }
    for number, (flags, tolerance) in enumerate(tolerances.items()):
        words = [*shared, *flags.split(), f"--output_dir={tmp_path}/{number}"]
        # The CPU is divided only at start-up.
        out = finish(Forked(words, dict(os.environ)))[0] if "replicas" in flags else run(*words).out
        assert json.loads(out)["loss"] == pytest.approx(plain["loss"], abs=tolerance), flags


def test_another_tasks_data_is_refused_and_an_id_stays_text(run, tabulate, letters, tmp_path):
    model = random_model(tmp_path / "model", letters, "table_qa", length=96)
    rows = [asked("q", (0, 0), id="=SUM(A1)")]
    source = write_task(tmp_path / "task", {"t.csv": CITIES}, train=rows, dev=rows)
    said = run("evaluate", model_dir=model, data_dir=tabulate(source)).error
    assert "The model is for wtq, but the dataset is for sqa" in said
    run("predict", model_dir=model, input_file=source / "dev.tsv", output_dir=tmp_path / "out")
    _, row = (tmp_path / "out" / "predictions.tsv").read_text().splitlines()
    assert row.startswith("'=SUM(A1)-0_0\t'=SUM(A1)\t")
