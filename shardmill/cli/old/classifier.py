"""`run_classifier`. ALBERT-TF2.0's version reads existing records; the others read raw text."""

import json
from typing import Any

import shardmill
from shardmill import files
from shardmill.cli.old.data import (
    build_dataset,
    glue_config,
    glue_split,
    require_distinct_outputs,
    shared_settings,
)
from shardmill.cli.old.parsing import ScriptFlags
from shardmill.cli.old.scripts import ALBERT, BERT, TF2
from shardmill.cli.old.single_files import write_split
from shardmill.cli.old.trainer import WORK, ScriptTrainer
from shardmill.dataset.folder import DROPPED
from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.tasks.classification import glue

_STEMS = {"train": "train", "dev": "eval", "test": "predict"}


def run_classifier(flags: ScriptFlags) -> None:
    flags.require_a_step("do_train", "do_eval", "do_predict")
    trainer = ScriptTrainer(flags, flags.output_dir)
    train_data, eval_split, test_data = (_from_records if flags.dialect == TF2 else _from_text)(
        flags, trainer
    )
    if test_data:
        _require_every_row(flags, test_data)
    if flags.do_train:
        trainer.train(train_data, **flags.pick("classifier_dropout"))
    if flags.do_eval:
        model = trainer.model(flags.eval_batch_size, train_data, eval_split)
        scores = shardmill.evaluate(shardmill.EvaluateConfig(**model))
        names = {"eval_accuracy": "accuracy", "eval_loss": "loss", "matthew_corr": "matthews"}
        trainer.write_scores(scores, **names, **({"MSE": "loss"} if "pearson" in scores else {}))
    if test_data:
        _predict(flags, trainer, test_data)


def _from_text(flags: ScriptFlags, trainer: ScriptTrainer) -> tuple[Dataset, str, Dataset | None]:
    """Returns the training dataset, its split to evaluate, and the dataset to predict for."""
    settings = shared_settings(flags, trainer.path(WORK), trainer.tokenizer())
    config = glue_config(flags, settings, flags.task_name, flags.data_dir)
    dataset = build_dataset("prepare_glue", config, flags)
    for (name, stem), wanted in zip(
        _STEMS.items(), (flags.do_train, flags.do_eval, flags.do_predict), strict=True
    ):
        path = trainer.path(f"{stem}.tf_record")
        if flags.dialect == ALBERT and name != "test":
            folder = files.locate(flags.cached_dir or flags.output_dir)
            path = files.join(folder, f"{flags.task_name.lower()}_{stem}.tf_record")
        if wanted:
            write_split(dataset.splits(glue_split(dataset, name, flags))[0], path)
    return dataset, glue_split(dataset, "dev", flags), dataset if flags.do_predict else None


def _from_records(
    flags: ScriptFlags, trainer: ScriptTrainer
) -> tuple[Dataset, str, Dataset | None]:
    flags.require(*["train_data_path"] * flags.do_train, to="train")
    flags.require(*["eval_data_path"] * flags.do_eval, to="evaluate")
    flags.require(*["input_data_dir"] * flags.do_predict, to="predict")
    paths = flags.pick(train_file="train_data_path", dev_file="eval_data_path")
    if not paths:
        raise ShardmillError("There are no records. Pass --train_data_path or --eval_data_path.")
    require_distinct_outputs(
        [flags.predict_data_path], [*paths.values(), flags.input_meta_data_path]
    )
    if same := paths.get("dev_file") == paths.get("train_file"):
        del paths["dev_file"]
    casing, tokenizer = flags.pick("do_lower_case"), trainer.tokenizer()
    train_data = trainer.adopt(
        inputs=flags.input_meta_data_path, tokenizer=tokenizer, **paths, **casing
    )
    stated = train_data.manifest["processor_type"]
    known = glue.find_task(stated)
    if flags.task_name and known not in (None, glue.task_named(flags.task_name)):
        raise ShardmillError(
            f"--task_name is {flags.task_name}, but {flags.input_meta_data_path} is for {stated}. "
            "Change one of them."
        )
    test_data = None
    if flags.do_predict:
        settings = shared_settings(flags, trainer.path(WORK), tokenizer)
        settings["max_seq_length"] = train_data.manifest["max_seq_length"]
        config = glue_config(flags, settings, flags.task_name or stated, flags.input_data_dir)
        test_data = build_dataset("prepare_glue", config, flags)
        if flags.predict_data_path:
            write_split(
                test_data.splits(glue_split(test_data, "test", flags))[0], flags.predict_data_path
            )
    return train_data, "train" if same else "dev", test_data


def _require_every_row(flags: ScriptFlags, dataset: Dataset) -> None:
    if dropped := dataset.manifest["splits"][glue_split(dataset, "test", flags)]["dropped"]:
        listed = files.join(dataset.root, DROPPED)
        raise ShardmillError(
            f"Of the test file's rows, {sum(dropped.values()):,} cannot be read, so the lines of "
            f"test_results.tsv would slip. Mend those that {listed} lists."
        )


def _predict(flags: ScriptFlags, trainer: ScriptTrainer, dataset: Dataset) -> None:
    size = flags.predict_batch_size or flags.eval_batch_size
    config = shardmill.PredictConfig(
        **trainer.model(size, dataset, glue_split(dataset, "test", flags)),
        output_dir=trainer.path(WORK, "predictions"),
        overwrite=True,
    )
    labels, results, answers = dataset.manifest["labels"], [], ["index\tprediction\n"]
    with files.open_file(next(iter(shardmill.predict(config)))) as lines:
        for prediction in map(json.loads, lines):
            row = (
                _in_order(prediction["probabilities"], labels) if labels else [prediction["score"]]
            )
            results.append("\t".join(map(str, row)) + "\n")
            answer = labels[row.index(max(row))] if labels else row[0]
            answers.append(f"{prediction['example_id']}\t{answer}\n")
    files.publish(trainer.path("test_results.tsv"), "".join(results).encode())
    if flags.dialect != BERT:
        files.publish(trainer.path("submit_results.tsv"), "".join(answers).encode())
    print(f"{len(results):,} predictions in {trainer.path('test_results.tsv')}")


def _in_order(probabilities: dict[str, Any], labels: list[str]) -> list[Any]:
    """Returns probabilities in label order: by name or, for an old checkpoint, by position."""
    return (
        [probabilities[label] for label in labels]
        if probabilities.keys() >= {*labels}
        else [*probabilities.values()]
    )
