"""ModernBERT: rotary positions, local and global attention in turn, GeGLU, and no biases."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.models.attention import attend, attention_scores
from shardmill.models.checkpoints.weight_names import HUGGING_FACE
from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import dropout
from shardmill.models.encoder import Block, Embeddings, Encoder, attention_mask, positions_of
from shardmill.models.families.base import EncoderFamily
from shardmill.models.families.bert import HUGGING_FACE_BERT
from shardmill.models.kernels import Tensor
from shardmill.models.layers import Dense, Embedding, activate, as_float, layer_norm
from shardmill.models.local_attention import LocalAttention
from shardmill.tokenization.base import Tokenizer

Rotation = tuple[Tensor, Tensor]
"""The cosines and sines of each token's angles."""
Attend = Callable[[Tensor, Tensor, Tensor, float, Tensor | None], Tensor]

_FIELDS = {
    "hidden_activation": "hidden_act",
    "norm_eps": "layer_norm_eps",
    "mlp_dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "classifier_dropout": "classifier_dropout_prob",
}
_THETAS = {"full_attention": "global_rope_theta", "sliding_attention": "local_rope_theta"}
_HUGGING_FACE_MODERNBERT = dataclasses.replace(
    HUGGING_FACE_BERT,
    exact={"masked_lm.bias": "decoder.bias"},
    modules={
        "encoder.embeddings.words": "embeddings.tok_embeddings",
        "encoder.embeddings.norm": "embeddings.norm",
        "encoder.final_norm": "final_norm",
        **{
            f"{ours}.{part}": f"head.{part}"
            for ours in ("masked_lm", "pooler", "span.transform")
            for part in ("dense", "norm")
        },
        "classifier.dense": "classifier",
        "span.dense": "classifier",
        "sentence_order.dense": "sentence_order",
    },
    block="layers.{group}.",
    own_parts="attention_norm qkv attention_output mlp_norm mlp_input mlp_output",
    parts="attn_norm attn.Wqkv attn.Wo mlp_norm mlp.Wi mlp.Wo",
    spare_modules={"pooler.dense": "pooler.dense", "pooler.norm": "pooler.norm"},
    only_in={"classifier.dense": "ForSequenceClassification", "span.dense": "ForQuestionAnswering"},
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModernBertConfig(EncoderConfig):
    """In a local layer, a token sees `local_attention` others, half of them on either side."""

    max_position_embeddings: int = 8192
    type_vocab_size: int = 0
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-5
    hidden_dropout_prob: float = 0.0
    attention_probs_dropout_prob: float = 0.0
    classifier_dropout_prob: float = 0.0
    embedding_dropout: float = 0.0
    global_attn_every_n_layers: int = 3
    local_attention: int = 128
    global_rope_theta: int = 160_000
    local_rope_theta: int = 10_000
    classifier_pooling: str = "cls"

    @property
    def pools_by_mean(self) -> bool:
        return self.classifier_pooling == "mean"

    def is_global(self, layer: int) -> bool:
        return layer % self.global_attn_every_n_layers == 0

    def layer_type(self, layer: int) -> str:
        return "full_attention" if self.is_global(layer) else "sliding_attention"

    def with_dropout(self, rate: float) -> Self:
        return dataclasses.replace(super().with_dropout(rate), embedding_dropout=rate)

    def forward_flops(self, lengths: NDArray[Any]) -> float:
        width, layers = self.hidden_size, self.num_hidden_layers
        wide = sum(map(self.is_global, range(layers)))
        seen = wide * lengths + (layers - wide) * np.minimum(lengths, self.local_attention + 1)
        dense = layers * (4 * width + 3 * self.intermediate_size)
        return float(2 * width * (lengths * (dense + 2.0 * seen)).sum())


class ModernBertEmbeddings(Embeddings):
    def __init__(self, config: EncoderConfig) -> None:
        keras.layers.Layer.__init__(self)
        self.word_embeddings = Embedding(config.vocab_size, config.hidden_size)
        self.norm = layer_norm(config.hidden_size, config.layer_norm_eps, use_bias=False)
        self.built = True

    def total(self, features: Mapping[str, Tensor]) -> Tensor:
        return self.word_embeddings(features["input_ids"])


class ModernBertBlock(keras.layers.Layer):
    """Its norms come first. The first block has none, since the embeddings end with one."""

    def __init__(self, config: ModernBertConfig, is_first: bool) -> None:
        super().__init__()
        self._config, width, inner = config, config.hidden_size, config.intermediate_size
        norm = functools.partial(layer_norm, width, config.layer_norm_eps, use_bias=False)
        self.attention_norm = None if is_first else norm()
        self.qkv = Dense(width, 3 * width, use_bias=False)
        self.attention_output = Dense(width, width, use_bias=False)
        self.mlp_norm = norm()
        self.mlp_input = Dense(width, 2 * inner, use_bias=False)
        self.mlp_output = Dense(inner, width, use_bias=False)
        self.built = True

    def project(
        self, rows: Tensor, examples: Tensor, rotation: Rotation
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the queries, keys and values: [examples, length, heads, a head's width]."""
        heads = self._config.num_attention_heads
        joined = self.qkv(rows if self.attention_norm is None else self.attention_norm(rows))
        shape = (examples, -1, heads, self._config.hidden_size // heads)
        q, k, v = (ops.reshape(part, shape) for part in ops.split(joined, 3, axis=1))
        return _rotated(q, rotation), _rotated(k, rotation), v

    def transform(
        self,
        rows: Tensor,
        seed: Tensor | None,
        examples: Tensor,
        rotation: Rotation,
        attention: Attend,
    ) -> Tensor:
        config, rate = self._config, self._config.attention_probs_dropout_prob
        attended = attention(*self.project(rows, examples, rotation), rate, seed)
        mixed = self.attention_output(ops.reshape(attended, (-1, config.hidden_size)))
        rows += dropout(mixed, rate, seed, 1)
        inner, gate = ops.split(self.mlp_input(self.mlp_norm(rows)), 2, axis=1)
        gated = activate(config.hidden_act, inner) * gate
        return rows + self.mlp_output(dropout(gated, config.hidden_dropout_prob, seed, 2))


class ModernBertEncoder(Encoder):
    config: ModernBertConfig

    def __init__(self, config: ModernBertConfig) -> None:
        blocks = [ModernBertBlock(config, is_first=n == 0) for n in range(config.num_hidden_layers)]
        super().__init__(config, ModernBertEmbeddings(config), blocks=blocks)

    def _add_final_layers(self) -> None:
        self.final_norm = layer_norm(
            self.config.hidden_size, self.config.layer_norm_eps, use_bias=False
        )

    def scale_fresh_weights(self) -> None:
        """What adds to the residual stream starts smaller in a deeper model, as in Megatron."""
        for dense in (
            one for block in self.blocks for one in (block.attention_output, block.mlp_output)
        ):
            dense.kernel.assign(np.asarray(dense.kernel.numpy()) / math.sqrt(2 * len(self.blocks)))

    def attention_scores(self, states: Sequence[Tensor], layer: int) -> Tensor:
        """A local layer's scores are those of all pairs too."""
        state = states[layer - 1]
        rotation = self._rotation(ops.arange(ops.shape(state)[1]), self.config.is_global(layer - 1))
        rows = ops.reshape(state, (-1, self.config.hidden_size))
        return attention_scores(
            *self.blocks[layer - 1].project(rows, ops.shape(state)[0], rotation)[:2]
        )

    def _finish(self, rows: Tensor) -> Tensor:
        return self.final_norm(rows)

    def _embed(self, features: Mapping[str, Tensor], seed: Tensor | None) -> Tensor:
        return dropout(self.embeddings(features), self.config.embedding_dropout, seed)

    def _steps(self, features: Mapping[str, Tensor]) -> list[Block]:
        mask, positions = attention_mask(features), positions_of(features)
        attentions: dict[bool, Attend] = {
            True: lambda q, k, v, rate, seed: attend((q, k, v), mask, rate, seed),
            False: LocalAttention(mask.example_ids, max(1, self.config.local_attention // 2)),
        }
        examples = ops.shape(features["input_ids"])[0]
        by_kind = {
            is_global: {"rotation": self._rotation(positions, is_global), "attention": attention}
            for is_global, attention in attentions.items()
        }
        return [
            functools.partial(
                block.transform, examples=examples, **by_kind[self.config.is_global(n)]
            )
            for n, block in enumerate(self.blocks)
        ]

    def _rotation(self, positions: Tensor, is_global: bool) -> Rotation:
        config = self.config
        width = config.hidden_size // config.num_attention_heads
        theta = np.float32(config.global_rope_theta if is_global else config.local_rope_theta)
        exponents = np.arange(0, width, 2, dtype=np.float32) / width
        powers = (float(theta) ** exponents.astype(np.float64)).astype(np.float32)
        angles = as_float(positions)[..., None, None] * (1 / powers)
        return ops.cos(angles), ops.sin(angles)


def _rotated(x: Tensor, rotation: Rotation) -> Tensor:
    """Turns each pair of a value in a head's first half and its twin in the second."""
    (first, second), (cos, sin) = ops.split(as_float(x), 2, axis=3), rotation
    turned = ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=3)
    return ops.cast(turned, x.dtype)


def _preset(layers: int, width: int, heads: int, inner: int) -> ModernBertConfig:
    return ModernBertConfig(
        model_type="modernbert",
        vocab_size=0,
        embedding_size=width,
        hidden_size=width,
        intermediate_size=inner,
        num_attention_heads=heads,
        num_hidden_layers=layers,
        num_hidden_groups=layers,
        classifier_pooling="mean",
    )


class ModernBert(EncoderFamily):
    name, title, class_prefix = "modernbert", "ModernBERT", "ModernBert"
    presets: ClassVar = {
        "modernbert-tiny": _preset(2, 128, 2, 192),
        "modernbert-base": _preset(22, 768, 12, 1152),
        "modernbert-large": _preset(28, 1024, 16, 2624),
    }
    names: ClassVar = {HUGGING_FACE: _HUGGING_FACE_MODERNBERT}
    config_class = ModernBertConfig
    implemented: ClassVar = {
        **dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), False),
        **dict.fromkeys(("decoder_bias", "tie_word_embeddings"), True),
        "is_causal": False,
    }
    base_model_parts = ("encoder.",)
    has_pretraining_class = has_position_embeddings = reads_segments = False
    transforms_in_every_head = True

    @property
    def base_model_prefix(self) -> str:
        return "model"

    def config_fields(self, config: Mapping[str, Any], path: str) -> dict[str, Any]:
        ours = dict(config) | {_FIELDS[name]: config[name] for name in _FIELDS if name in config}
        ours |= self._in_older_keys(config, path)
        if ours.get("classifier_pooling", "cls") not in ("cls", "mean"):
            raise self._refusal(path, "classifier_pooling", "cls or mean")
        if config.get("classifier_activation", own := ours.get("hidden_act", "gelu")) != own:
            raise self._refusal(path, "classifier_activation", "its hidden_activation")
        fields = super().config_fields({"classifier_dropout_prob": 0.0, **ours}, path)
        return fields | {"type_vocab_size": 0, "inner_group_num": 1}

    def make_encoder(self, config: EncoderConfig, embeddings: Embeddings | None = None) -> Encoder:
        return ModernBertEncoder(cast(ModernBertConfig, config))

    def hugging_face_config(self, config: EncoderConfig) -> dict[str, Any]:
        theirs, values = (
            {ours: name for name, ours in _FIELDS.items()},
            super().hugging_face_config(config),
        )
        del values["type_vocab_size"]
        values |= {name: float(values[name]) for name in _THETAS.values()}
        renamed = {theirs.get(name, name): value for name, value in values.items()}
        return renamed | {"classifier_activation": config.hidden_act}

    def token_ids(self, tokenizer: Tokenizer) -> dict[str, int]:
        return {
            **super().token_ids(tokenizer),
            **dict.fromkeys(("bos_token_id", "cls_token_id"), tokenizer.cls_id),
            **dict.fromkeys(("eos_token_id", "sep_token_id"), tokenizer.sep_id),
        }

    def _in_older_keys(self, config: Mapping[str, Any], path: str) -> dict[str, Any]:
        """`transformers` 5 lists each layer's kind, and nests the rotary settings by kind."""
        found, ropes = dict[str, Any](), config.get("rope_parameters", {})
        for kind, name in _THETAS.items():
            rope = ropes.get(kind) or {} if isinstance(ropes, dict) else None
            if (
                not isinstance(rope, dict)
                or rope.get("rope_type", "default") != "default"
                or "rope_scaling" in config
            ):
                raise self._refusal(path, "rope_parameters", "the default kind, without scaling")
            found |= {name: rope["rope_theta"]} if "rope_theta" in rope else {}
        if isinstance(kinds := config.get("layer_types"), list):
            wide = [n for n, kind in enumerate(kinds) if kind == "full_attention"]
            step = found["global_attn_every_n_layers"] = (
                wide[1] if len(wide) > 1 else max(1, len(kinds))
            )
            if wide != list(range(0, len(kinds), step)):
                raise self._refusal(
                    path, "layer_types", "global layers at equal steps from the first"
                )
        return found

    def _refusal(self, path: str, key: str, wanted: str) -> ShardmillError:
        return ShardmillError(
            f"In {path}, shardmill implements {key} only as {wanted}. Use a plain ModernBERT."
        )


MODERNBERT = ModernBert()
