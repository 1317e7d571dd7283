"""`run_squad`. ALBERT-TF2.0's version reads existing records; the others read raw text."""

import os
from typing import Any

import shardmill
from shardmill import files
from shardmill.cli.old.data import (
    build_dataset,
    require_distinct_outputs,
    shared_settings,
    tf2_floats,
    window_settings,
)
from shardmill.cli.old.parsing import ScriptFlags
from shardmill.cli.old.scripts import ALBERT, TF2
from shardmill.cli.old.single_files import write_split
from shardmill.cli.old.trainer import WORK, ScriptTrainer
from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.readers.legacy_metadata import read_legacy_metadata

_WINDOW_KEYS = ("max_seq_length", "doc_stride", "max_query_length", "version_2_with_negative")


def run_squad(flags: ScriptFlags) -> None:
    trainer, tf2 = ScriptTrainer(flags, flags.model_dir or flags.output_dir), flags.dialect == TF2
    if not tf2:
        flags.require_a_step("do_train", "do_predict")
    trains = "train" in flags.mode if tf2 else flags.do_train
    predicts = "predict" in flags.mode if tf2 else flags.do_predict
    if predicts:
        flags.require("predict_file", to="predict")
        files.match(flags.predict_file)  # Reports a wrong path before training, not after.
    windows = (
        _stated_windows(flags) if tf2 else flags.pick("max_seq_length") | window_settings(flags)
    )
    stated = windows.get("max_seq_length", flags.max_seq_length)
    if "max_seq_length" in flags.given and stated != flags.max_seq_length:
        raise ShardmillError(
            f"--max_seq_length is {flags.max_seq_length}, but the meta data has {stated}. Pass "
            "that."
        )
    read = [flags.train_file] * trains + [flags.predict_file] * predicts
    require_distinct_outputs(
        [flags.train_file and flags.train_feature_file, flags.predict_feature_file],
        [path for path in read if path],
    )
    if trains:
        dropout = flags.squad_dropout if tf2 else flags.dropout_prob
        trainer.train(_training_data(flags, trainer, windows), classifier_dropout=dropout)
    if predicts:
        _predict(flags, trainer, windows)


def _stated_windows(flags: ScriptFlags) -> dict[str, Any]:
    (file, *_) = files.describe(files.match(flags.input_meta_data_path))
    if not (metadata := read_legacy_metadata(file)):
        raise ShardmillError(f"{file.path} is no meta_data file. Pass create_finetuning_data's.")
    stated = {key: metadata.values[key] for key in _WINDOW_KEYS if key in metadata.values}
    return stated | flags.pick("version_2_with_negative")


def _training_data(flags: ScriptFlags, trainer: ScriptTrainer, windows: dict[str, Any]) -> Dataset:
    records = flags.train_data_path or (not flags.train_file and flags.train_feature_file)
    if not records:
        flags.require("train_data_path" if flags.dialect == TF2 else "train_file", to="train")
        dataset = _prepared(flags, trainer, "train", flags.train_file, windows)
        path = flags.train_feature_file or trainer.path("train.tf_record")
        write_split(dataset.splits("train")[0], path)
        return dataset
    # The flags may override the meta data. The file is rewritten only if it differs, so that the
    # records are not adopted again.
    meta, stated = trainer.path(WORK, "meta_data"), windows | {"task_type": "albert_squad"}
    if files.read_json(meta) != stated:
        files.publish(meta, files.json_bytes(stated))
    casing = flags.pick("do_lower_case")
    return trainer.adopt(inputs=meta, train_file=records, tokenizer=trainer.tokenizer(), **casing)


def _prepared(
    flags: ScriptFlags, trainer: ScriptTrainer, split: str, path: str, windows: dict[str, Any]
) -> Dataset:
    settings = shared_settings(flags, trainer.path(WORK, split), trainer.tokenizer())
    settings[f"{split}_file"] = path
    return build_dataset("prepare_squad", shardmill.SquadConfig(**settings | windows), flags)


def _predict(flags: ScriptFlags, trainer: ScriptTrainer, windows: dict[str, Any]) -> None:
    dataset = _prepared(flags, trainer, "test", flags.predict_file, windows)
    (split,) = dataset.splits("test")
    path = flags.predict_feature_file or trainer.path("eval.tf_record")
    write_split(split, path, as_floats=tf2_floats(flags))
    settings = trainer.model(flags.predict_batch_size, dataset, "test")
    settings |= flags.pick("n_best_size", "max_answer_length")
    if dataset.manifest["version_2_with_negative"]:
        settings["null_score_diff_threshold"] = flags.null_score_diff_threshold or 0.0
    config = shardmill.PredictConfig(**settings, output_dir=trainer.path(), overwrite=True)
    for written, count in shardmill.predict(config).items():
        print(f"{count:,} predictions in {trainer.path(os.path.basename(written))}")
    if flags.dialect == ALBERT and split.labelled:
        trainer.write_scores(shardmill.evaluate(shardmill.EvaluateConfig(**settings)))
