"""Builds the temporary dataset behind `evaluate --input_file`, with the task's own command."""

import logging
from typing import Any

from shardmill import files
from shardmill.config.inference import EvaluateConfig
from shardmill.config.prepare import RunOptions
from shardmill.data.opening import open_dataset
from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.lazy import resolve
from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.vocabularies import tokenizer_of
from shardmill.tasks import registry
from shardmill.training.model_loading import model_class

_DETECTED = ("_column", "text_columns", "context_columns", "choice_columns", "label_format")

_log = logging.getLogger(__name__)


def dataset_of_files(checkpoint: Checkpoint, config: EvaluateConfig, scratch: str) -> Dataset:
    model, spec = model_class(checkpoint.spec.task), checkpoint.spec
    if model.is_pretraining:
        raise ShardmillError(
            f"{checkpoint.name} is only pretrained, and has no labels to compare with a file's. "
            "Pass a pretraining dataset as --data_dir."
        )
    name, settings = model.prepare_settings(spec, config.input_file or ())
    command = registry.command_named(name)
    tokenizer, output = (files.join(scratch, part) for part in ("tokenizer", "dataset"))
    tokenizer_of(checkpoint).write_to(tokenizer)
    shared = {one.name for one in command.config.settings()} - {"data_dir"}
    given = {n: value for n in shared if (value := getattr(config, n, None)) is not None}

    def build(own: dict[str, Any]) -> dict[str, Any]:
        whole = command.config(tokenizer=tokenizer, output_dir=output, overwrite=True, **own)
        return dict(resolve(command.function)(whole, RunOptions(progress=False)))

    try:
        manifest = build(settings | given)
    except ShardmillError:  # The files may have their columns and labels in another usual way.
        usual = {n: value for n, value in settings.items() if not n.endswith(_DETECTED)}
        if usual | given == settings | given:
            raise
        manifest = build(usual | given)
    for warning in (one for one in manifest["warnings"] if "training" not in one):
        _log.warning(warning)
    for split in manifest["splits"].values():
        if drops := ", ".join(
            f"{count:,} as {reason}" for reason, count in split["dropped"].items()
        ):
            _log.warning(f"Of {split['inputs_read']:,} inputs, some are not scored: {drops}.")
    return open_dataset(output)
