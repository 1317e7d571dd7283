"""A SavedModel with its tokenizer inside, which needs no shardmill to run."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.exporters.graph_tokenizer import GraphTokenizer
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.models.checkpoints.vocabularies import tokenizer_of
from shardmill.models.kernels import Tensor
from shardmill.tokenization.bert_style import BertStyleTokenizer
from shardmill.training.model_loading import make_model, raw_length, require_trained
from shardmill.training.task_model import TaskModel

_ONLY_FROM_IDS = ("token_embeddings", "logits")

_log = logging.getLogger(__name__)


def write_saved_model(checkpoint: Checkpoint, folder: str, max_seq_length: int | None) -> None:
    task, module, spec = make_model(checkpoint.spec), tf.Module(), checkpoint.spec
    if max_seq_length and not task.reads_text:
        raise ShardmillError(
            f"A SavedModel for {spec.task} takes only ids. Leave --max_seq_length out."
        )
    lacking = load_weights(task.weights(), spec, checkpoint, quietly=True)
    if not task.is_pretraining:  # Embeddings need no head.
        require_trained(checkpoint, lacking)
    module.weights = {name: weight.value for name, weight in task.weights().items()}

    def from_ids(*columns: Tensor) -> dict[str, Tensor]:
        return _outputs(task, dict(zip(task.encoded_features, columns, strict=True)))

    ids = _signature(from_ids, task.encoded_features, [None] * len(task.exported_axes), tf.int32)
    signatures = {"serving_default": ids, "ids": ids}
    tokenizer = tokenizer_of(checkpoint) if task.reads_text else None
    if isinstance(tokenizer, BertStyleTokenizer):
        module.tokenizer = GraphTokenizer(tokenizer)
        length = raw_length(max_seq_length, spec)
        signatures |= _text_signatures(task, module.tokenizer, length)
    elif tokenizer:
        _log.warning(
            "TensorFlow's ops cannot run this tokenizer, so the SavedModel takes only ids. Make "
            "them with assets.extra/tokenizer.json."
        )
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures, options)
    if checkpoint.tokenizer:
        checkpoint.tokenizer.write_to(files.join(folder, "assets.extra"))


def _outputs(task: TaskModel, features: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """TensorFlow Serving wants a row for each example in every output, so the labels repeat."""
    outputs = task.exported(features)
    if not (task.spec.labels and "logits" in outputs):
        return outputs
    names, logits = tf.constant(task.spec.labels), outputs["logits"]
    best = {"label": tf.gather(names, tf.argmax(logits, axis=1))} if task.chooses_one_label else {}
    return {**best, "labels": tf.tile(names[None], [tf.shape(logits)[0], 1]), **outputs}


def _text_signatures(task: TaskModel, tokenizer: GraphTokenizer, length: int) -> dict[str, Any]:
    def from_text(first: Tensor, second: Tensor | None = None) -> dict[str, Tensor]:
        outputs = _outputs(task, tokenizer.features(first, second, length))
        return {name: value for name, value in outputs.items() if name not in _ONLY_FROM_IDS}

    single = _signature(from_text, ("text",), (None,), tf.string)
    pair = _signature(from_text, ("text", "text_pair"), (None,), tf.string)
    default = pair if task.spec.num_texts == 2 else single
    return {"serving_default": default, "text": single, "text_pair": pair}


def _signature(function: Any, names: tuple[str, ...], shape: Any, dtype: Any) -> Any:
    def by_name(**inputs: Tensor) -> Any:
        return function(*(inputs[name] for name in names))

    specs = {name: tf.TensorSpec(shape, dtype, name) for name in names}
    return tf.function(by_name, autograph=False).get_concrete_function(**specs)
