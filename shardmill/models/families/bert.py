"""BERT."""

from typing import Any, ClassVar

from shardmill.models.checkpoints.weight_names import GOOGLE, HUGGING_FACE, WeightNames
from shardmill.models.config import EncoderConfig
from shardmill.models.families.base import EncoderFamily, preset

GOOGLE_BERT = WeightNames(
    exact={
        "masked_lm.bias": "cls/predictions/output_bias",
        "sentence_order.dense.kernel": "cls/seq_relationship/output_weights",
        "sentence_order.dense.bias": "cls/seq_relationship/output_bias",
        "classifier.dense.kernel": "output_weights",
        "classifier.dense.bias": "output_bias",
    },
    modules={
        "encoder.embeddings.words": "bert/embeddings/word_embeddings",
        "encoder.embeddings.positions": "bert/embeddings/position_embeddings",
        "encoder.embeddings.segments": "bert/embeddings/token_type_embeddings",
        "encoder.embeddings.norm": "bert/embeddings/LayerNorm",
        "encoder.projection": "bert/encoder/embedding_hidden_mapping_in",
        "pooler.dense": "bert/pooler/dense",
        "masked_lm.dense": "cls/predictions/transform/dense",
        "masked_lm.norm": "cls/predictions/transform/LayerNorm",
    },
    block="bert/encoder/layer_{group}/",
    parts="attention/self/query attention/self/key attention/self/value attention/output/dense "
    "attention/output/LayerNorm intermediate/dense output/dense output/LayerNorm",
    leaves={"embeddings": "", **{n: f"/{n}" for n in ("kernel", "bias", "gamma", "beta")}},
    transposed="output_weights$",
)

HUGGING_FACE_MODULES = {
    "encoder.embeddings.words": "embeddings.word_embeddings",
    "encoder.embeddings.positions": "embeddings.position_embeddings",
    "encoder.embeddings.segments": "embeddings.token_type_embeddings",
    "encoder.embeddings.norm": "embeddings.LayerNorm",
    "classifier.dense": "classifier",
    "span.dense": "qa_outputs",
    # DistilBERT has no such head in transformers, which passes over its weights.
    "sentence_order.dense": "sentence_order",
}
HUGGING_FACE_BERT = WeightNames(
    exact={"masked_lm.bias": "cls.predictions.bias"},
    modules={
        **HUGGING_FACE_MODULES,
        "pooler.dense": "pooler.dense",
        "masked_lm.dense": "cls.predictions.transform.dense",
        "masked_lm.norm": "cls.predictions.transform.LayerNorm",
        "sentence_order.dense": "cls.seq_relationship",
    },
    block="encoder.layer.{group}.",
    parts=GOOGLE_BERT.parts.replace("/", "."),
    leaves=dict.fromkeys(("embeddings", "kernel", "gamma"), ".weight")
    | dict.fromkeys(("bias", "beta"), ".bias"),
    transposed="weight$",
)


class Bert(EncoderFamily):
    name, title, class_prefix = "bert", "BERT", "Bert"
    presets: ClassVar = {
        "bert-tiny": preset("bert", 2, 128, 2),
        "bert-mini": preset("bert", 4, 256, 4),
        "bert-small": preset("bert", 4, 512, 8),
        "bert-medium": preset("bert", 8, 512, 8),
        "bert-base": preset("bert", 12, 768, 12),
        "bert-large": preset("bert", 24, 1024, 16),
    }
    names: ClassVar = {GOOGLE: GOOGLE_BERT, HUGGING_FACE: HUGGING_FACE_BERT}

    def hugging_face_config(self, config: EncoderConfig) -> dict[str, Any]:
        values = super().hugging_face_config(config)
        values["classifier_dropout"] = values.pop("classifier_dropout_prob")
        return values


BERT = Bert()
