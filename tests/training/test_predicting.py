"""`evaluate` and `predict`."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats

import shardmill
from tests.support import slow
from tests.training.support import finish, start, start_workers


def predictions_in(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


def test_a_split_and_its_raw_file_get_the_same_answers_in_order(
    run, tuned, weather, home, tmp_path
):
    run("predict", model_dir=tuned, data_dir=weather, split="dev", output_dir=tmp_path / "split")
    run("predict", model_dir=tuned, input_file=home / "dev.csv", output_dir=tmp_path / "raw")
    of_split, of_file = (predictions_in(tmp_path / name) for name in ("split", "raw"))
    assert [made.pop("example_id") for made in of_split] == list(range(37))
    assert [(made.pop("file"), made.pop("line")) for made in of_file] == [
        ("dev.csv", line) for line in range(2, 39)
    ]
    assert [made.pop("true_label") for made in of_split] == ["dry"] * 12 + ["wet"] * 25
    texts = [line.partition(",")[0] for line in (home / "dev.csv").read_text().splitlines()[1:]]
    assert [made.pop("text") for made in of_split] == texts
    assert of_split == of_file
    assert [made["label"] for made in of_split] == ["dry"] * 12 + ["wet"] * 25
    assert all(sum(made["probabilities"].values()) == pytest.approx(1) for made in of_split)
    again = run("predict", model_dir=tuned, data_dir=weather, output_dir=tmp_path / "raw")
    assert "predictions.jsonl exists" in again.error


@slow
def test_replicas_and_workers_keep_the_order(run, tuned, weather, tmp_path):
    flags = {"model_dir": tuned, "data_dir": weather, "split": "dev", "eval_batch_size": 5}
    finish(start("predict", output_dir=tmp_path / "replicas", num_replicas=3, **flags))
    finish(*start_workers("predict", output_dir=tmp_path / "workers", **flags))
    for name in ("replicas", "workers"):
        found = [(made["example_id"], made["label"]) for made in predictions_in(tmp_path / name)]
        assert found == list(enumerate(["dry"] * 12 + ["wet"] * 25))


def test_plain_lines_are_rows_and_a_bad_row_keeps_its_place(run, tuned, tmp_path):
    (tmp_path / "lines.txt").write_text("a b, rain\nc d the\ne rain\n")
    (tmp_path / "rows.jsonl").write_text('{"text": "a rain"}\n{"text": \n{"text": "b the"}\n')
    flags = {"model_dir": tuned, "output_dir": tmp_path, "overwrite": True}
    run("predict", input_file=tmp_path / "lines.txt", text_columns=0, **flags)
    assert [made["line"] for made in predictions_in(tmp_path)] == [1, 2, 3]
    outcome = run("predict", input_file=tmp_path / "rows.jsonl", **flags)
    assert "rows.jsonl, line 2 (invalid_json" in outcome.err and "2 predictions" in outcome.out
    assert ["error" in made for made in predictions_in(tmp_path)] == [False, True, False]


def test_labels_are_matched_by_name(run, tuned, classify, home):
    flags = {"dev": home / "dev.csv", "max_seq_length": 32}
    swapped = classify(labels="wet,dry", **flags)
    assert json.loads(run("evaluate", model_dir=tuned, data_dir=swapped).out)["accuracy"] == 1
    other = classify("text,label\na,hot\nb,cold\n", max_seq_length=32)
    error = run("evaluate", model_dir=tuned, data_dir=other, split="train").error
    assert "labels are 'cold', 'hot', but the model's are 'dry', 'wet'" in error


def test_regression_is_learnt_and_a_model_for_another_task_is_refused(
    run, train, rainfall, tuned, tmp_path
):
    # Pearson's correlation ignores the scale, and could prefer a model from halfway.
    flags = {"num_train_steps": 100, "eval_steps": 100, "learning_rate": 0.01}
    scores = json.loads(train(data_dir=rainfall, **flags).out)
    assert scores["pearson"] > 0.95 and scores["spearman"] > 0.7
    run("predict", model_dir=tmp_path / "run", data_dir=rainfall, output_dir=tmp_path)
    assert [round(made["score"]) for made in predictions_in(tmp_path)] == [0, 2, 2, 2, 2]
    assert "for classification, but" in run("evaluate", model_dir=tuned, data_dir=rainfall).error


def test_pretraining_scores_agree_with_its_predictions(run, train, prose, tmp_path):
    scores = json.loads(train(data_dir=prose, num_train_steps=30, learning_rate=0.01).out)
    run("predict", model_dir=tmp_path / "run", data_dir=prose, split="dev", output_dir=tmp_path)
    slots = [slot for made in predictions_in(tmp_path) for slot in made["masked"]]
    accuracy = np.mean([slot["piece"] == slot["true"] for slot in slots])
    assert scores["masked_lm_accuracy"] == pytest.approx(accuracy) and accuracy > 0.3
    assert scores["mask_unigram_entropy"] == pytest.approx(stats.entropy([2, 1, 1]), abs=0.1)


@pytest.mark.parametrize(
    ("task", "splits", "expected"),
    [
        ("MNLI", ["test_matched", "test_mismatched"], ["MNLI-m.tsv", "MNLI-mm.tsv"]),
        ("diagnostic", ["diagnostic"], ["AX.tsv"]),
    ],
)
def test_glue_gets_its_submission_files(
    run, train, classify, letters, tmp_path, task, splits, expected
):
    rows = "text,label\na,neutral\n"
    data = classify(rows, labels="neutral,entailment,contradiction", max_seq_length=32)
    train(data_dir=data, learning_rate=0.1)
    (tmp_path / task).mkdir()
    for split in splits:
        (tmp_path / task / f"{split}.tsv").write_text(
            "index\tsentence1\tsentence2\n7\ta\tb\n3\tc\td\n"
        )
    flags = {"data_dir": tmp_path, "tokenizer": letters, "max_seq_length": 32}
    run("prepare_glue", task_name=task, output_dir=tmp_path / "data", **flags)
    flags = {"model_dir": tmp_path / "run", "data_dir": tmp_path / "data"}
    run("predict", output_dir=tmp_path / "out", **flags)
    for name in expected:
        assert (
            tmp_path / "out" / name
        ).read_text() == "index\tprediction\n7\tneutral\n3\tneutral\n"
    assert "has no labels" in run("evaluate", split="test", **flags).error


@pytest.mark.parametrize(
    ("part", "file"), [("data_dir", "meta_data.json"), ("model_dir", "config.json")]
)
def test_a_newer_format_is_refused_by_name(run, tuned, weather, tmp_path, part, file):
    flags = {"model_dir": tuned / "model", "data_dir": weather}
    flags[part] = shutil.copytree(flags[part], tmp_path / "newer")
    contents = json.loads((flags[part] / file).read_text())
    (flags[part] / file).write_text(json.dumps(contents | {"format_version": 99}))
    assert "has format_version 99" in run("evaluate", **flags).error


@pytest.mark.parametrize(
    ("flag", "tasks"),
    [
        ("--n_best_size=20", "squad or nq"),
        ("--null_score_diff_threshold=0", "squad"),
        ("--beam_size=5", "headlines"),
        ("--true_previous_answers", "table_qa"),
        ("--noreset_position_index_per_cell", "table_qa or table_entailment or table_pretraining"),
    ],
)
def test_a_flag_of_another_task_is_refused(flag, tasks, run, weather, tuned):
    said = run("evaluate", flag, model_dir=tuned, data_dir=weather)
    assert f"is only for {tasks}, but the model is for classification" in said.error


def test_a_flag_for_raw_files_is_refused_beside_a_dataset(run):
    said = run("predict", model_dir="m", data_dir="d", output_dir="o", has_header=False)
    assert "--has_header is only for raw files" in said.error


def test_a_loaded_model_is_on_one_machine_and_shows_only_its_api(weather, tuned, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", "not read")
    for opened, members in (
        (shardmill.load_model(tuned), ["predict", "task"]),
        (
            shardmill.open_dataset(weather),
            ["loader", "manifest", "records", "tf_dataset", "tokenizer", "torch_dataset"],
        ),
    ):
        assert [name for name in dir(opened) if not name.startswith("_")] == members
