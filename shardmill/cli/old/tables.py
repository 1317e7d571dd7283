"""TAPAS's `run_task_main`. The trainer makes its examples from the `interactions` folder."""

import logging
import os
from typing import Any

import shardmill
from shardmill import files
from shardmill.cli.old.data import build_dataset, shared_settings, staging_folder
from shardmill.cli.old.parsing import ScriptFlags
from shardmill.cli.old.single_files import join_files, write_split
from shardmill.dataset.folder import INTERACTIONS
from shardmill.errors import ShardmillError
from shardmill.tasks.tables.config import SQA, TABFACT, WTQ
from shardmill.tasks.tables.features.questions import padding_examples

TOKENIZER = ".tokenizer"
_TEST_STEPS = 10
# TAPAS's batch size for each task, and its number of updates at that batch size.
_LENGTHS = {SQA: (128, 200_000), TABFACT: (512, 80_000)}
_USUAL_LENGTH = (512, 50_000)

_log = logging.getLogger(__name__)


def run_task_main(flags: ScriptFlags) -> None:
    if flags.compression_type.upper() not in ("GZIP", ""):
        raise ShardmillError(
            f"--compression_type={flags.compression_type} cannot be honoured. Pass GZIP, or "
            "nothing."
        )
    folder = files.join(files.locate(flags.output_dir), flags.task)
    (_create_data if flags.mode == "create_data" else _use_model)(flags, folder)


def _stem(task: str, split: str) -> str:
    return f"random-split-1-{split}" if task in (SQA, WTQ) and split != "test" else split


def _create_data(flags: ScriptFlags, folder: str) -> None:
    flags.require("input_dir", "bert_vocab_file", to="create data")
    if flags.test_mode:
        _log.warning("--test_mode has no effect here: all questions are converted.")
    with staging_folder([files.join(folder, "questions")], None) as staging:
        config = shardmill.TablesConfig(
            **shared_settings(flags, staging),
            task_name=flags.task,
            data_dir=flags.input_dir,
            compression="gzip" if flags.compression_type else "none",
            write_interactions="binary",
            cell_values="tapas",
        )
        dataset = build_dataset("prepare_tables", config, flags, folder)
        for split in dataset.listed_splits():
            name = f"{_stem(flags.task, split.name)}.tfrecord"
            spare = 0 if split.name == "train" else -split.examples % max(1, flags.test_batch_size)
            padding = padding_examples(split.features, dataset.tokenizer, spare) if spare else None
            write_split(split, files.join(folder, "tf_examples", name), padding=padding)
            own = [e["file"] for e in split.sidecars if e["file"].startswith(INTERACTIONS)]
            join_files(split.root, own, files.join(folder, INTERACTIONS, name))
        dataset.tokenizer.write_to(files.join(folder, TOKENIZER))


def _use_model(flags: ScriptFlags, folder: str) -> None:
    """Trains, predicts or evaluates. Only this imports TensorFlow; creating data needs none."""
    from shardmill.cli.old.trainer import WORK, ScriptTrainer

    trainer = ScriptTrainer(flags, flags.model_dir or files.join(folder, "model"))
    trains = flags.mode == "train"
    staging = trainer.path(WORK, "train" if trains else "test")
    settings = shared_settings(flags, staging, _tokenizer(flags, folder))
    for name in ("train",) if trains else ("dev", "test"):
        path = files.join(folder, INTERACTIONS, f"{_stem(flags.task, name)}.tfrecord")
        settings |= {f"{name}_file": path} if files.exists(path) else {}
    if not any(name.endswith("_file") for name in settings):
        raise ShardmillError(f"{folder} lacks its {INTERACTIONS}. Run --mode=create_data first.")
    config = shardmill.TablesConfig(**settings, task_name=flags.task)
    dataset = build_dataset("prepare_tables", config, flags)
    if trains:
        trainer.train(dataset, **_training_settings(flags))
    for split in () if trains else dataset.listed_splits():
        # Only SQA is also run in sequence, with the model's own previous answers as input.
        for in_sequence in (False, True)[: 1 + (flags.task == SQA)]:
            model_settings = trainer.model(flags.test_batch_size, dataset, split.name)
            model_settings["true_previous_answers"] = flags.task != TABFACT and not in_sequence
            model_settings |= flags.pick("reset_position_index_per_cell")
            if "predict" in flags.mode:
                stem = trainer.path(_stem(flags.task, split.name) + "_sequence" * in_sequence)
                _predict(model_settings, staging, [f"{stem}_{trainer.step}.tsv", f"{stem}.tsv"])
            if "evaluate" in flags.mode and split.labelled:
                _evaluate(model_settings, split.name + "_seq" * in_sequence)


def _training_settings(flags: ScriptFlags) -> dict[str, Any]:
    from shardmill.tasks.tables.model import TableModel

    size, steps = _LENGTHS.get(flags.task, _USUAL_LENGTH)
    batch = flags.train_batch_size or (1 if flags.test_mode else size)
    return flags.pick("reset_position_index_per_cell", random_seed="tf_random_seed") | {
        "train_batch_size": batch,
        "num_train_steps": _TEST_STEPS if flags.test_mode else steps * size // max(1, batch),
        "learning_rate": TableModel.optimizer_defaults(flags.task).learning_rate,
    }


def _predict(model_settings: dict[str, Any], staging: str, paths: list[str]) -> None:
    folder = files.join(staging, "predictions")
    *_, for_scorers = shardmill.predict(
        shardmill.PredictConfig(**model_settings, output_dir=folder, overwrite=True)
    )
    for path in paths:
        join_files(folder, [os.path.basename(for_scorers)], path)


def _evaluate(model_settings: dict[str, Any], title: str) -> None:
    for name, value in shardmill.evaluate(shardmill.EvaluateConfig(**model_settings)).items():
        if name.endswith("accuracy"):
            print(f"{title} {name.replace('_', ' ')}: {value:.4f}")


def _tokenizer(flags: ScriptFlags, folder: str) -> str:
    """Finds the vocabulary, which the old script does not require once the data is created."""
    models = filter(None, (flags.init_checkpoint, flags.bert_config_file))
    beside = (files.join(os.path.dirname(path), "vocab.txt") for path in models)
    places = (files.join(folder, TOKENIZER), *beside)
    if found := flags.bert_vocab_file or next(filter(files.exists, places), None):
        return str(found)
    raise ShardmillError("The data was created by the old script. Pass its --bert_vocab_file.")
