"""DistilBERT: BERT without segment embeddings, and with other names in its config."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from shardmill.models.checkpoints.weight_names import HUGGING_FACE
from shardmill.models.config import EncoderConfig
from shardmill.models.families.base import EncoderFamily, preset
from shardmill.models.families.bert import HUGGING_FACE_BERT, HUGGING_FACE_MODULES

_FIELDS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "seq_classif_dropout": "classifier_dropout_prob",
}

_HUGGING_FACE_DISTILBERT = dataclasses.replace(
    HUGGING_FACE_BERT,
    exact={"masked_lm.bias": "vocab_projector.bias"},
    modules={
        **HUGGING_FACE_MODULES,
        "pooler.dense": "pre_classifier",
        "masked_lm.dense": "vocab_transform",
        "masked_lm.norm": "vocab_layer_norm",
    },
    block="transformer.layer.{group}.",
    parts="attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
    "ffn.lin1 ffn.lin2 output_layer_norm",
)


class DistilBert(EncoderFamily):
    name, title, class_prefix = "distilbert", "DistilBERT", "DistilBert"
    presets: ClassVar = {"distilbert-base": preset("distilbert", 6, 768, 12, type_vocab_size=0)}
    names: ClassVar = {HUGGING_FACE: _HUGGING_FACE_DISTILBERT}
    base_model_parts = ("encoder.",)
    has_pretraining_class = reads_segments = False
    pooler_activation = "relu"

    def config_fields(self, config: Mapping[str, Any], path: str) -> dict[str, Any]:
        ours = {_FIELDS.get(name, name): value for name, value in config.items()}
        return super().config_fields(ours | {"type_vocab_size": 0}, path)

    def hugging_face_config(self, config: EncoderConfig) -> dict[str, Any]:
        theirs = {ours: name for name, ours in _FIELDS.items()}
        values = super().hugging_face_config(config)
        return {theirs.get(name, name): value for name, value in values.items()}

    def _unused_keys(self) -> tuple[str, ...]:
        return (*super()._unused_keys(), "type_vocab_size")


DISTILBERT = DistilBert()
