"""A SavedModel with its tokenizer inside, which needs no shardmill to run."""

from typing import Any

import tensorflow as tf

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.training.exporting.graph_tokenizer import GraphTokenizer
from shardmill.training.model.layers import Tensor
from shardmill.training.model.products import plain_products
from shardmill.training.models import raw_length, require_trained
from shardmill.training.serving.instances import keys_for
from shardmill.training.tasks import make_task
from shardmill.training.tasks.base import Task
from shardmill.training.weights.loading import load
from shardmill.training.weights.sources import Source
from shardmill.training.weights.vocabularies import tokenizer_of

_ONLY_FROM_IDS = ("token_embeddings", "logits")


def write_saved_model(source: Source, folder: str, max_seq_length: int | None) -> None:
    task, module, spec = make_task(source.spec), tf.Module(), source.spec
    if max_seq_length and keys_for(spec)[0] != ("text",):
        raise ShardmillError(
            f"A SavedModel for {spec.task} takes only ids. Leave --max_seq_length out."
        )
    lacking = load(task.weights(), spec, source, quietly=True)
    if not spec.task.endswith("pretraining"):  # Embeddings need no head.
        require_trained(source, lacking)
    module.weights = task.weights()

    def from_ids(*columns: Tensor) -> dict[str, Tensor]:
        return task.exported(dict(zip(task.encoded_features, columns, strict=True)))

    with plain_products():
        ids = _signature(from_ids, task.encoded_features, (None, None), tf.int32)
        signatures = {"serving_default": ids, "ids": ids}
        if keys_for(spec)[0] == ("text",):
            module.tokenizer = GraphTokenizer(tokenizer_of(source))
            length = raw_length(max_seq_length, spec)
            signatures |= _text_signatures(task, module.tokenizer, length)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, folder, signatures, options)
    if source.tokenizer:
        source.tokenizer.write_to(files.join(folder, "assets.extra"))


def _text_signatures(task: Task, tokenizer: GraphTokenizer, length: int) -> dict[str, Any]:
    def from_text(first: Tensor, second: Tensor | None = None) -> dict[str, Tensor]:
        outputs = task.exported(tokenizer.features(first, second, length))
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
