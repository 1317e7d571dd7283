"""Training on sequences of several examples."""

import json

import numpy as np
import pytest
import tensorflow as tf

from tests.support import records_of, slow
from tests.training.models import first_batch, fresh_model
from tests.training.support import last_state_of, log_of

SLOTS = ("masked_lm_positions", "masked_lm_ids", "masked_lm_weights")


def unpacked(batch):
    """Returns the same examples with the same masks, one in each row."""
    rows = []
    for row, lengths in enumerate(batch["example_lengths"]):
        for number, end in enumerate(np.cumsum(lengths[lengths > 0])):
            start, places = end - lengths[number], batch[SLOTS[0]][row]
            names = ("input_ids", "input_mask", "segment_ids")
            own = {n: np.pad(batch[n][row, start:end], (0, 32 - end + start)) for n in names}
            inside = (places > start) & (places < end)
            own |= {name: batch[name][row] * inside for name in SLOTS}
            own[SLOTS[0]] = (places - start).astype(np.int32) * inside
            own |= {name: own[name][np.argsort(~inside, stable=True)] for name in SLOTS}
            own["next_sentence_labels"] = batch["next_sentence_labels"][row, [number]]
            rows.append(own)
    return {name: np.stack([own[name] for own in rows]) for name in rows[0]}


def test_a_packed_batch_has_the_loss_and_gradients_of_its_examples(packed, small):
    task = fresh_model(packed, small, num_hidden_layers=2)
    batch = first_batch(packed, task, 48, seed=0)

    def step(arrays):
        features = {name: tf.constant(rows) for name, rows in arrays.items()}
        variables = [weight.value for weight in task.weights().values()]
        with tf.GradientTape() as tape:
            sums, weights = task.loss_sums(features, None), task.loss_weights(features)
            loss = sum(sums[name] / weights[name] for name in sums)
        return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, variables))]

    apart = unpacked(batch)
    assert len(apart["input_ids"]) > 1.3 * len(batch["input_ids"])
    short = {name: rows[apart["input_mask"].sum(1) <= 16] for name, rows in apart.items()}
    trimmed = task.without_empty_targets(task.trimmed(short, 16))
    assert trimmed[SLOTS[0]].shape[1] < short[SLOTS[0]].shape[1]
    for features, plain in ((batch, apart), (trimmed, short)):
        for ours, expected in zip(step(features), step(plain), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4)


@slow
def test_a_run_on_dynamic_packed_records_resumes_exactly_and_is_scored(
    train, run, packed, tmp_path
):
    flags = {"data_dir": packed, "decay": "none", "warmup_proportion": 0, "learning_rate": 0.01}
    train(output_dir=tmp_path / "whole", num_train_steps=24, **flags)
    train(num_train_steps=9, **flags)
    scores = json.loads(train(num_train_steps=24, **flags).out)
    whole, resumed = last_state_of(tmp_path / "whole"), last_state_of(tmp_path / "run")
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
    assert scores["loss"] < log_of(tmp_path / "run")[0]["loss"] - 1

    assert run("report", packed, tmp_path / "run", output_file=tmp_path / "page.html").status == 0
    assert "other records" not in (tmp_path / "page.html").read_text()

    flags = {"model_dir": tmp_path / "run", "data_dir": packed, "split": "dev"}
    again = json.loads(run("evaluate", eval_batch_size=5, **flags).out)
    assert again["loss"] == pytest.approx(scores["loss"], abs=1e-5)
    run("predict", output_dir=tmp_path / "out", **flags)
    lines = map(json.loads, next((tmp_path / "out").glob("*.jsonl")).read_text().splitlines())
    examples = np.count_nonzero(records_of(packed, "dev")["a_lengths"], axis=1)
    assert [len(line["examples"]) for line in lines] == examples.tolist()
