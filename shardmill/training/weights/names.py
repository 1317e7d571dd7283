"""Each checkpoint format, as a table from our names of weights to its own."""

import dataclasses
import re
from collections.abc import Mapping

from shardmill.training.model.architecture import Architecture

_IN_BLOCK = re.compile(r"encoder\.blocks\.(\d+)\.(\w+)")
_BLOCK_PARTS = "query key value mix attention_norm expand contract output_norm"


@dataclasses.dataclass(frozen=True)
class Naming:
    """`exact` names whole weights. Any other is its module's name and then its leaf's.

    `block` is where a block's `parts` lie. Names that match `transposed` have a kernel's
    outputs first.
    """

    exact: Mapping[str, str]
    modules: Mapping[str, str]
    block: str
    parts: str
    leaves: Mapping[str, str]
    transposed: str

    def find(self, ours: str, architecture: Architecture) -> tuple[str, bool] | None:
        """Returns the format's name for a weight, and whether it is transposed there."""
        module, _, leaf = ours.rpartition(".")
        if inside := _IN_BLOCK.fullmatch(module):
            group, inner = divmod(int(inside[1]), architecture.inner_group_num)
            part = dict(zip(_BLOCK_PARTS.split(), self.parts.split(), strict=True))[inside[2]]
            theirs = self.block.format(group=group, inner=inner) + part + self.leaves[leaf]
        elif ours in self.exact:
            theirs = self.exact[ours]
        elif module in self.modules:
            theirs = self.modules[module] + self.leaves[leaf]
        else:
            return None
        return theirs, leaf == "kernel" and bool(re.search(self.transposed, theirs))


_GOOGLE_BERT = Naming(
    exact={
        "masked_lm.bias": "cls/predictions/output_bias",
        "sentence_order.dense.kernel": "cls/seq_relationship/output_weights",
        "sentence_order.dense.bias": "cls/seq_relationship/output_bias",
        "classifier.dense.kernel": "output_weights",
        "classifier.dense.bias": "output_bias",
        "span.dense.kernel": "cls/squad/output_weights",
        "span.dense.bias": "cls/squad/output_bias",
        "answer_type.dense.kernel": "answer_type_output_weights",
        "answer_type.dense.bias": "answer_type_output_bias",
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
        "answerability.dense": "answerability",
    },
    block="bert/encoder/layer_{group}/",
    parts="attention/self/query attention/self/key attention/self/value attention/output/dense "
    "attention/output/LayerNorm intermediate/dense output/dense output/LayerNorm",
    leaves={"embeddings": "", **{n: f"/{n}" for n in ("kernel", "bias", "gamma", "beta")}},
    transposed="output_weights$",
)
_GOOGLE_ALBERT = dataclasses.replace(
    _GOOGLE_BERT,
    block="bert/encoder/transformer/group_{group}/inner_group_{inner}/",
    parts="attention_1/self/query attention_1/self/key attention_1/self/value "
    "attention_1/output/dense LayerNorm ffn_1/intermediate/dense "
    "ffn_1/intermediate/output/dense LayerNorm_1",
)
_ALBERT_TF2 = dataclasses.replace(
    _GOOGLE_BERT,
    modules={
        **_GOOGLE_BERT.modules,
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

_HUGGING_FACE_MODULES = {
    "encoder.embeddings.words": "embeddings.word_embeddings",
    "encoder.embeddings.positions": "embeddings.position_embeddings",
    "encoder.embeddings.segments": "embeddings.token_type_embeddings",
    "encoder.embeddings.norm": "embeddings.LayerNorm",
    "classifier.dense": "classifier",
    "span.dense": "qa_outputs",
    # transformers has no such heads, and passes over their weights.
    "answerability.dense": "answerability",
    "answer_type.dense": "answer_type",
    "sentence_order.dense": "sentence_order",
}
_HUGGING_FACE_BERT = Naming(
    exact={"masked_lm.bias": "cls.predictions.bias"},
    modules={
        **_HUGGING_FACE_MODULES,
        "pooler.dense": "pooler.dense",
        "masked_lm.dense": "cls.predictions.transform.dense",
        "masked_lm.norm": "cls.predictions.transform.LayerNorm",
        "sentence_order.dense": "cls.seq_relationship",
    },
    block="encoder.layer.{group}.",
    parts=_GOOGLE_BERT.parts.replace("/", "."),
    leaves=dict.fromkeys(("embeddings", "kernel", "gamma"), ".weight")
    | dict.fromkeys(("bias", "beta"), ".bias"),
    transposed="weight$",
)
_HUGGING_FACE_ALBERT = dataclasses.replace(
    _HUGGING_FACE_BERT,
    exact={"masked_lm.bias": "predictions.bias"},
    modules={
        **_HUGGING_FACE_MODULES,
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
_HUGGING_FACE_DISTILBERT = dataclasses.replace(
    _HUGGING_FACE_BERT,
    exact={"masked_lm.bias": "vocab_projector.bias"},
    modules={
        **_HUGGING_FACE_MODULES,
        "pooler.dense": "pre_classifier",
        "masked_lm.dense": "vocab_transform",
        "masked_lm.norm": "vocab_layer_norm",
    },
    block="transformer.layer.{group}.",
    parts="attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
    "ffn.lin1 ffn.lin2 output_layer_norm",
)


def _with_tables(naming: Naming, heads: Mapping[str, str]) -> Naming:
    """TAPAS numbers its seven kinds of token type, and has its two scorers at the root."""
    types = naming.modules["encoder.embeddings.segments"]
    numbered = {f"encoder.embeddings.tables.{n}": f"{types}_{n + 1}" for n in range(6)}
    scorers = {
        "cells.kernel": "output_weights",
        "cells.bias": "output_bias",
        "columns.kernel": "column_output_weights",
        "columns.bias": "column_output_bias",
    }
    modules = {**naming.modules, **numbered, "encoder.embeddings.segments": f"{types}_0"}
    return dataclasses.replace(naming, exact={**naming.exact, **scorers, **heads}, modules=modules)


_GOOGLE_TAPAS = dataclasses.replace(
    _with_tables(
        _GOOGLE_BERT,
        {
            "aggregation.dense.kernel": "output_weights_agg",
            "aggregation.dense.bias": "output_bias_agg",
            "classifier.dense.kernel": "output_weights_cls",
            "classifier.dense.bias": "output_bias_cls",
        },
    ),
    transposed="output_weights(_agg|_cls)?$",
)
_HUGGING_FACE_TAPAS = _with_tables(
    _HUGGING_FACE_BERT,
    {
        "aggregation.dense.kernel": "aggregation_classifier.weight",
        "aggregation.dense.bias": "aggregation_classifier.bias",
    },
)

NAMINGS = {
    "Google": {"bert": _GOOGLE_BERT, "albert": _GOOGLE_ALBERT, "tapas": _GOOGLE_TAPAS},
    "ALBERT-TF2.0": {"albert": _ALBERT_TF2},
    "Hugging Face": {
        "bert": _HUGGING_FACE_BERT,
        "albert": _HUGGING_FACE_ALBERT,
        "distilbert": _HUGGING_FACE_DISTILBERT,
        "tapas": _HUGGING_FACE_TAPAS,
    },
}
