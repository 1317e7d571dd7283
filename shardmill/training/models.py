"""Puts a model together for a dataset, and refuses a pair that does not fit."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from shardmill.config.inference import InferenceConfig
from shardmill.config.training import TrainConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.training.devices import Devices
from shardmill.training.model.architecture import Architecture
from shardmill.training.model.spec import ModelSpec, lengths_of, spec_for
from shardmill.training.tasks import make_task, refuse_other_tasks_flags
from shardmill.training.tasks.base import Task
from shardmill.training.weights.loading import load
from shardmill.training.weights.sources import Source
from shardmill.training.weights.vocabularies import require_same_vocabulary

_log = logging.getLogger(__name__)


def require_positions(length: int, encoder: Architecture, flag: str = "max_seq_length") -> None:
    if length > (most := encoder.max_position_embeddings):
        raise ShardmillError(
            f"The examples have length {length}, but the model has only {most} positions. "
            f"Prepare them with --{flag}={most} or less."
        )


def require_room(dataset: Dataset, encoder: Architecture) -> None:
    for flag, length in lengths_of(dataset.manifest).items():
        require_positions(length, encoder, flag)


def as_asked(spec: ModelSpec, config: TrainConfig | InferenceConfig) -> ModelSpec:
    """Applies the flags that change a model, and refuses those that its task has no use for."""
    refuse_other_tasks_flags(config, spec.task)
    if (by_cell := config.reset_position_index_per_cell) is not None:
        encoder = dataclasses.replace(spec.encoder, reset_position_index_per_cell=by_cell)
        spec = dataclasses.replace(spec, encoder=encoder)
    if isinstance(config, TrainConfig):
        asked = {"objective": config.model_type, "label_smoothing": config.label_smoothing}
        given: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
        spec = dataclasses.replace(spec, **given)
    return spec


def require_readable(source: Source, dataset: Dataset) -> None:
    """Refuses records that a model cannot read without more training."""
    require_same_vocabulary(source, dataset)
    require_room(dataset, source.spec.encoder)
    if dataset.tokenizer.vocab_size > source.spec.encoder.vocab_size:
        raise ShardmillError(
            f"{source.name} was not trained on the dataset's added pieces. Train it on them first."
        )


def spec_to_train(dataset: Dataset, encoder: Architecture, source: Source | None) -> ModelSpec:
    if dataset.manifest["task"].startswith("table_"):
        encoder = dataclasses.replace(encoder, table_embeddings=True)
    if source:
        require_same_vocabulary(source, dataset)
    require_room(dataset, encoder)
    size = max(dataset.tokenizer.vocab_size, encoder.vocab_size if source else 0)
    return spec_for(dataset.manifest, dataclasses.replace(encoder, vocab_size=size))


def trained_model(
    source: Source, dataset: Dataset | None, devices: Devices, config: InferenceConfig
) -> Task:
    """Returns the model in `source`, which must have every weight that `dataset` calls for."""
    spec = as_asked(_for_dataset(source, dataset) if dataset else source.spec, config)
    with devices.strategy.scope():
        task = make_task(spec, config.precision)
    require_trained(source, load(task.weights(), spec, source))
    task.configure(config)
    return task


def require_trained(source: Source, lacking: Sequence[str]) -> None:
    if lacking:
        raise ShardmillError(
            f"{source.name} has no trained {' or '.join(lacking)}. Train it first, as the "
            "--init_checkpoint of `shardmill train`."
        )


def raw_length(asked: int | None, spec: ModelSpec) -> int:
    """Returns the length of the examples that are made from raw inputs."""
    require_positions(length := asked or spec.max_seq_length, spec.encoder)
    return length


def require_decodable(task: Task, split: Split) -> None:
    if not split.features.keys() >= set(task.decoding_features):
        raise ShardmillError(
            f"The split {split.name} keeps only what training needs. To score or predict its "
            "questions, prepare its files as --dev_file."
        )


def _for_dataset(source: Source, dataset: Dataset) -> ModelSpec:
    spec, manifest = source.spec, dataset.manifest
    if spec.task != manifest["task"]:
        raise ShardmillError(
            f"{source.name} is a model for {spec.task}, but {dataset.root} is for "
            f"{manifest['task']}. Train it on that first, as --init_checkpoint."
        )
    require_readable(source, dataset)
    spec = dataclasses.replace(spec, max_num_articles=manifest.get("max_num_articles"))
    if spec.task != "pretraining" or spec.objective == manifest["objective"]:
        return spec
    _log.info(
        "The model's objective is %s and the dataset's %s, so only the masked words count.",
        *(spec.objective, manifest["objective"]),
    )
    return dataclasses.replace(spec, objective="mlm")
