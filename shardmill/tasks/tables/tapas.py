"""TAPAS's encoder: BERT with six more token type embeddings, which describe a table's cells."""

import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.weight_names import GOOGLE, HUGGING_FACE, WeightNames
from shardmill.models.config import ALBERT_KEYS, EncoderConfig
from shardmill.models.encoder import Embeddings, Encoder
from shardmill.models.families import all_families
from shardmill.models.families.base import EncoderFamily
from shardmill.models.families.bert import GOOGLE_BERT, HUGGING_FACE_BERT
from shardmill.models.kernels import Tensor
from shardmill.models.layers import Embedding
from shardmill.tasks.tables.features.layout import TYPE_FEATURES, TYPE_SIZES
from shardmill.tasks.tables.heads import CellIndex
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.wordpiece import WordPiece

_ALL_TYPE_SIZES = [3, *TYPE_SIZES]
_LAST_TYPE_IN_GOOGLES_FORMAT = "bert/embeddings/token_type_embeddings_6"


def _bases() -> dict[str, EncoderFamily]:
    """Returns the families to which table embeddings can be added."""
    others = (family for family in all_families() if not isinstance(family, Tapas))
    return {family.name: family for family in others if family.has_position_embeddings}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TapasConfig(EncoderConfig):
    """Its `model_type` is that of the encoder to which the table embeddings were added."""

    table_embeddings: bool = True
    reset_position_index_per_cell: bool = False

    @property
    def family(self) -> str:
        return "tapas"

    @classmethod
    def of(cls, config: EncoderConfig, **changes: Any) -> Self:
        if config.model_type not in _bases():
            raise ShardmillError(
                f"The table tasks add embeddings to a model's own for positions, which "
                f"{config.model_type} does not have. Start from one of {', '.join(_bases())}."
            )
        return cls(**dataclasses.asdict(config) | changes)


class TapasEmbeddings(Embeddings):
    """Text without a table has the id 0 for each of the table's token types."""

    stored_names: ClassVar = {**Embeddings.stored_names, "table_embeddings": "tables"}

    def __init__(self, config: TapasConfig) -> None:
        super().__init__(config)
        self.table_embeddings = [Embedding(size, config.embedding_size) for size in TYPE_SIZES]
        self._positions_by_cell = config.reset_position_index_per_cell

    def position_ids(self, features: Mapping[str, Tensor]) -> Tensor:
        if not (self._positions_by_cell and TYPE_FEATURES[0] in features):
            return super().position_ids(features)
        cells = CellIndex(features["column_ids"], features["row_ids"], features["input_mask"])
        return cells.places_in_cells()

    def total(self, features: Mapping[str, Tensor]) -> Tensor:
        total = super().total(features)
        for name, table in zip(TYPE_FEATURES, self.table_embeddings, strict=True):
            total += table(features[name] if name in features else 0 * features["input_ids"])
        return total


def _with_tables(naming: WeightNames, heads: Mapping[str, str]) -> WeightNames:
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
        GOOGLE_BERT,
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
    HUGGING_FACE_BERT,
    {
        "aggregation.dense.kernel": "aggregation_classifier.weight",
        "aggregation.dense.bias": "aggregation_classifier.bias",
    },
)


class Tapas(EncoderFamily):
    name, title, class_prefix = "tapas", "TAPAS", "Tapas"
    names: ClassVar = {GOOGLE: _GOOGLE_TAPAS, HUGGING_FACE: _HUGGING_FACE_TAPAS}
    config_class = TapasConfig
    added_weights: ClassVar = {"encoder.embeddings.tables.": "table embeddings"}

    def recognizes(self, config: Mapping[str, Any]) -> bool:
        ours = config.get("table_embeddings") and str(config.get("model_type")) in _bases()
        return bool(ours) or self._is_foreign(config)

    def _is_foreign(self, config: Mapping[str, Any]) -> bool:
        return super().recognizes(config) or isinstance(config.get("type_vocab_size"), list)

    def config_fields(self, config: Mapping[str, Any], path: str) -> dict[str, Any]:
        """In Hugging Face's config, positions restart in each cell unless it says otherwise."""
        if not self._is_foreign(config):
            return _bases()[config["model_type"]].config_fields(config, path)
        sizes = config.get("type_vocab_sizes", config.get("type_vocab_size", _ALL_TYPE_SIZES))
        if sizes != _ALL_TYPE_SIZES:
            raise ShardmillError(
                f"{path} has token types of the sizes {sizes}, not TAPAS's {_ALL_TYPE_SIZES}. Use "
                "a plain TAPAS model."
            )
        usual = {"reset_position_index_per_cell": True, "max_position_embeddings": 1024}
        own = {"model_type": "bert", "type_vocab_size": sizes[0], "table_embeddings": True}
        given = (usual if config["model_type"] == self.name else {}) | dict(config) | own
        return super().config_fields(given, path)

    def config_for_weights(
        self, config: EncoderConfig, names: Collection[str], folder: str
    ) -> EncoderConfig:
        """Google says that positions restart only in a folder's name: tapas_wtq_base_reset."""
        if _LAST_TYPE_IN_GOOGLES_FORMAT not in names:
            return config
        if "_reset" in os.path.basename(folder).replace("_no_reset", ""):
            config = TapasConfig.of(config, reset_position_index_per_cell=True)
        return TapasConfig.of(config, type_vocab_size=_ALL_TYPE_SIZES[0])

    def weight_names(self, config: EncoderConfig, style: str) -> WeightNames | None:
        """Other libraries have table embeddings only on BERT."""
        return super().weight_names(config, style) if config.model_type == "bert" else None

    def exported_weight(self, name: str, value: NDArray[Any]) -> NDArray[Any]:
        """A model that started from BERT lacks TAPAS's third segment, which no input has."""
        if name != "encoder.embeddings.segments.embeddings":
            return value
        return np.pad(value, ((0, max(0, _ALL_TYPE_SIZES[0] - len(value))), (0, 0)))

    def make_encoder(self, config: EncoderConfig, embeddings: Embeddings | None = None) -> Encoder:
        embeddings = embeddings or TapasEmbeddings(TapasConfig.of(config))
        return _bases()[config.model_type].make_encoder(config, embeddings)

    def hugging_face_config(self, config: EncoderConfig) -> dict[str, Any]:
        values = super().hugging_face_config(config) | {"type_vocab_sizes": _ALL_TYPE_SIZES}
        del values["type_vocab_size"]
        return values

    def google_config(self, config: EncoderConfig) -> dict[str, Any]:
        return super().google_config(config) | {"type_vocab_size": _ALL_TYPE_SIZES}

    def tokenizer_files(self, tokenizer: Tokenizer, **settings: Any) -> dict[str, bytes]:
        """Only TAPAS's own tokenizer class lays out tables, and it reads only WordPiece."""
        if not isinstance(tokenizer, WordPiece):
            return super().tokenizer_files(tokenizer, **settings)
        return tokenizer.as_files(**settings, tokenizer_class="TapasTokenizer")

    def _unused_keys(self) -> tuple[str, ...]:
        return (*ALBERT_KEYS, "table_embeddings")


TAPAS = Tapas()
