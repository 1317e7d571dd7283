"""`distill`. The losses are stated again in NumPy, on what `transformers` computes."""

import json

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, log_softmax, softmax

import shardmill
from shardmill.training.distillation.loss import DistillationLoss
from shardmill.training.distillation.plan import DistillationPlan
from tests.recordings import recorded_oracle
from tests.support import slow
from tests.training.models import opened, random_model
from tests.training.support import finish, last_state_of, log_of, start, weights_of
from tests.training.test_readers import weather as rain_questions

LENGTHS = [9, 4, 7]
NARROW = {"hidden_size": 8, "num_hidden_layers": 2}


def batch(padding=0):
    rng, mask = np.random.default_rng(0), np.arange(9 + padding) < np.c_[LENGTHS]
    ids = np.pad(rng.integers(5, 30, (3, 9)), ((0, 0), (0, padding)))
    whole = {"input_ids": np.where(mask, ids, padding), "input_mask": mask, "segment_ids": 0 * ids}
    whole |= {"masked_lm_positions": [[1, 2], [2, 0], [3, 5]], "label_ids": [0, 1, 2]}
    features = {name: tf.constant(np.int32(rows)) for name, rows in whole.items()}
    features |= dict.fromkeys(("start_positions", "next_sentence_labels"), features["label_ids"])
    return features | {"masked_lm_weights": tf.constant([[1.0, 1], [1, 0], [1, 1]])}


def means(distillation, features):
    sums, weights = distillation.loss_sums(features, None), distillation.loss_weights(features)
    return {name: float(total) / float(weights[name]) for name, total in sums.items()}


def inner_workings(*folders):
    """Returns, for each example, what each model has inside."""
    configs = (
        shardmill.ExportConfig(model_dir=one, format="huggingface", output_dir=one / "hf")
        for one in folders
    )
    rows = zip(batch()["input_ids"].numpy().tolist(), LENGTHS, strict=True)
    asked = {"folders": [*map(shardmill.export, configs)], "examples": [r[:n] for r, n in rows]}
    return list(zip(*recorded_oracle("transformers_states", asked), strict=True))


@pytest.mark.parametrize("family", [pytest.param("bert", marks=slow), "albert"])
def test_the_layers_losses_are_the_papers_and_ignore_padding(family, letters, tmp_path):
    student = random_model(tmp_path / "s", letters, "classification", sizes=NARROW)
    deep = {"num_hidden_layers": 4}
    teacher = random_model(tmp_path / "t", letters, "classification", family, sizes=deep)
    distillation_plan = DistillationPlan(("embedding", "hidden", "attention"), (1, 4))
    distillation = DistillationLoss(opened(student), opened(teacher), distillation_plan, 0)
    distillation.start_projections(0)
    weights = {name: one.numpy() for name, one in distillation.weights().items()}
    both = inner_workings(student, teacher)

    def of_states(kind, m, n):
        kernel, bias = (weights[f"projections.{kind}.{part}"] for part in ("kernel", "bias"))
        gaps = [own["states"][m] @ kernel + bias - theirs["states"][n] for own, theirs in both]
        return np.mean(np.concatenate(gaps) ** 2)

    def of_scores(m, n):
        gaps = [np.subtract(own["scores"][m - 1], theirs["scores"][n - 1]) for own, theirs in both]
        return np.mean(np.concatenate(gaps, axis=None) ** 2)

    expected = {
        "embedding_loss": of_states("embedding", 0, 0),
        "hidden_loss": of_states("hidden", 1, 1) + of_states("hidden", 2, 4),
        "attention_loss": of_scores(1, 1) + of_scores(2, 4),
    }
    for padding in (0, 6):
        assert means(distillation, batch(padding)) == pytest.approx(expected, rel=1e-4)


def soft(own, teacher_logits):
    return -9 * (softmax(teacher_logits / 3, -1) * log_softmax(own / 3, -1)).sum(-1)


def of_squad(own, teacher_logits):
    def rows(logits, name):
        return [row[:length] for row, length in zip(logits[name], LENGTHS, strict=True)]

    spans = sum(
        np.array(list(map(soft, rows(own, name), rows(teacher_logits, name))))
        for name in ("start_logits", "end_logits")
    )
    none = np.array([softmax(row / 3)[0] for row in rows(teacher_logits, "start_logits")])
    if "unanswerable_logits" in teacher_logits:
        none = expit(teacher_logits["unanswerable_logits"] / 3)
    said = expit(own["unanswerable_logits"] / 3)
    return (spans - 9 * (none * np.log(said) + (1 - none) * np.log(1 - said))) / 2


@pytest.mark.parametrize(
    ("task", "changes", "losses"),
    [
        (
            "classification",
            {},
            lambda own, teacher_logits: soft(own["logits"], teacher_logits["logits"]),
        ),
        (
            "regression",
            {},
            lambda own, teacher_logits: (own["logits"] - teacher_logits["logits"]) ** 2,
        ),
        (
            "pretraining",
            {},
            lambda own, teacher_logits: np.delete(soft(own["pieces"], teacher_logits["pieces"]), 3),
        ),
        ("squad", {}, of_squad),
        ("squad", {"objective": "span"}, of_squad),
    ],
)
def test_the_logits_loss_of_each_task(task, changes, losses, letters, tmp_path):
    student = opened(random_model(tmp_path / "s", letters, task, sizes=NARROW))
    teacher = opened(random_model(tmp_path / "t", letters, task, "albert", **changes))
    own, teacher_logits = (
        {name: rows.numpy() for name, rows in model.all_logits(batch(), None).items()}
        for model in (student, teacher)
    )
    distillation = DistillationLoss(
        student, teacher, DistillationPlan(("logits",), (), temperature=3), 0
    )
    expected = {"logits_loss": losses(own, teacher_logits).mean()}
    for padding in (0, 6):
        assert means(distillation, batch(padding)) == pytest.approx(expected, rel=1e-4)


@pytest.fixture
def flags(weather, tuned, small, tmp_path):
    own = {"data_dir": weather, "teacher": tuned, "model_config": small, "dropout": 0}
    return own | {"output_dir": tmp_path / "student", "log_steps": 1, "learning_rate": 0.01}


def test_a_student_learns_in_two_phases_and_is_an_ordinary_model(run, flags, tuned):
    folder, before = flags["output_dir"], weights_of(tuned)
    said = run("distill", num_train_steps=120, eval_steps=30, **flags)
    results, lines = json.loads(said.out), log_of(folder)
    assert results["accuracy"] == 1 and "student       teacher" in said.err
    assert [line["step"] for line in lines if "eval" in line] == [90, 120]
    first, second = lines[59], lines[60]
    layers = sum(first[f"{name}_loss"] for name in ("embedding", "hidden", "attention"))
    assert first["loss"] == pytest.approx(layers, rel=1e-5) and layers < lines[0]["loss"] / 3
    assert second["loss"] == second["logits_loss"] == pytest.approx(np.log(2), abs=0.1)
    assert second["learning_rate"] == lines[0]["learning_rate"]

    student, teacher = (results["comparison"][model] for model in ("student", "teacher"))
    assert student["parameters"] == sum(one.size for one in weights_of(folder).values())
    assert teacher["parameters"] == sum(one.size for one in before.values())
    assert teacher["score"] == json.loads((tuned / "eval_results.json").read_text())["accuracy"]
    assert shardmill.load_model(folder).predict(["a b rain"])[0]["label"] == "wet"
    assert json.loads(run("distill", num_train_steps=120, **flags).out) == results
    plain = {name: value for name, value in flags.items() if name != "teacher"}
    assert "made by distill" in run("train", **plain).err
    assert "--losses" in run("distill", losses="logits", **flags).err


def test_accumulation_changes_no_loss_and_the_teacher_stays(run, flags, tmp_path):
    flags |= {"num_train_steps": 4, "label_weight": 0.5, "first_phase": 0}
    run("distill", **flags)
    recomputing = {"gradient_accumulation_steps": 4, "gradient_checkpointing": True}
    run("distill", **flags | recomputing | {"output_dir": tmp_path / "parts"})
    for whole, parts in zip(log_of(tmp_path / "student"), log_of(tmp_path / "parts"), strict=True):
        losses = {name: value for name, value in whole.items() if name.endswith("_loss")}
        assert len(losses) == 5 and losses == pytest.approx({n: parts[n] for n in losses}, rel=1e-3)
        assert whole["loss"] == pytest.approx(sum(losses.values()) - losses["label_loss"] / 2)
    state = {name[6:] for name in last_state_of(tmp_path / "student") if name.startswith("first/")}
    assert {n.split(".")[0] for n in state - weights_of(tmp_path / "student").keys()} == {
        "projections"
    }


@slow
def test_a_student_is_made_from_chosen_layers(run, flags, tuned):
    del flags["model_config"]
    run("distill", **flags | {"teacher_layers": 2, "num_train_steps": 1, "learning_rate": 0})
    ours, theirs = weights_of(flags["output_dir"]), weights_of(tuned)
    assert len(ours) == len(theirs) - 16
    for name, value in ours.items():
        np.testing.assert_array_equal(value, theirs[name.replace("blocks.0", "blocks.1")])


@pytest.mark.parametrize("label_weight", [0, pytest.param(1, marks=slow)])
def test_general_distillation_from_albert(
    label_weight, run, train, flags, prose, letters, tmp_path
):
    teacher = random_model(tmp_path / "albert", letters, "pretraining", "albert")
    flags |= {"teacher": teacher, "data_dir": prose, "num_train_steps": 40}
    results = json.loads(run("distill", label_weight=label_weight, **flags).out)
    first, *_, last = log_of(folder := flags["output_dir"])
    assert last["hidden_loss"] < first["hidden_loss"] / 2 and "logits_loss" not in last
    assert ("masked_lm.bias" in weights_of(folder)) == bool(label_weight)
    if label_weight:
        assert results["masked_lm_loss"] < first["masked_lm_loss"] - 1
    else:
        assert results["hidden_loss"] == pytest.approx(last["hidden_loss"], rel=0.2)
        assert train(init_checkpoint=folder, num_train_steps=1).status == 0


@slow
def test_squad_2_is_learnt_from_a_teacher_in_float16(ask, train, run, flags, tmp_path):
    data = ask(rain_questions(200, seed=0), rain_questions(30, seed=1), max_seq_length=32)
    train(data_dir=data, num_train_steps=100, learning_rate=0.01)
    flags |= {"data_dir": data, "teacher": tmp_path / "run", "precision": "mixed_float16"}
    assert json.loads(run("distill", num_train_steps=200, **flags).out)["f1"] == 100


@slow
def test_a_run_goes_on_in_its_second_phase_on_two_replicas(run, flags):
    flags |= {"length_buckets": False}  # The losses of two batches are compared.
    run("distill", num_train_steps=8, **flags)
    finish(start("distill", num_train_steps=40, num_replicas=2, **flags))
    lines = log_of(flags["output_dir"])
    assert [line["loss"] == line["logits_loss"] for line in lines] == [False] * 4 + [True] * 36
    assert lines[8]["hidden_loss"] == pytest.approx(lines[7]["hidden_loss"], rel=0.2)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"teacher_layers": 1}, "one origin"),
        ({"losses": "soft"}, "--losses has 'soft'"),
        ({"layer_map": "0"}, "numbers from 1"),
        ({"layer_map": "3"}, "last layer is number 2"),
        ({"layer_map": "1,2"}, "the student has 1"),
        ({"losses": "logits", "first_phase": 0.5}, "Two phases need"),
        ({"model_config": "bert-mini", "losses": "attention"}, "4 attention heads"),
    ],
)
def test_what_cannot_be_imitated_is_refused(changes, words, run, flags):
    said = run("distill", **flags | changes)
    assert said.status and words in said.err and not flags["output_dir"].exists()


def test_a_teacher_is_never_replaced_and_needs_its_head(run, flags, tuned, letters, tmp_path):
    assert "holds --teacher" in run("distill", **flags | {"output_dir": tuned}).err
    headless = random_model(tmp_path / "headless", letters, "pretraining")
    assert "no trained classifier" in run("distill", **flags | {"teacher": headless}).err
