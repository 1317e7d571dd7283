"""From one's own file to a decision: the metric, sweeps, reports and predictions that join back."""

import csv
import gc
import json
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from safetensors.numpy import load_file

import shardmill
from shardmill.errors import ShardmillError
from tests.support import contents_of, lines_of, manifest_of, slow
from tests.test_release import FIXTURES
from tests.training.models import random_model
from tests.training.support import start

ROWS = 'key,text,note\n007,a rain,=SUM(A1)\n008,"",\n009,b the,x\n'


def settings_of(run):
    return json.loads((run / "run.json").read_text())


def test_imbalanced_classes_are_followed_by_macro_f1_and_can_be_weighted(
    classify, train, run, tmp_path
):
    rows = "text,label\n" + "a,ok\n" * 38 + "a,complaint\n" * 2
    flags = {
        "data_dir": classify(rows, rows, max_seq_length=8, labels="ok,complaint"),
        "num_train_steps": 60,
        "train_batch_size": 40,
    }
    outcome = train(learning_rate=0.03, eval_steps=60, **flags)
    results = json.loads(outcome.out)
    assert settings_of(tmp_path / "run")["metric"] == "macro_f1"
    assert (results["f1"], results["positive_label"], results["support/ok"]) == (0, "complaint", 38)
    assert "one class only" in outcome.err and "learnt nothing" in outcome.err
    scored = run(
        "evaluate", model_dir=tmp_path / "run", input_file=flags["data_dir"].parent / "dev"
    )
    assert json.loads(scored.out)["positive_label"] == "complaint"
    weighted = train(
        class_weights="balanced", positive_label="ok", metric="loss", overwrite=True, **flags
    )
    assert results["loss"] < 0.25 and json.loads(weighted.out)["loss"] == pytest.approx(
        np.log(2), abs=0.01
    )
    assert json.loads(weighted.out)["positive_label"] == "ok"
    assert settings_of(tmp_path / "run")["config"]["learning_rate"] > 0
    assert "must be one of loss, accuracy" in train(metric="bleu", overwrite=True, **flags).error


def test_several_dev_splits_are_scored_by_name_and_by_their_mean(
    run, train, data, letters, tmp_path
):
    flags = {
        "task_name": "XNLI",
        "data_dir": data / "xnli",
        "tokenizer": letters,
        "max_seq_length": 16,
    }
    run("prepare_glue", xnli_languages="en,hi", output_dir=tmp_path / "xnli", **flags)
    results = json.loads(train(data_dir=tmp_path / "xnli", num_train_steps=1).out)
    assert results["loss"] == pytest.approx((results["loss/dev_en"] + results["loss/dev_hi"]) / 2)
    assert results["loss/dev_en"] != results["loss/dev_hi"]
    analysis = json.loads((tmp_path / "run" / "analysis.json").read_text())
    assert analysis["examples"] == results["examples"] == 2 * results["examples/dev_en"]


def test_a_run_of_the_release_keeps_its_metric_and_its_loss(run, tmp_path):
    flags = {
        "data_dir": FIXTURES / "classification",
        "model_config": "model.json",
        "train_batch_size": 4,
    }
    flags["output_dir"] = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    for name, value in (("metric", "macro_f1"), ("class_weights", "balanced")):
        assert f"--{name}" in run("train", num_train_steps=22, **flags, **{name: value}).error


@slow
def test_a_sweep_resumes_and_its_report_compares_the_runs(run, weather, small, tmp_path, visit):
    flags = {
        "data_dir": weather,
        "model_config": small,
        "output_dir": tmp_path / "sweep",
        "dropout": 0,
    }
    flags |= {"num_train_steps": 3, "metric": "loss", "length_buckets": False}
    run("sweep", "--grid=learning_rate=0.01,1e-6", "--grid=random_seed=1", **flags)
    (first,) = (tmp_path / "sweep").glob("*0.01*/metrics.jsonl")
    written = first.stat().st_mtime_ns
    outcome = run("sweep", "--grid=learning_rate=0.01,1e-6", "--grid=random_seed=1,2", **flags)
    result = json.loads((tmp_path / "sweep" / "sweep.json").read_text())
    losses = [one["loss"] for one in result["runs"]]
    assert first.stat().st_mtime_ns == written and len(set(losses)) == 4
    assert (
        result["best_mean"] == pytest.approx(np.mean(losses[:2]))
        and result["best_run"] in outcome.err
    )

    run("report", tmp_path / "sweep", output_file=tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    row = page.locator("tr", has_text="1. learning_rate=0.01").inner_text()
    assert f"{np.mean(losses[:2]):.4f} ± {np.std(losses[:2], ddof=1):.4f}" in row
    assert sum(map(int, page.locator("#confusion td").all_inner_texts())) == 37
    true, predicted, *_, last_word = page.locator("#mistakes tr").nth(1).inner_text().split()
    assert (true, predicted, last_word) == ("dry", "wet", "the")


def test_each_format_has_a_row_for_each_input_with_its_columns(run, tuned, tmp_path):
    (path := tmp_path / "rows.csv").write_text(ROWS)
    flags = {"model_dir": tuned, "input_file": path, "id_column": "key", "keep_columns": "note"}
    for format in ("jsonl", "csv", "parquet"):
        assert run("predict", output_format=format, output_dir=tmp_path, **flags).status == 0
    rows = lines_of(tmp_path / "predictions.jsonl")
    assert [(row["key"], row["note"]) for row in rows] == [
        ("007", "=SUM(A1)"),
        ("008", ""),
        ("009", "x"),
    ]
    assert (
        pd.read_parquet(tmp_path / "predictions.parquet").drop(columns="error").to_dict("records")
        == rows
    )
    with open(tmp_path / "predictions.csv", newline="") as stream:
        first = next(csv.DictReader(stream))
    assert (first["key"], first["note"], first["label"]) == ("007", "'=SUM(A1)", "wet")
    table = pd.DataFrame({"key": [b"\1"], "note": [pd.Timestamp(2021, 3, 25)], "text": ["a"]})
    table.to_parquet(path)
    run("predict", output_format="parquet", output_dir=tmp_path, overwrite=True, **flags)
    assert (
        len(table.merge(pd.read_parquet(tmp_path / "predictions.parquet"), on=["key", "note"])) == 1
    )
    path.write_text('text\na\n""\nb\nc\n')
    assert (
        "4 predictions"
        in run("predict", model_dir=tuned, input_file=path, output_dir=tmp_path / "one").out
    )


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [
        ("squad", "true_answers", ["wind"]),
        ("nq", "annotations", None),
        ("tables_sqa", "true_answer", ["28.0"]),
        ("tables_tabfact", "true_label", "refuted"),
        ("headlines", "true_headline", None),
    ],
)
@slow
def test_a_labelled_split_of_any_task_gets_its_truth(
    name, column, first, every_task, train, run, tmp_path
):
    train(data_dir=(data := every_task[0] / name), num_train_steps=1, train_batch_size=2)
    flags = {
        "model_dir": tmp_path / "run",
        "data_dir": data,
        "split": "dev",
        "output_dir": tmp_path,
    }
    assert run("predict", output_format="parquet", **flags).status == 0
    truths = parquet.read_table(tmp_path / "predictions.parquet")[column].to_pylist()
    assert len(truths) == manifest_of(data)["splits"]["dev"]["inputs_used"]
    assert all(truths) and first in (None, truths[0])


def test_a_model_takes_any_iterable_and_only_its_own_number_of_texts(tuned, letters, tmp_path):
    model, texts = shardmill.load_model(tuned), ["a rain", "b the"]
    expected = model.predict(texts)
    for given in (iter(texts), np.array(texts), pd.Series(texts), pd.DataFrame({"text": texts})):
        assert model.predict(given) == expected
    assert model.predict([{"id": 7, "text": texts[0]}])[0]["id"] == 7
    with pytest.raises(ShardmillError, match="no 'text_pair'"):
        model.predict([{"text": "a", "text_pair": "b"}])
    with pytest.raises(ShardmillError, match="text_pair"):
        shardmill.load_model(random_model(tmp_path, letters, "regression")).predict(["a"])


@slow
def test_a_bulk_prediction_that_is_killed_ends_with_the_same_files(run, tuned, tmp_path):
    for part in range(30):
        rows = (f"{part}-{n},a {'rain' if n % 3 else 'the'}\n" for n in range(60))
        (tmp_path / f"{part:02d}.csv").write_text("id,text\n" + "".join(rows))
    flags = {"model_dir": tuned, "input_file": tmp_path / "*.csv", "output_format": "parquet"}
    assert run("predict_dataset", output_dir=tmp_path / "whole", **flags).status == 0
    job = start("predict_dataset", output_dir=(broken := tmp_path / "broken"), **flags)
    while len(done := list(broken.glob("*.parquet"))) < 3:
        assert job.poll() is None, job.communicate()
        time.sleep(0.005)
    job.kill()
    job.communicate()
    written = min(done).stat().st_mtime_ns
    assert not (broken / "meta_data.json").exists()
    assert run("predict_dataset", output_dir=broken, num_workers=2, **flags).status == 0
    assert (
        contents_of(broken) == contents_of(tmp_path / "whole")
        and min(done).stat().st_mtime_ns == written
    )
    table = pd.read_parquet(sorted(broken.glob("*.parquet")))
    assert table["id"].tolist() == [f"{part}-{n}" for part in range(30) for n in range(60)]
    assert table["label"].tolist() == ["dry", "wet", "wet"] * 600
    assert manifest_of(broken)["splits"]["predictions"]["examples"] == 1800


def test_an_export_keeps_the_pooler_and_the_positions_that_training_did_not_use(
    run, train, pretrain, letters, tmp_path
):
    base = random_model(tmp_path / "base", letters, "pretraining", length=512)
    train(
        init_checkpoint=base,
        data_dir=pretrain("the rain\n\n" * 40, objective="mlm"),
        num_train_steps=1,
    )
    for name in ("base", "run"):
        run(
            "export",
            model_dir=tmp_path / name,
            format="huggingface",
            output_dir=tmp_path / f"{name}_out",
        )
    before, after = (
        load_file(tmp_path / f"{name}_out" / "model.safetensors") for name in ("base", "run")
    )
    np.testing.assert_equal(after["bert.pooler.dense.weight"], before["bert.pooler.dense.weight"])
    assert (
        json.loads((tmp_path / "run_out" / "tokenizer_config.json").read_text())["model_max_length"]
        == 512
    )


def test_a_run_leaves_no_graph_behind(train):
    def graphs_after_a_run():
        train(
            model_config="albert-tiny",
            num_train_steps=1,
            gradient_checkpointing=True,
            overwrite=True,
        )
        gc.collect()
        return sum(type(one).__name__ == "FuncGraph" for one in gc.get_objects())

    assert graphs_after_a_run() >= graphs_after_a_run()
