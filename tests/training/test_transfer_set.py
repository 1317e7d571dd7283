"""`distill` on unlabelled and augmented text, and with a teacher that runs only once."""

import json
import random
import shutil

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax, softmax

import shardmill
from shardmill.training.distillation import transfer_set
from shardmill.training.distillation.output_losses import SimilarityLoss
from tests.questions import json_lines
from tests.support import CLS, MASK, SEP, manifest_of, parse_records, slow, write_vocab
from tests.training.models import opened, random_model
from tests.training.support import log_of, losses_of
from tests.training.test_readers import weather as rain_questions

IDS = {"input_ids": {"dtype": "int64", "shape": [32]}}


@pytest.fixture
def flags(weather, tuned, small, tmp_path):
    own = {"data_dir": weather, "teacher": tuned, "model_config": small, "dropout": 0}
    return own | {"output_dir": tmp_path / "student", "log_steps": 1, "learning_rate": 0.01}


def shards_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.tfrecord")}


@pytest.mark.parametrize("task", ["tagging", pytest.param("squad", marks=slow)])
def test_stored_outputs_give_the_losses_of_a_running_teacher(
    task,
    dataset,
    ask,
    run,
    flags,
    letters,
    tmp_path,
):
    if task == "squad":
        data, own = ask(rain_questions(60, 0), rain_questions(3, 1), max_seq_length=32), {}
    else:
        own = {"labels": manifest_of(data := dataset(task))["labels"]}
    teacher = random_model(tmp_path / "teacher", letters, task, **own)
    flags |= {"data_dir": data, "teacher": teacher, "losses": "logits", "label_weight": 0.5}
    flags |= {"num_train_steps": 4, "train_batch_size": 4, "eval_batch_size": 3}
    assert "Transfer set" not in run("distill", **flags).err
    flags |= {"output_dir": tmp_path / "stored", "cache_dir": tmp_path / "cache"}
    assert "with the teacher's outputs" in run("distill", **flags).err
    expected = losses_of(tmp_path / "student")
    assert losses_of(tmp_path / "stored") == pytest.approx(expected, abs=1e-5)


def test_unlabelled_text_teaches_what_the_labelled_rows_do_not(
    classify, run, flags, home, tmp_path, monkeypatch
):
    rows = [line.split(",")[0] for line in (home / "train.csv").read_text().splitlines()]
    texts = tmp_path / "texts.jsonl"
    texts.write_text(json_lines([{"text": row} for row in rows[1:]]) + '{broken\n{"text": " "}\n')
    data = classify("text,label\nx,wet\ny,dry\n", home / "dev.csv", max_seq_length=32)
    flags |= {"data_dir": data, "unlabelled_file": texts, "num_train_steps": 60}
    flags["teacher"] = shutil.copytree(flags["teacher"] / "model", tmp_path / "teacher")
    monkeypatch.setattr(transfer_set, "_BLOCK_TOKENS", 32 * 100)
    said = run("distill", **flags)
    assert json.loads(said.out)["accuracy"] == 1 and "2 labelled, 303 unlabelled" in said.err
    assert said.err.count("1 row cannot be used. The first is line 304") == 1
    assert said.err.count("left out 1 empty text") == 1 and "2 examples of length" in said.err

    before = shards_in(folder := flags["output_dir"] / "transfer_set")
    (folder / (lost := min(before))).write_bytes(b"cut short")
    (folder / "notes.json").write_text("Ours")
    more = {"num_train_steps": 61, "precision": "mixed_bfloat16"}
    assert "Resuming after update 60" in run("distill", **flags | more).err
    changed = [name for name, written in shards_in(folder).items() if written != before[name]]
    assert len(before) == 5 and changed == [lost] and (folder / "notes.json").exists()
    texts.write_text(json_lines([{"text": row} for row in rows[2:]]))
    assert "its unlabelled text" in run("distill", **flags | more).error

    texts.write_text(json_lines([{"text": row} for row in rows[1:]]))
    swapped = flags["teacher"] / "config.json"
    swapped.write_text(json.dumps(json.loads(swapped.read_text()) | {"labels": ["wet", "dry"]}))
    assert "its teacher" in run("distill", **flags | more).error


def test_augmented_copies_have_the_likeliest_whole_words(classify, run, flags, tmp_path):
    words = [f"w{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    vocab = write_vocab(tmp_path / "vocab.txt", [*words, "##s", ",", "7"])
    data = classify("text,label\nwa wbs 7 wc,wet\nwd,dry\n", tokenizer=vocab, max_seq_length=32)
    filler = random_model(tmp_path / "filler", vocab, "pretraining")
    teacher = random_model(tmp_path / "teacher", vocab, "classification", labels=("dry", "wet"))
    flags |= {"data_dir": data, "teacher": teacher, "augmentation_model": filler}
    said = run("distill", num_augmentations=1000, num_train_steps=2, **flags)
    assert "2 labelled, 2,000 augmented examples, in" in said.err
    assert "hidden_loss" in log_of(flags["output_dir"])[0]

    ids = parse_records((flags["output_dir"] / "transfer_set").glob("*.tfrecord"), IDS)["input_ids"]
    first, copies = [CLS, 5, 6, 31, 33, 7, SEP], ids[ids[:, 6] == SEP, :7]
    assert len(copies) == 1001 and (copies == first)[:, [0, 2, 3, 4]].all()
    for place in (1, 5):
        masked = tf.constant([[*first[:place], MASK, *first[place + 1 :]]])
        features = {"input_ids": masked, "input_mask": 1 + 0 * masked, "segment_ids": 0 * masked}
        features["masked_lm_positions"] = tf.constant([[place]])
        logits = opened(filler).all_logits(features, None)["pieces"].numpy()[0, 5:31]
        assert set(copies[:, place]) == {*(5 + np.argsort(-logits)[:15]), first[place]}
        assert np.mean(copies[:, place] != first[place]) == pytest.approx(0.39, abs=0.06)


def test_the_similarity_loss_compares_each_text_with_the_others():
    rng = np.random.default_rng(0)
    own, theirs = (np.float32(rng.normal(size=(6, width)) / 4) for width in (3, 5))

    def others(vectors):
        return (20 * vectors @ vectors.T)[~np.eye(6, dtype=bool)].reshape(6, 5) / 2

    expected = -4 * (softmax(others(theirs), 1) * log_softmax(others(own), 1))[[1, 4]].sum()
    compared = {"teacher_embedding": tf.constant(theirs)}
    loss = SimilarityLoss(None, 2).contrastive_loss(tf.constant(own), compared, tf.constant([1, 4]))
    assert float(loss) == pytest.approx(expected, rel=1e-5)


@slow
def test_a_narrower_embedder_learns_its_teachers_cosines_on_any_layout(
    dataset,
    run,
    run_on_jax,
    flags,
    letters,
    tmp_path,
):
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abcdef", k=rng.randint(1, 4))) for _ in range(900)]
    (tmp_path / "texts.csv").write_text("\n".join(["text", *texts]))
    teacher = random_model(tmp_path / "teacher", letters, "pairs", sizes={"hidden_size": 24})
    flags |= {"data_dir": dataset("pairs"), "teacher": teacher, "num_train_steps": 200}
    flags |= {"unlabelled_file": tmp_path / "texts.csv", "cache_dir": tmp_path / "cache"}
    assert run("distill", eval_steps=200, **flags).status == 0

    def cosines(model):
        vectors = np.array(
            [one["embedding"] for one in shardmill.load_model(model).predict(texts[:40])]
        )
        return (vectors @ vectors.T)[np.triu_indices(40, 1)]

    assert np.corrcoef(cosines(teacher), cosines(flags["output_dir"]))[0, 1] > 0.8
    layout = {"num_replicas": 2, "gradient_accumulation_steps": 2, "output_dir": tmp_path / "jax"}
    assert "already there" in run_on_jax("distill", eval_steps=200, **flags | layout).err
    expected = losses_of(flags["output_dir"])[:10]
    assert losses_of(tmp_path / "jax")[:10] == pytest.approx(expected, abs=1e-4)
    assert (
        "only its teacher's similarities"
        in run("distill", losses="hidden", overwrite=True, **flags).error
    )


@slow
def test_a_tagger_learns_from_raw_text(dataset, train, run, flags, tmp_path):
    train(data_dir=dataset("tagging"), num_train_steps=100, learning_rate=0.01)
    (tmp_path / "texts.csv").write_text("text\n" + "a b 17 c d e f 2 g h\n" * 3)
    flags |= {"data_dir": dataset("tagging"), "teacher": tmp_path / "run", "num_train_steps": 100}
    said = run("distill", unlabelled_file=tmp_path / "texts.csv", **flags)
    assert json.loads(said.out)["f1"] == 1 and "200 labelled, 6 unlabelled" in said.err


def test_what_cannot_be_added_is_refused(dataset, run, flags, prose, tuned, letters, tmp_path):
    (texts := tmp_path / "texts.csv").write_text("text\n")
    general = {"data_dir": prose, "teacher": random_model(tmp_path / "t", letters, "pretraining")}
    refusals = {
        "only for --augmentation_model": {"num_augmentations": 3},
        "only for --unlabelled_file": {"encoding": "utf-16"},
        "needs a label for every example": {"unlabelled_file": texts, "label_weight": 1},
        "must be a masked language model": {"augmentation_model": tuned},
        "already unlabelled text": general | {"unlabelled_file": texts},
        "texts.csv": {"unlabelled_file": texts},
    }
    odd = random_model(tmp_path / "odd", letters, "pairs")
    own = json.loads((odd / "config.json").read_text()) | {"unsupported": "It has a Dense module"}
    (odd / "config.json").write_text(json.dumps(own))
    refusals["a Dense module"] = {"teacher": odd, "data_dir": dataset("pairs")}
    for words, changes in refusals.items():
        assert words in run("distill", **flags | changes).error
    assert not flags["output_dir"].exists()
