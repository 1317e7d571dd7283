"""The numbers that describe an encoder: from a preset, or from anyone's JSON config."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from shardmill import decoding, files
from shardmill.errors import ShardmillError
from shardmill.features.tables.layout import TYPE_SIZES

ACTIVATIONS = ("gelu", "gelu_new", "relu")
MAX_CONFIG_BYTES = 8 << 20
_MOST_LAYERS, _MOST_WEIGHTS = 256, 2 * 10**10
TAPAS_TYPES = [3, *TYPE_SIZES]
ONLY_ALBERT = ("embedding_size", "num_hidden_groups", "inner_group_num")
DROPOUT_RATES = ("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout_prob")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """Named as in Hugging Face's configs, where `gelu` is exact and `gelu_new` uses tanh.

    The layers are divided among `num_hidden_groups`, and those of one group share their weights.
    Each layer applies `inner_group_num` blocks. `table_embeddings` adds TAPAS's six other types.
    """

    model_type: str
    vocab_size: int
    embedding_size: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_hidden_layers: int
    num_hidden_groups: int
    inner_group_num: int = 1
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    table_embeddings: bool = False
    reset_position_index_per_cell: bool = False
    hidden_act: str = "gelu_new"
    layer_norm_eps: float = 1e-12
    initializer_range: float = 0.02
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    classifier_dropout_prob: float = 0.1

    @property
    def family(self) -> str:
        """What others call such a model, which decides the names of its weights."""
        return "tapas" if self.table_embeddings and self.model_type == "bert" else self.model_type

    def blocks_of(self, layers: range) -> list[int]:
        """Returns the numbers of the blocks that these layers apply, in order."""
        groups = (layer * self.num_hidden_groups // self.num_hidden_layers for layer in layers)
        inner = self.inner_group_num
        return [group * inner + place for group in groups for place in range(inner)]

    def same_shape_as(self, other: "Architecture") -> bool:
        """Says whether one's weights mean the same in the other, the vocabulary's size aside."""
        names = (field.name for field in dataclasses.fields(self) if field.type is int)
        counts = (getattr(self, n) == getattr(other, n) for n in names if n != "vocab_size")
        return self.family == other.family and all(counts)

    def with_dropout(self, rate: float) -> "Architecture":
        rates: dict[str, Any] = dict.fromkeys(DROPOUT_RATES, rate)
        return dataclasses.replace(self, **rates)


def _preset(family: str, layers: int, width: int, heads: int) -> Architecture:
    albert = family == "albert"
    dropout = 0.0 if albert else 0.1
    return Architecture(
        model_type=family,
        vocab_size=0,  # The dataset or the checkpoint gives it.
        embedding_size=128 if albert else width,
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=heads,
        num_hidden_layers=layers,
        num_hidden_groups=1 if albert else layers,
        type_vocab_size=0 if family == "distilbert" else 2,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )


PRESETS = {
    name: _preset(name.partition("-")[0], *sizes)
    for name, sizes in {
        "bert-tiny": (2, 128, 2),
        "bert-mini": (4, 256, 4),
        "bert-small": (4, 512, 8),
        "bert-medium": (8, 512, 8),
        "bert-base": (12, 768, 12),
        "bert-large": (24, 1024, 16),
        "albert-tiny": (2, 128, 2),
        "albert-base": (12, 768, 12),
        "albert-large": (24, 1024, 16),
        "albert-xlarge": (24, 2048, 16),
        "albert-xxlarge": (12, 4096, 64),
        "distilbert-base": (6, 768, 12),
    }.items()
}

DISTILBERT_NAMES = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "seq_classif_dropout": "classifier_dropout_prob",
}
# Hugging Face settings that change the outputs, and the values that we implement.
_IMPLEMENTED: dict[str, tuple[Any, ...]] = {
    "model_type": ("bert", "albert", "distilbert"),
    "position_embedding_type": ("absolute",),
    "tie_word_embeddings": (True,),
    "is_decoder": (False,),
}


def architecture_named(name: str) -> Architecture:
    """Returns what `--model_config` stands for."""
    if name.lower() in PRESETS:
        return PRESETS[name.lower()]
    path = files.locate(name)
    if not files.exists(path) or files.is_folder(path):
        raise ShardmillError(
            f"--model_config is {name!r}, which is neither a JSON file nor one of "
            f"{', '.join(PRESETS)}."
        )
    return architecture_from(read_config(path), path)


def read_config(path: str) -> dict[str, Any]:
    data = files.read_bytes(path, MAX_CONFIG_BYTES + 1)
    if len(data) > MAX_CONFIG_BYTES:
        raise ShardmillError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MiB. Name a JSON config.")
    try:
        config = json.loads(decoding.decode(data, path))
    except json.JSONDecodeError as error:
        raise ShardmillError(f"{path}, line {error.lineno}: {error.msg}. Mend the JSON.") from None
    except (RecursionError, ValueError):
        config = None
    if not isinstance(config, dict):
        raise ShardmillError(f"{path} is not a model's config. Name a file with a JSON object.")
    return config


def architecture_from(config: Mapping[str, Any], path: str) -> Architecture:
    """Reads our own config, Hugging Face's, or Google's, which has no `model_type`."""
    if isinstance(config.get("encoder"), dict):
        config = config["encoder"]
    given = {name: value for name, value in config.items() if value is not None}
    if "model_type" not in given:
        given["model_type"] = "albert" if "embedding_size" in given else "bert"
        if given.get("hidden_act") == "gelu":
            given["hidden_act"] = "gelu_new"
    if given["model_type"] == "tapas" or isinstance(given.get("type_vocab_size"), list):
        given = _of_tapas(given, path)
    family = given["model_type"]
    for name, values in _IMPLEMENTED.items():
        if name in given and given[name] not in values:
            raise ShardmillError(
                f"{path} sets {name} to {given[name]!r}, which shardmill does not implement. "
                "Use a plain BERT, ALBERT, DistilBERT or TAPAS model."
            )
    if family == "distilbert":
        given = {DISTILBERT_NAMES.get(name, name): value for name, value in given.items()}
        given["type_vocab_size"] = 0
    if family != "albert":
        given["embedding_size"] = given.get("hidden_size")
        given["num_hidden_groups"] = given.get("num_hidden_layers")
    defaults = {
        "vocab_size": 0,
        "embedding_size": 128,
        "num_hidden_groups": 1,
        "hidden_act": "gelu_new" if family == "albert" else "gelu",
        "classifier_dropout_prob": given.get("classifier_dropout", 0.1),
    }
    return _checked(defaults | given, path)


def _of_tapas(given: dict[str, Any], path: str) -> dict[str, Any]:
    """Hugging Face's config restarts positions unless it says otherwise. Google's never says."""
    sizes = given.get("type_vocab_sizes", given.get("type_vocab_size", TAPAS_TYPES))
    if sizes != TAPAS_TYPES:
        raise ShardmillError(
            f"{path} has token types of the sizes {sizes}, not TAPAS's {TAPAS_TYPES}. Use a plain "
            "TAPAS model."
        )
    usual = {"reset_position_index_per_cell": True, "max_position_embeddings": 1024}
    own = {"model_type": "bert", "type_vocab_size": sizes[0], "table_embeddings": True}
    return (usual if given["model_type"] == "tapas" else {}) | given | own


def _checked(given: Mapping[str, Any], path: str) -> Architecture:
    values: dict[str, Any] = {}
    derived = ("embedding_size", "num_hidden_groups")  # For BERT, these copy another's fault.
    for field in sorted(dataclasses.fields(Architecture), key=lambda f: f.name in derived):
        value = given.get(field.name, field.default)
        if field.type is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        values[field.name] = value
        if field.type is int:
            least = int(not field.name.endswith("vocab_size"))
            valid, wanted = type(value) is int and value >= least, f"a whole number from {least}"
        elif field.type is bool:
            valid, wanted = type(value) is bool, "true or false"
        elif field.type is float:
            valid, wanted = type(value) in (int, float) and 0 <= value < 1, "a number below 1"
        else:
            valid = field.name != "hidden_act" or value in ACTIVATIONS
            wanted = f"one of {', '.join(ACTIVATIONS)}"
        if not valid:
            state = (
                f"sets {field.name} to {value!r}" if field.name in given else f"lacks {field.name}"
            )
            raise ShardmillError(f"{path} {state}. Give it as {wanted}.")
    made = Architecture(**values)
    if (
        made.hidden_size % made.num_attention_heads
        or made.num_hidden_layers % made.num_hidden_groups
    ):
        raise ShardmillError(
            f"In {path}, num_attention_heads must divide hidden_size, and num_hidden_groups must "
            "divide num_hidden_layers. Change them."
        )
    rows = made.vocab_size + made.max_position_embeddings + made.type_vocab_size
    block = made.hidden_size * (4 * made.hidden_size + 2 * made.intermediate_size)
    weights = rows * made.embedding_size + made.num_hidden_groups * made.inner_group_num * block
    if made.num_hidden_layers * made.inner_group_num > _MOST_LAYERS or weights > _MOST_WEIGHTS:
        raise ShardmillError(
            f"{path} describes over {_MOST_LAYERS} layers or {_MOST_WEIGHTS:,} weights, which is "
            "the limit. Make the model smaller."
        )
    return made
