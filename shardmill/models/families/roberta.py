"""RoBERTa and XLM-R: BERT without segments, whose positions count on from the padding's id."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from shardmill.models.checkpoints.weight_names import HUGGING_FACE
from shardmill.models.config import EncoderConfig
from shardmill.models.families.base import preset
from shardmill.models.families.bert import HUGGING_FACE_BERT, HUGGING_FACE_MODULES, Bert
from shardmill.tokenization.base import Tokenizer

_HUGGING_FACE_ROBERTA = dataclasses.replace(
    HUGGING_FACE_BERT,
    exact={"masked_lm.bias": "lm_head.bias"},
    modules={
        **HUGGING_FACE_MODULES,
        "pooler.dense": "classifier.dense",
        "classifier.dense": "classifier.out_proj",
        "masked_lm.dense": "lm_head.dense",
        "masked_lm.norm": "lm_head.layer_norm",
    },
)


def _presets(name: str) -> dict[str, EncoderConfig]:
    positions = {"max_position_embeddings": 514, "position_offset": 2}
    own: dict[str, Any] = {
        "type_vocab_size": 1,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-5,
        **positions,
    }
    sizes = {"tiny": (2, 128, 2), "base": (12, 768, 12), "large": (24, 1024, 16)}
    return {f"{name}-{size}": preset(name, *shape, **own) for size, shape in sizes.items()}


class Roberta(Bert):
    name, title, class_prefix = "roberta", "RoBERTa", "Roberta"
    presets: ClassVar = _presets(name)
    names: ClassVar = {HUGGING_FACE: _HUGGING_FACE_ROBERTA}
    base_model_parts = ("encoder.",)
    has_pretraining_class = reads_segments = False

    @property
    def base_model_prefix(self) -> str:
        return "roberta"

    def config_fields(self, config: Mapping[str, Any], path: str) -> dict[str, Any]:
        pad_id = config.get("pad_token_id", 1)
        own = {
            "position_offset": pad_id + 1 if type(pad_id) is int else pad_id,
            "classifier_dropout_prob": config.get(
                "classifier_dropout", config.get("hidden_dropout_prob", 0.1)
            ),
        }
        return super().config_fields(own | dict(config), path)

    def for_tokenizer(self, config: EncoderConfig, tokenizer: Tokenizer) -> EncoderConfig:
        offset = tokenizer.pad_id + 1
        rows = config.max_length + offset
        return dataclasses.replace(config, position_offset=offset, max_position_embeddings=rows)

    def hugging_face_config(self, config: EncoderConfig) -> dict[str, Any]:
        values = super().hugging_face_config(config)
        return values | {"pad_token_id": values.pop("position_offset") - 1}

    def token_ids(self, tokenizer: Tokenizer) -> dict[str, int]:
        return {"bos_token_id": tokenizer.cls_id, "eos_token_id": tokenizer.sep_id}


class XlmRoberta(Roberta):
    name, title, class_prefix = "xlm-roberta", "XLM-R", "XLMRoberta"
    presets: ClassVar = _presets(name)


ROBERTA, XLM_ROBERTA = Roberta(), XlmRoberta()
