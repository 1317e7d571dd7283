"""Puts a model together for a dataset, and refuses a pair that does not fit."""

import dataclasses
from collections.abc import Sequence

from shardmill.config.inference import InferenceConfig
from shardmill.config.settings import Config
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.models.checkpoints.vocabularies import require_same_vocabulary
from shardmill.models.config import EncoderConfig
from shardmill.models.families import family_named
from shardmill.models.layers import dtype_policy
from shardmill.models.spec import ModelSpec
from shardmill.tasks import registry
from shardmill.training.engines.base import Engine
from shardmill.training.task_model import TaskModel


def require_positions(length: int, encoder: EncoderConfig, flag: str = "max_seq_length") -> None:
    if length > (most := encoder.max_length):
        raise ShardmillError(
            f"The examples have length {length}, but the model has only {most} positions. "
            f"Prepare them with --{flag}={most} or less."
        )


def model_class(task: str) -> type[TaskModel]:
    return registry.task_named(task).model_class()


def make_model(spec: ModelSpec, precision: str = "float32") -> TaskModel:
    with dtype_policy(precision):
        return model_class(spec.task)(spec)


def require_room(dataset: Dataset, encoder: EncoderConfig) -> None:
    manifest = dataset.manifest
    for flag, length in model_class(manifest["task"]).sequence_lengths(manifest).items():
        require_positions(length, encoder, flag)


def apply_options(spec: ModelSpec, config: Config) -> ModelSpec:
    """Applies the flags that change a model, and refuses those that belong to other tasks."""
    registry.refuse_other_tasks_options(config, spec.task)
    return model_class(spec.task).with_options(spec, config)


def require_readable(checkpoint: Checkpoint, dataset: Dataset) -> None:
    """Refuses records that a model cannot read without more training."""
    require_same_vocabulary(checkpoint, dataset)
    require_room(dataset, checkpoint.spec.encoder)
    if dataset.tokenizer.vocab_size > checkpoint.spec.encoder.vocab_size:
        raise ShardmillError(
            f"{checkpoint.name} was not trained on the dataset's added pieces. Train it on them "
            "first."
        )


def spec_to_train(
    dataset: Dataset, encoder: EncoderConfig, checkpoint: Checkpoint | None
) -> ModelSpec:
    if checkpoint:
        require_same_vocabulary(checkpoint, dataset)
    else:
        encoder = family_named(encoder.family).for_tokenizer(encoder, dataset.tokenizer)
    require_room(dataset, encoder)
    size = max(dataset.tokenizer.vocab_size, encoder.vocab_size if checkpoint else 0)
    encoder = dataclasses.replace(encoder, vocab_size=size)
    model = model_class(dataset.manifest["task"])
    spec = model.spec_for(dataset.manifest, encoder)
    return model.starting_from(spec, checkpoint.spec) if checkpoint else spec


def trained_model(
    checkpoint: Checkpoint, dataset: Dataset | None, engine: Engine, config: InferenceConfig
) -> TaskModel:
    """Returns the model in `checkpoint`, which must have every weight that `dataset` calls for."""
    spec = apply_options(
        spec_for_dataset(checkpoint, dataset) if dataset else checkpoint.spec, config
    )
    task = load_trained(spec, checkpoint, engine, config.precision)
    task.configure(config)
    return task


def load_trained(
    spec: ModelSpec, checkpoint: Checkpoint, engine: Engine, precision: str
) -> TaskModel:
    with engine.scope():
        task = make_model(spec, precision)
        require_trained(checkpoint, load_weights(task.weights(), spec, checkpoint))
    return task


def require_trained(checkpoint: Checkpoint, lacking: Sequence[str]) -> None:
    if lacking:
        raise ShardmillError(
            f"{checkpoint.name} has no trained {' or '.join(lacking)}. Train it first, as the "
            "--init_checkpoint of `shardmill train`."
        )


def raw_length(asked: int | None, spec: ModelSpec) -> int:
    """Returns the length of the examples that are made from raw inputs."""
    require_positions(length := asked or spec.max_seq_length, spec.encoder)
    return length


def require_decodable(task: TaskModel, split: Split) -> None:
    if not split.features.keys() >= set(task.decoding_features):
        raise ShardmillError(
            f"The split {split.name} keeps only what training needs. To score or predict its "
            "questions, prepare its files as --dev_file."
        )


def spec_for_dataset(checkpoint: Checkpoint, dataset: Dataset) -> ModelSpec:
    spec, manifest = checkpoint.spec, dataset.manifest
    if spec.task != manifest["task"]:
        raise ShardmillError(
            f"{checkpoint.name} is a model for {spec.task}, but {dataset.root} is for "
            f"{manifest['task']}. Train it on that first, as --init_checkpoint."
        )
    require_readable(checkpoint, dataset)
    return model_class(spec.task).for_dataset(spec, manifest)
