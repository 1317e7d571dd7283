"""What differs between kinds of encoder: their configs, their layers, and their weights' names."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from numpy.typing import NDArray

from shardmill.models.checkpoints.weight_names import WeightNames
from shardmill.models.config import ALBERT_KEYS, TABLE_KEYS, EncoderConfig
from shardmill.models.encoder import Embeddings, Encoder
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.for_transformers import files_for_transformers


class EncoderFamily:
    """The defaults are BERT's."""

    name: ClassVar[str]
    """Its `model_type` in `transformers`."""
    title: ClassVar[str]
    class_prefix: ClassVar[str]
    """How the names of its classes in `transformers` start."""
    presets: ClassVar[Mapping[str, EncoderConfig]] = {}
    names: ClassVar[Mapping[str, WeightNames]]
    """The names of its weights in each checkpoint format that has this family."""
    base_model_parts: ClassVar[tuple[str, ...]] = ("encoder.", "pooler.")
    """Our modules that `transformers` keeps inside its base model, under `base_model_prefix`."""
    has_pretraining_class: ClassVar[bool] = True
    """Whether `transformers` has a class with both the masked LM head and the sentence head."""
    added_weights: ClassVar[Mapping[str, str]] = {}
    """The prefix and the title of each part that may start fresh on another family's weights."""
    implemented: ClassVar[Mapping[str, Any]] = {
        "position_embedding_type": "absolute",
        "tie_word_embeddings": True,
        "is_decoder": False,
    }
    """The settings of `transformers` that change the outputs, and the values that we implement."""
    has_position_embeddings: ClassVar[bool] = True
    reads_segments: ClassVar[bool] = True
    pooler_activation: ClassVar[str] = "tanh"
    transforms_in_every_head: ClassVar[bool] = False
    """Whether every head starts as the masked LM's does, and all of them without biases."""
    config_class: ClassVar[type[EncoderConfig]] = EncoderConfig

    @property
    def base_model_prefix(self) -> str:
        return self.name

    def recognizes(self, config: Mapping[str, Any]) -> bool:
        return bool(config["model_type"] == self.name)

    def config_fields(self, config: Mapping[str, Any], path: str) -> dict[str, Any]:
        """Returns a JSON config under the names of `config_class`, with the family's defaults."""
        dropout = config.get("classifier_dropout", 0.1)
        return {
            "vocab_size": 0,
            "hidden_act": "gelu",
            "classifier_dropout_prob": dropout,
            **config,
            "embedding_size": config.get("hidden_size"),
            "num_hidden_groups": config.get("num_hidden_layers"),
        }

    def config_for_weights(
        self, config: EncoderConfig, names: Collection[str], folder: str
    ) -> EncoderConfig:
        """Corrects a config if a checkpoint's weights show it to be of this family."""
        return config

    def for_tokenizer(self, config: EncoderConfig, tokenizer: Tokenizer) -> EncoderConfig:
        """Adapts the config of a model that is to be trained from scratch."""
        return config

    def weight_names(self, config: EncoderConfig, style: str) -> WeightNames | None:
        return self.names.get(style)

    def exported_weight(self, name: str, value: NDArray[Any]) -> NDArray[Any]:
        """Returns a weight in the shape that the exported configs state."""
        return value

    def make_encoder(self, config: EncoderConfig, embeddings: Embeddings | None = None) -> Encoder:
        return Encoder(config, embeddings or Embeddings(config))

    def hugging_face_config(self, config: EncoderConfig) -> dict[str, Any]:
        return self._exported(config) | {"model_type": self.name, "pad_token_id": 0}

    def token_ids(self, tokenizer: Tokenizer) -> dict[str, int]:
        """Returns the ids that its config in `transformers` must have."""
        return {"pad_token_id": tokenizer.pad_id}

    def google_config(self, config: EncoderConfig) -> dict[str, Any]:
        return self._exported(config)

    def tokenizer_files(self, tokenizer: Tokenizer, **settings: Any) -> dict[str, bytes]:
        """Returns the files with which `transformers` gives the same ids."""
        if not self.reads_segments:
            settings["model_input_names"] = ["input_ids", "attention_mask"]
        return tokenizer.as_files() | files_for_transformers(tokenizer, **settings)

    def _exported(self, config: EncoderConfig) -> dict[str, Any]:
        unused = self._unused_keys()
        return {key: value for key, value in config.to_json().items() if key not in unused}

    def _unused_keys(self) -> tuple[str, ...]:
        return (*ALBERT_KEYS, *TABLE_KEYS)


def preset(model_type: str, layers: int, width: int, heads: int, **others: Any) -> EncoderConfig:
    sizes: dict[str, Any] = {"embedding_size": width, "num_hidden_groups": layers}
    return EncoderConfig(
        model_type=model_type,
        vocab_size=0,  # The dataset or the checkpoint gives it.
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=heads,
        num_hidden_layers=layers,
        **sizes | others,
    )
