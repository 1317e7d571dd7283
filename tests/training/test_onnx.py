"""`export --format=onnx`, run by ONNX Runtime."""

import json

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from tests.support import slow
from tests.training.models import opened, random_model

NAMES = {"attention_mask": "input_mask", "token_type_ids": "segment_ids"}
OTHERS = [
    *(("bert", "regression"), ("albert", "pretraining"), ("distilbert", "nq")),
    *(("roberta", "squad"), ("tapas", "table_qa"), ("tapas", "table_entailment")),
    *(("bert", "tagging"), ("bert", "multi_label"), ("bert", "pairs"), ("bert", "choice")),
]


@pytest.mark.parametrize(
    ("family", "task"),
    [("modernbert", "classification"), *(pytest.param(*one, marks=slow) for one in OTHERS)],
)
def test_onnx_runtime_gives_our_outputs_at_any_batch_size_and_length(
    family, task, run, letters, tmp_path
):
    sizes = {"num_attention_heads": 1} if task == "regression" else {}
    model = random_model(tmp_path / "model", letters, task, family, sizes=sizes)
    assert run("export", model_dir=model, format="onnx", output_dir=tmp_path / "out").status == 0
    session, ours = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx"), opened(model)
    rng = np.random.default_rng(0)
    for size, length in ((1, 7), (3, 41)):
        mask = np.arange(length) < np.linspace(length, 5, size)[:, None]
        mask = np.stack([mask] * (1 + size), axis=1) if task == "choice" else mask
        inputs = {one.name: rng.integers(2, size=mask.shape) * mask for one in session.get_inputs()}
        inputs |= {
            "input_ids": rng.integers(5, 60, mask.shape),
            "attention_mask": mask.astype(np.int64),
        }
        features = dict.fromkeys(ours.encoded_features, tf.zeros(mask.shape, tf.int32))
        expected = ours.exported(
            features | {NAMES.get(n, n): tf.constant(rows, tf.int32) for n, rows in inputs.items()}
        )
        assert {one.name for one in session.get_outputs()} == expected.keys()
        for name, found in zip(expected, session.run(list(expected), inputs), strict=True):
            np.testing.assert_allclose(found, expected[name], atol=1e-4, rtol=1e-6, err_msg=name)
    assert (tmp_path / "out" / ("vocab.txt" if family == "tapas" else "tokenizer.json")).exists()


def test_int8_is_scored_before_and_after_on_the_runs_own_dev_split(run, tuned, weather, tmp_path):
    said = run("export", model_dir=tuned, format="onnx", quantize="int8", output_dir=tmp_path).err
    scores = json.loads((tmp_path / "quantization.json").read_text())
    expected = json.loads(run("evaluate", model_dir=tuned, data_dir=weather).out)
    assert scores["float32"] == pytest.approx(expected, abs=1e-4)
    assert 0 < abs(scores["int8"]["loss"] - scores["float32"]["loss"]) < 0.05
    assert f"accuracy is {expected['accuracy']:.4f} before quantizing" in said
    assert b"MatMulInteger" in (tmp_path / "model.onnx").read_bytes()


@slow
@pytest.mark.parametrize("name", ["dynamic_packed", "squad", "tables_wtq"])
def test_every_kind_of_metric_is_reported(name, every_task, train, run, tmp_path):
    train(data_dir=every_task[0] / name, num_train_steps=1)
    run(
        "export",
        model_dir=tmp_path / "run",
        format="onnx",
        quantize="int8",
        output_dir=tmp_path / "out",
    )
    scores = json.loads((tmp_path / "out" / "quantization.json").read_text())
    expected = json.loads((tmp_path / "run" / "eval_results.json").read_text())
    assert scores["float32"]["loss"] == pytest.approx(expected["loss"], abs=1e-4)


def test_what_cannot_be_exported_is_refused(run, letters, tmp_path):
    flags = {
        "model_dir": random_model(tmp_path / "model", letters, "headlines"),
        "output_dir": tmp_path / "out",
    }
    assert "generates text" in run("export", format="onnx", **flags).error
    assert "only for --format=onnx" in run("export", quantize="int8", **flags).error
