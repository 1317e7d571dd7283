"""Training and scoring on datasets that `merge` made."""

import json

import pytest

from tests.old_records import laid_out, message, row, write_records
from tests.support import manifest_of, records_of, slow
from tests.training.conftest import SMALL
from tests.training.test_readers import weather


def test_berts_pretraining_records_are_trained_on(train, merged, data, tmp_path):
    folder = data / "tfrecord" / "bert"
    adopted = merged(folder / "pretraining.tfrecord", tokenizer=folder / "vocab.txt")
    (tmp_path / "model.json").write_text(json.dumps(SMALL | {"max_position_embeddings": 128}))
    said = train(data_dir=adopted, model_config=tmp_path / "model.json", train_batch_size=15)
    assert said.status == 0 and "in 1.00 epochs" in said.err


def test_adopted_rows_are_trained_on_and_predicted_by_number(train, run, merged, letters, tmp_path):
    for name, numbers in (("train", range(40)), ("test", range(40, 43))):
        write_records(tmp_path / "old" / f"{name}.tf_record", [row(n, n % 2) for n in numbers])
    adopted = merged(tmp_path / "old", tokenizer=letters)
    assert train(data_dir=adopted).status == 0
    run("predict", model_dir=tmp_path / "run", data_dir=adopted, output_dir=tmp_path / "answers")
    lines = (tmp_path / "answers" / "predictions.jsonl").read_text().splitlines()
    assert [json.loads(line)["example_id"] for line in lines] == [0, 1, 2]


@slow
def test_hindi_and_english_keep_their_own_losses(train, run, pretrain, merged, data, hub, tmp_path):
    vocab, builds = hub("google-bert/bert-base-multilingual-cased", "vocab.txt"), {}
    for name in ("hi", "en"):
        lines = (data / "corpus" / f"{name}.txt").read_text().split("\n")
        lines = [line[:60] for line in lines if line][:120]
        text = "".join(line + "\n" * (1 + number % 2) for number, line in enumerate(lines))
        builds[name] = pretrain(text, tokenizer=vocab, max_seq_length=32, dev_fraction=0.2)
    both = merged(*(f"{name}={folder}" for name, folder in builds.items()))
    trained = json.loads(train(data_dir=both, learning_rate=0.01, train_batch_size=8).out)
    for name, alone in builds.items():
        scores = json.loads(run("evaluate", model_dir=tmp_path / "run", data_dir=alone).out)
        assert trained[f"loss/{name}"] == pytest.approx(scores["loss"], abs=1e-5)
    assert trained["loss/hi"] != pytest.approx(trained["loss/en"], abs=1e-3)


def test_colliding_ids_do_not_disturb_scoring(train, run, ask, merged, tmp_path):
    parts = [ask(dev=weather(count, seed=count), max_seq_length=32) for count in (6, 9)]
    answer = {"start_positions": [1], "end_positions": [2], "is_impossible": [0.0]}
    old = [message(**laid_out([5 + n, 6], 32), unique_ids=[10**9], **answer) for n in range(9)]
    both = merged(write_records(tmp_path / "squad.tfrecord", old), *parts)
    ids = records_of(both, "dev")["unique_ids"].tolist()
    assert len(set(ids)) < len(ids) and manifest_of(both)["train_data_size"] == 9
    train(data_dir=both)
    flags = {"model_dir": tmp_path / "run", "null_score_diff_threshold": 1000}
    odds = []
    for number, folder in enumerate([both, *parts]):
        run("predict", data_dir=folder, split="dev", output_dir=tmp_path / str(number), **flags)
        found = json.loads((tmp_path / str(number) / "nbest_predictions.json").read_text())
        odds.append(
            [(guesses[0]["text"], guesses[0]["answer_start"]) for guesses in found.values()]
        )
    assert odds[0] == odds[1] + odds[2] and len(odds[0]) == 15
    whole, a, b = (json.loads(run("evaluate", data_dir=d, **flags).out) for d in (both, *parts))
    assert 15 * whole["f1"] == pytest.approx(6 * a["f1"] + 9 * b["f1"]) and whole["questions"] == 15
