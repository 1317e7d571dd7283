"""A checkpoint of any format, seen under our names."""

import contextlib
import dataclasses
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.models.checkpoints import archives
from shardmill.models.checkpoints.archives import Archive, Array
from shardmill.models.checkpoints.locating import locate_weights
from shardmill.models.checkpoints.model_folder import (
    CONFIG,
    spec_from_json,
    spec_to_json,
)
from shardmill.models.checkpoints.weight_names import (
    ALBERT_TF2,
    GOOGLE,
    HUGGING_FACE,
    WeightNames,
)
from shardmill.models.config import DROPOUT_RATES, EncoderConfig
from shardmill.models.config_files import encoder_config_named, parse_encoder_config, read_config
from shardmill.models.families import all_families, family_named
from shardmill.models.spec import ModelSpec
from shardmill.tasks import registry
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import read_tokenizer
from shardmill.tokenization.locating import VOCAB_FILES

WORDS, CLASS_BIAS = "encoder.embeddings.words.embeddings", "classifier.dense.bias"
_USUAL_LENGTH = 128
_FROM_WEIGHTS = ("format_version", "encoder", "labels")
_CONFIGS = (CONFIG, "bert_config.json", "albert_config.json", "assets/albert_config.json")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """The `spec` of another library's checkpoint is what its weights suggest.

    `names` has that library's tables, one for each task's heads. It is empty for our own format.
    """

    name: str
    folder: str
    paths: Sequence[str]
    archive: Archive
    names: Sequence[WeightNames]
    spec: ModelSpec
    tokenizer: Tokenizer | None

    def own_name(self, ours: str) -> str | None:
        """Returns what the checkpoint calls a weight, if it has that weight."""
        found = self._find(ours)
        return found[0] if found else None

    def read(self, ours: str) -> Array | None:
        if not (found := self._find(ours)):
            return None
        value = self.archive.read(found[0])
        return value.T if found[1] else value

    def with_task(self, task: str, length: int | None = None, **fields: Any) -> ModelSpec:
        """Returns the spec for a task, at its usual `length` if the model is that long."""
        most = self.spec.encoder.max_length
        length = min(length or self.spec.max_seq_length, most)
        return dataclasses.replace(self.spec, task=task, max_seq_length=length, **fields)

    def _find(self, ours: str) -> tuple[str, bool] | None:
        options = [names.find(ours, self.spec.encoder) for names in self.names] or [(ours, False)]
        return next((one for one in options if one and one[0] in self.archive.readers), None)


def open_checkpoint(name: str, model_config: str | None = None) -> Checkpoint:
    """Opens a checkpoint. `model_config` stands in for a config that it lacks."""
    folder, paths = locate_weights(name)
    config_path = config_in(folder)
    config = read_config(config_path) if config_path else {}
    ours = "format_version" in config
    style, archive = _open_archive(paths, ours)

    if config_path:
        encoder = parse_encoder_config(config, config_path)
        if model_config:
            encoder = _adjusted(encoder, encoder_config_named(model_config), config_path)
    elif model_config:
        encoder = encoder_config_named(model_config)
    else:
        raise ShardmillError(
            f"{name} has no config beside its weights. Put its {CONFIG} in {folder}, or give "
            "the file, or a preset, as --model_config."
        )
    for family in all_families():
        encoder = family.config_for_weights(encoder, archive.readers, folder)
    names = []
    if ours:
        spec = dataclasses.replace(spec_from_json(config, config_path), encoder=encoder)
    elif shared := (family := family_named(encoder.family)).weight_names(encoder, style):
        shared = shared.for_architecture(architecture := str(config.get("architectures")))
        heads = (task.heads() for task in registry.all_tasks())
        own = (one.names_in(style, family) for one in heads if one.architecture in architecture)
        names = list(map(shared.with_exact, own))
        names.insert(0, shared.with_spares())
        spec = ModelSpec(task="", encoder=encoder, max_seq_length=_USUAL_LENGTH)
    else:
        raise ShardmillError(
            f"{name} is in {style}'s format, which has no {encoder.family}. Check the config."
        )
    checkpoint = Checkpoint(name, folder, paths, archive, names, spec, _tokenizer_in(folder))
    spec = dataclasses.replace(spec, encoder=_sized(checkpoint))
    checkpoint = dataclasses.replace(checkpoint, spec=spec)
    if ours:
        return checkpoint
    spec = _as_exported(checkpoint, _with_task(checkpoint, config), config, config_path)
    return dataclasses.replace(checkpoint, spec=spec)


def config_in(folder: str) -> str:
    return next(filter(files.exists, (files.join(folder, name) for name in _CONFIGS)), "")


def _adjusted(own: EncoderConfig, given: EncoderConfig, path: str) -> EncoderConfig:
    """Beside a checkpoint's own config, another can change only the rates of dropout."""
    if not own.same_shape_as(given):
        raise ShardmillError(
            f"The checkpoint has a config of its own, {path}, which describes another model. Pass "
            "that one, or none."
        )
    return dataclasses.replace(own, **{name: getattr(given, name) for name in DROPOUT_RATES})


def _as_exported(
    checkpoint: Checkpoint, spec: ModelSpec, config: dict[str, Any], path: str
) -> ModelSpec:
    """Restores the settings that `export` saved in the config, if the model has the same task."""
    noted = config.get("shardmill")
    if not isinstance(noted, dict) or noted.get("task") != spec.task:
        return spec
    stale = registry.task_named(spec.task).heads().stale_keys(checkpoint, noted.get("objective"))
    kept = {key: value for key, value in noted.items() if key not in (*stale, *_FROM_WEIGHTS)}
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
            style, archive = HUGGING_FACE, archives.open_safetensors(local, ours=ours)
        elif paths[0].endswith(".h5"):
            style, archive = ALBERT_TF2, archives.open_h5(local[0])
        else:
            style, archive = GOOGLE, archives.open_tensorflow(local[0].removesuffix(".index"))
        weakref.finalize(archive, stack.pop_all().close)
    return style, archive


def _sized(checkpoint: Checkpoint) -> EncoderConfig:
    if (words := checkpoint.read(WORDS)) is None:
        raise ShardmillError(
            f"{checkpoint.archive.path} has no word embeddings under the name that a "
            f"{checkpoint.spec.encoder.model_type} model has there. Check that it is such a model."
        )
    return dataclasses.replace(checkpoint.spec.encoder, vocab_size=len(words))


def _with_task(checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec:
    """Works out from the heads what a model does. The first task takes any that is left."""
    specs = (task.heads().recognize(checkpoint, config) for task in reversed(registry.all_tasks()))
    return next(filter(None, specs))


def _tokenizer_in(folder: str) -> Tokenizer | None:
    for place in (folder, files.join(folder, "assets")):
        names = files.list_folder(place)
        if any(name in VOCAB_FILES or name.endswith(".model") for name in names):
            return read_tokenizer(place)[0]
    return None
