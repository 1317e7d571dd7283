"""A checkpoint of any format, seen under our names."""

import contextlib
import dataclasses
import os
import weakref
from typing import Any

from shardmill import files
from shardmill.config.tables import SQA, SUPERVISED, TABFACT, WIKISQL, WTQ
from shardmill.errors import ShardmillError
from shardmill.features.tables.inputs import LABELS
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import read_tokenizer
from shardmill.tokenization.locating import USUAL_FILES
from shardmill.training.model.architecture import (
    DROPOUT_RATES,
    Architecture,
    architecture_from,
    architecture_named,
    read_config,
)
from shardmill.training.model.selection import SELECTIONS, Selection
from shardmill.training.model.spec import ModelSpec
from shardmill.training.weights import archives
from shardmill.training.weights.archives import Archive, Array
from shardmill.training.weights.locating import locate_weights
from shardmill.training.weights.model_folder import CONFIG, spec_from_json, spec_to_json
from shardmill.training.weights.names import NAMINGS, Naming

WORDS, CLASS_BIAS = "encoder.embeddings.words.embeddings", "classifier.dense.bias"
CARRIED = (
    *("max_seq_length", "objective", "num_texts", "text_columns", "doc_stride"),
    *("max_query_length", "max_contexts", "null_score_diff_threshold", "selection"),
)
"""What the weights do not show, and an export keeps under the config's key `shardmill`."""
_CONFIGS = (CONFIG, "bert_config.json", "albert_config.json", "assets/albert_config.json")
_USUAL_LENGTH, _READERS_LENGTH, _TABLES_LENGTH = 128, 384, 512


@dataclasses.dataclass(frozen=True)
class Source:
    """`naming` is None for our own format. Another's `spec` is what its weights suggest."""

    name: str
    folder: str
    archive: Archive
    naming: Naming | None
    spec: ModelSpec
    tokenizer: Tokenizer | None

    def own_name(self, ours: str) -> str | None:
        """Returns what the checkpoint calls a weight, if it has that weight."""
        found = self._find(ours)
        return found[0] if found and found[0] in self.archive.readers else None

    def read(self, ours: str) -> Array | None:
        found = self._find(ours)
        if not found or found[0] not in self.archive.readers:
            return None
        value = self.archive.read(found[0])
        return value.T if found[1] else value

    def _find(self, ours: str) -> tuple[str, bool] | None:
        return self.naming.find(ours, self.spec.encoder) if self.naming else (ours, False)


def open_source(name: str, model_config: str | None = None) -> Source:
    """Opens a checkpoint. `model_config` stands in for a config that it lacks."""
    folder, paths = locate_weights(name)
    config_path = config_in(folder)
    config = read_config(config_path) if config_path else {}
    ours = "format_version" in config
    style, archive = _open_archive(paths, ours)

    if config_path:
        encoder = architecture_from(config, config_path)
        if model_config:
            encoder = _adjusted(encoder, architecture_named(model_config), config_path)
    elif model_config:
        encoder = architecture_named(model_config)
    else:
        raise ShardmillError(
            f"{name} has no config beside its weights. Put its {CONFIG} in {folder}, or give "
            "the file, or a preset, as --model_config."
        )
    if style == "Google" and "bert/embeddings/token_type_embeddings_6" in archive.readers:
        # Only the name of a released folder, such as tapas_wtq_base_reset, tells of the positions.
        named = "_reset" in os.path.basename(folder).replace("_no_reset", "")
        by_cell = encoder.reset_position_index_per_cell or named
        encoder = dataclasses.replace(
            encoder, type_vocab_size=3, table_embeddings=True, reset_position_index_per_cell=by_cell
        )
    if ours:
        spec = dataclasses.replace(spec_from_json(config, config_path), encoder=encoder)
    elif encoder.family in NAMINGS[style]:
        length = min(_USUAL_LENGTH, encoder.max_position_embeddings)
        spec = ModelSpec(task="pretraining", encoder=encoder, max_seq_length=length)
    else:
        raise ShardmillError(
            f"{name} is in {style}'s format, which has no {encoder.family}. Check the config."
        )
    naming = None if ours else NAMINGS[style][encoder.family]
    source = Source(name, folder, archive, naming, spec, _tokenizer_in(folder))
    spec = dataclasses.replace(spec, encoder=_sized(source))
    if not ours:
        spec = _as_exported(source, _with_task(source, spec, config), config, config_path)
    return dataclasses.replace(source, spec=spec)


def config_in(folder: str) -> str:
    return next(filter(files.exists, (files.join(folder, name) for name in _CONFIGS)), "")


def _adjusted(own: Architecture, given: Architecture, path: str) -> Architecture:
    """Beside a checkpoint's own config, another can change only the rates of dropout."""
    if not own.same_shape_as(given):
        raise ShardmillError(
            f"The checkpoint has a config of its own, {path}, which describes another model. Pass "
            "that one, or none."
        )
    return dataclasses.replace(own, **{name: getattr(given, name) for name in DROPOUT_RATES})


def _as_exported(source: Source, spec: ModelSpec, config: dict[str, Any], path: str) -> ModelSpec:
    """Takes back what `export` noted, unless the model has since been given another head."""
    noted = config.get("shardmill")
    if not isinstance(noted, dict) or noted.get("task") != spec.task:
        return spec
    heads = {"answerability": "answerability", "sop": "sentence_order", "nsp": "sentence_order"}
    head = heads.get(str(noted.get("objective")))
    lost = ("objective", "null_score_diff_threshold") * bool(
        head and not source.own_name(f"{head}.dense.bias")
    )
    kept = {key: noted[key] for key in CARRIED if key in noted and key not in lost}
    return spec_from_json(spec_to_json(spec) | kept, path)


def _open_archive(paths: list[str], ours: bool) -> tuple[str, Archive]:
    """Also returns whose format it is. Files in a store are kept locally while it is in use."""
    if paths[0].endswith(".index"):
        folder, stem = os.path.split(paths[0].removesuffix(".index"))
        names = (name for name in files.list_folder(folder) if name.startswith(f"{stem}.data-"))
        paths = [*paths, *(files.join(folder, name) for name in names)]
    with contextlib.ExitStack() as stack:
        local = stack.enter_context(files.fetched(paths))
        if paths[0].endswith(".safetensors"):
            style, archive = "Hugging Face", archives.open_safetensors(local, ours=ours)
        elif paths[0].endswith(".h5"):
            style, archive = "ALBERT-TF2.0", archives.open_h5(local[0])
        else:
            style, archive = "Google", archives.open_tensorflow(local[0].removesuffix(".index"))
        weakref.finalize(archive, stack.pop_all().close)
    return style, archive


def _sized(source: Source) -> Architecture:
    if (words := source.read(WORDS)) is None:
        raise ShardmillError(
            f"{source.archive.path} has no word embeddings under the name that a "
            f"{source.spec.encoder.model_type} model has there. Check that it is such a model."
        )
    return dataclasses.replace(source.spec.encoder, vocab_size=len(words))


def _with_task(source: Source, spec: ModelSpec, config: dict[str, Any]) -> ModelSpec:
    """Works out from another's heads what the model does."""
    if spec.encoder.table_embeddings:
        return _with_table_task(source, spec, config)
    if source.own_name("span.dense.bias"):
        task = "nq" if source.own_name("answer_type.dense.bias") else "squad"
        length = min(_READERS_LENGTH, spec.encoder.max_position_embeddings)
        return dataclasses.replace(spec, task=task, max_seq_length=length)
    for_tokens = "ForTokenClassification" in str(config.get("architectures"))
    if for_tokens or (bias := source.read(CLASS_BIAS)) is None:
        paired = source.own_name("sentence_order.dense.bias")
        objective = "sop" if spec.encoder.model_type == "albert" else "nsp"
        return dataclasses.replace(spec, objective=objective if paired else "mlm")
    if len(bias) == 1:
        return dataclasses.replace(spec, task="regression")
    names = config["id2label"] if isinstance(config.get("id2label"), dict) else {}
    labels = tuple(str(names.get(str(place), place)) for place in range(len(bias)))
    return dataclasses.replace(spec, task="classification", labels=labels)


def _with_table_task(source: Source, spec: ModelSpec, config: dict[str, Any]) -> ModelSpec:
    """Hugging Face's config has the settings. For Google's, the heads suggest the task."""
    spec = dataclasses.replace(
        spec, max_seq_length=min(_TABLES_LENGTH, spec.encoder.max_position_embeddings)
    )
    if source.own_name(CLASS_BIAS):
        return dataclasses.replace(spec, task="table_entailment", objective=TABFACT, labels=LABELS)
    if not source.own_name("cells.bias"):
        return dataclasses.replace(spec, task="table_pretraining", objective="mlm")
    task = SQA
    if source.own_name("aggregation.dense.bias"):
        task = WTQ if source.own_name("columns.bias") else WIKISQL
    selection = SELECTIONS[task]
    if config.get("model_type") == "tapas":
        if task != SQA and not config.get("use_answer_as_supervision"):
            task = SUPERVISED
        selection = Selection.from_config(config | {"aggregation": SELECTIONS[task].aggregation})
    return dataclasses.replace(spec, task="table_qa", objective=task, selection=selection)


def _tokenizer_in(folder: str) -> Tokenizer | None:
    for place in (folder, files.join(folder, "assets")):
        names = files.list_folder(place)
        if any(name in USUAL_FILES or name.endswith(".model") for name in names):
            return read_tokenizer(place)[0]
    return None
