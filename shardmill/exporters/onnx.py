"""An ONNX model that takes any batch size and length, and runs without Keras or an engine."""

import json
import logging
import math
import os
import tempfile
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import onnx
import tensorflow as tf
import tf2onnx
from onnxruntime import quantization

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.model_folder import spec_to_json
from shardmill.models.families import family_named
from shardmill.models.kernels import Kernels, Tensor
from shardmill.training.task_model import Features, TaskModel

MODEL_FILE = "model.onnx"
_OPSET, _MAX_BYTES = 18, 2**31 - 2**26  # A protobuf message must be under 2 GiB.
_NAMES_IN_TRANSFORMERS = {"input_mask": "attention_mask", "segment_ids": "token_type_ids"}


class _OnnxKernels(Kernels):
    def gelu(self, x: Tensor) -> Tensor:
        """TensorFlow's own uses erfc, which ONNX lacks."""
        return x * (tf.math.erf(x / math.sqrt(2)) + 1) * 0.5

    def argmax(self, rows: Tensor) -> Tensor:
        """Keras reads the sign bit of each zero, which ONNX cannot."""
        return tf.argmax(rows, axis=1, output_type=tf.int32)


def write_onnx(task: TaskModel, checkpoint: Checkpoint, folder: str, quantize: bool) -> None:
    """The inputs are int64, under the names of `transformers`. The tokenizer lies beside it."""
    family = family_named(task.spec.encoder.family)
    unread = () if task.spec.encoder.type_vocab_size > 1 else ("segment_ids",)
    names = {n: _NAMES_IN_TRANSFORMERS.get(n, n) for n in task.encoded_features if n not in unread}

    def exported(inputs: Features) -> Features:
        features = {ours: tf.cast(inputs[theirs], tf.int32) for ours, theirs in names.items()}
        return task.exported(dict.fromkeys(unread, tf.zeros_like(features["input_ids"])) | features)

    specs = {
        name: tf.TensorSpec([None] * len(task.exported_axes), tf.int64, name)
        for name in names.values()
    }
    model = convert(exported, specs, task)
    for value in (*model.graph.input, *model.graph.output):
        for axis, name in zip(value.type.tensor_type.shape.dim, task.exported_axes, strict=False):
            if not axis.dim_value:
                axis.dim_param = name
    onnx.helper.set_model_props(model, {"shardmill": json.dumps(spec_to_json(task.spec))})
    onnx.save(quantized(model) if quantize else model, files.join(folder, MODEL_FILE))
    if tokenizer := checkpoint.tokenizer:
        for name, data in family.tokenizer_files(
            tokenizer, model_max_length=task.spec.encoder.max_length
        ).items():
            files.publish(files.join(folder, name), data)


def convert(
    compute: Callable[[Features], Features], specs: Mapping[str, Any], task: TaskModel
) -> Any:
    """Traces a function of the model's with TensorFlow, and returns it as an ONNX model."""
    if sum(4 * weight.shape.num_elements() for weight in task.weights().values()) > _MAX_BYTES:
        raise ShardmillError(
            "The model's weights are over 2 GB, which one ONNX file cannot hold. Export it with "
            "--format=huggingface, and convert that."
        )
    function = tf.function(
        lambda *inputs: compute(dict(zip(specs, inputs, strict=True))), autograph=False
    )
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    with _OnnxKernels().activate(), mock.patch.dict("tf2onnx.optimizer._optimizers") as passes:
        # With one attention head, this pass makes reshapes that fail on a batch of several rows.
        del passes["optimize_transpose"]
        model, _ = tf2onnx.convert.from_function(function, list(specs.values()), opset=_OPSET)
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        cause = str(error).partition("\n")[0]
        raise ShardmillError(
            f"A model for {task.spec.task} has no ONNX form: {cause}. Choose another --format."
        ) from error
    return model


def quantized(model: Any) -> Any:
    """Stores matrices and embeddings as int8. Activations are quantized as the model runs.

    Seven bits of each weight are used, since CPUs without VNNI would overflow with eight.
    """
    with tempfile.TemporaryDirectory(prefix="shardmill-") as scratch:
        before, after = (os.path.join(scratch, name) for name in ("float.onnx", "int8.onnx"))
        onnx.save(model, before)
        with mock.patch.object(logging.getLogger(), "disabled", True):  # It warns of every node.
            quantization.quantize_dynamic(before, after, per_channel=True, reduce_range=True)
        return onnx.load(after)
