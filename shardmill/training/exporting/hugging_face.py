"""A folder that `transformers` loads."""

import dataclasses
from typing import Any

import safetensors.numpy

from shardmill import files
from shardmill.features.tables.inputs import AGGREGATIONS
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.for_transformers import files_for_transformers
from shardmill.training.exporting.renaming import carried, renamed
from shardmill.training.model.architecture import (
    DISTILBERT_NAMES,
    ONLY_ALBERT,
    TAPAS_TYPES,
    Architecture,
)
from shardmill.training.model.selection import NO_AGGREGATION, WEAK
from shardmill.training.model.spec import ModelSpec
from shardmill.training.weights.model_folder import CONFIG, WEIGHTS
from shardmill.training.weights.sources import Source

_CLASSES = {"bert": "Bert", "albert": "Albert", "distilbert": "DistilBert", "tapas": "Tapas"}
_HEADS = {
    **dict.fromkeys(("classification", "regression", "table_entailment"), "SequenceClassification"),
    **dict.fromkeys(("squad", "nq", "table_qa"), "QuestionAnswering"),
}


def write_hugging_face(source: Source, folder: str) -> None:
    spec, family = source.spec, source.spec.encoder.family
    weights = renamed(source, "Hugging Face")
    inside = ("encoder.",) if family == "distilbert" else ("encoder.", "pooler.")
    stored = {
        f"{family}.{theirs}" if ours.startswith(inside) else theirs: value
        for ours, (theirs, value) in weights.items()
    }
    head = _HEADS.get(spec.task, "MaskedLM" if "masked_lm.bias" in weights else "")
    if head == "MaskedLM" and "sentence_order.dense.bias" in weights and family != "distilbert":
        head = "PreTraining"
    config = {
        "architectures": [_CLASSES[family] + (f"For{head}" if head else "Model")],
        **_encoder_config(spec.encoder),
        **_task_config(spec),
        **carried(source),
    }
    files.publish(files.join(folder, CONFIG), files.json_bytes(config))
    safetensors.numpy.save_file(stored, files.join(folder, WEIGHTS), {"format": "pt"})
    if source.tokenizer:
        for name, data in _tokenizer_files(source.tokenizer, spec).items():
            files.publish(files.join(folder, name), data)


def _tokenizer_files(tokenizer: Tokenizer, spec: ModelSpec) -> dict[str, bytes]:
    """Only TAPAS's own class lays out tables, and it reads only WordPiece."""
    settings: dict[str, Any] = {"model_max_length": spec.max_seq_length}
    if spec.encoder.family == "tapas" and tokenizer.kind == "wordpiece":
        return tokenizer.as_files(**settings, tokenizer_class="TapasTokenizer")
    if spec.encoder.family == "distilbert":
        settings["model_input_names"] = ["input_ids", "attention_mask"]
    return tokenizer.as_files() | files_for_transformers(tokenizer, **settings)


def _encoder_config(encoder: Architecture) -> dict[str, Any]:
    config, family = dataclasses.asdict(encoder), encoder.family
    config |= {"model_type": family, "pad_token_id": 0}
    del config["table_embeddings"]
    for name in ONLY_ALBERT if family != "albert" else ():
        del config[name]
    if family == "tapas":
        config["type_vocab_sizes"] = TAPAS_TYPES
    else:
        del config["reset_position_index_per_cell"]
    if family in ("tapas", "distilbert"):
        del config["type_vocab_size"]
    if family == "bert":
        config["classifier_dropout"] = config.pop("classifier_dropout_prob")
    theirs = (
        {ours: name for name, ours in DISTILBERT_NAMES.items()} if family == "distilbert" else {}
    )
    return {theirs.get(name, name): value for name, value in config.items()}


def _task_config(spec: ModelSpec) -> dict[str, Any]:
    if spec.task == "regression":
        return {"id2label": {"0": "score"}, "label2id": {"score": 0}, "problem_type": "regression"}
    if spec.labels:
        return {"label2id": {label: number for number, label in enumerate(spec.labels)}}
    if not spec.selection:
        return {}
    config = dataclasses.asdict(spec.selection)
    aggregation = config.pop("aggregation")
    if aggregation != NO_AGGREGATION:
        config["aggregation_labels"] = dict(enumerate(AGGREGATIONS))
        config["no_aggregation_label_index"] = 0
        config["num_aggregation_labels"] = len(AGGREGATIONS)
    return config | {"use_answer_as_supervision": aggregation == WEAK}
