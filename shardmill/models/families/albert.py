"""ALBERT: narrow embeddings, and layers that share their weights."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from shardmill.models.checkpoints.weight_names import ALBERT_TF2, GOOGLE, HUGGING_FACE
from shardmill.models.config import TABLE_KEYS, EncoderConfig
from shardmill.models.encoder import Embeddings, Encoder
from shardmill.models.families.base import EncoderFamily, preset
from shardmill.models.families.bert import GOOGLE_BERT, HUGGING_FACE_BERT, HUGGING_FACE_MODULES

_GOOGLE_ALBERT = dataclasses.replace(
    GOOGLE_BERT,
    block="bert/encoder/transformer/group_{group}/inner_group_{inner}/",
    parts="attention_1/self/query attention_1/self/key attention_1/self/value "
    "attention_1/output/dense LayerNorm ffn_1/intermediate/dense "
    "ffn_1/intermediate/output/dense LayerNorm_1",
)
_ALBERT_TF2 = dataclasses.replace(
    GOOGLE_BERT,
    modules={
        **GOOGLE_BERT.modules,
        "encoder.embeddings.words": "word_embeddings/embeddings",
        "encoder.embeddings.positions": "embedding_postprocessor/position_embeddings",
        "encoder.embeddings.segments": "embedding_postprocessor/type_embeddings",
        "encoder.embeddings.norm": "embedding_postprocessor/layer_norm",
        "encoder.projection": "embedding_postprocessor/embedding_hidden_mapping_in",
        "pooler.dense": "pooler_transform",
    },
    block="encoder/shared_layer/",
    parts="self_attention/query self_attention/key self_attention/value self_attention_output "
    "self_attention_layer_norm intermediate output output_layer_norm",
)
_HUGGING_FACE_ALBERT = dataclasses.replace(
    HUGGING_FACE_BERT,
    exact={"masked_lm.bias": "predictions.bias"},
    modules={
        **HUGGING_FACE_MODULES,
        "encoder.projection": "encoder.embedding_hidden_mapping_in",
        "pooler.dense": "pooler",
        "masked_lm.dense": "predictions.dense",
        "masked_lm.norm": "predictions.LayerNorm",
        "sentence_order.dense": "sop_classifier.classifier",
    },
    block="encoder.albert_layer_groups.{group}.albert_layers.{inner}.",
    parts="attention.query attention.key attention.value attention.dense attention.LayerNorm "
    "ffn ffn_output full_layer_layer_norm",
)


def _preset(layers: int, width: int, heads: int) -> EncoderConfig:
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return preset(
        "albert", layers, width, heads, embedding_size=128, num_hidden_groups=1, **no_dropout
    )


class Albert(EncoderFamily):
    name, title, class_prefix = "albert", "ALBERT", "Albert"
    presets: ClassVar = {
        "albert-tiny": _preset(2, 128, 2),
        "albert-base": _preset(12, 768, 12),
        "albert-large": _preset(24, 1024, 16),
        "albert-xlarge": _preset(24, 2048, 16),
        "albert-xxlarge": _preset(12, 4096, 64),
    }
    names: ClassVar = {
        GOOGLE: _GOOGLE_ALBERT,
        ALBERT_TF2: _ALBERT_TF2,
        HUGGING_FACE: _HUGGING_FACE_ALBERT,
    }

    def config_fields(self, config: Mapping[str, Any], path: str) -> dict[str, Any]:
        own = {"embedding_size": 128, "num_hidden_groups": 1, "hidden_act": "gelu_new"}
        return super().config_fields(config, path) | own | dict(config)

    def make_encoder(self, config: EncoderConfig, embeddings: Embeddings | None = None) -> Encoder:
        return Encoder(config, embeddings or Embeddings(config), projects=True)

    def _unused_keys(self) -> tuple[str, ...]:
        return TABLE_KEYS


ALBERT = Albert()
