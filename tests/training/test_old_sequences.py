"""The older scripts' own sequences of commands, with a tiny model."""

import gzip
import json
import shlex
import shutil

import h5py
import pytest
import tensorflow as tf

import shardmill
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from tests.support import oracle, slow
from tests.tables import learnable
from tests.training.models import random_model
from tests.training.test_readers import weather

WORDS = "encoder.embeddings.words.embeddings"
TF2_MODEL = (
    "--albert_config_file=base/assets/albert_config.json --init_checkpoint=base/tf2_model.h5 "
    "--spm_model_file=base/assets/spiece.model"
)
BERT_MODEL = (
    "--vocab_file=bert/vocab.txt --bert_config_file=bert/bert_config.json "
    "--init_checkpoint=bert/model.ckpt"
)


@pytest.fixture
def sh(run, tmp_path, monkeypatch, trained, letters):
    """Runs a command line in a folder that has a Hub module of ALBERT, and a BERT checkpoint."""
    monkeypatch.chdir(tmp_path)

    def sh(line):
        said = run(*shlex.split(line))
        assert said.status == 0, said.err
        return said

    for name, family, tokenizer in (("base/assets", "albert", trained), ("bert", "bert", letters)):
        model = random_model(tmp_path / f"{family}-model", tokenizer, "pretraining", family)
        sh(f"export --model_dir={model} --format=tf1 --output_dir={name}")
    (tmp_path / "base" / "variables").mkdir()
    for path in (tmp_path / "base" / "assets").glob("model.ckpt*"):
        path.rename(tmp_path / "base" / "variables" / path.name.replace("model.ckpt", "variables"))
    return sh


@pytest.fixture
def glue(data, tmp_path):
    for task in ("CoLA", "STS-B"):
        (tmp_path / "glue" / task).mkdir(parents=True)
        for path in (data / "glue" / task).glob("*.tsv"):
            lines = path.read_bytes().splitlines(keepends=True)[:41]
            (tmp_path / "glue" / task / path.name).write_bytes(b"".join(lines))


def table_in(path):
    return [line.split("\t") for line in path.read_text().splitlines()]


def scores_in(path):
    return dict(line.split(" = ") for line in path.read_text().splitlines())


@pytest.mark.parametrize(("task", "outputs"), [("COLA", 2), pytest.param("STS", 1, marks=slow)])
def test_albert_tf2_converts_creates_trains_scores_and_predicts(task, outputs, sh, glue, tmp_path):
    sh("converter --tf_hub_path=base/ --model_type=albert_encoder --version=2 --model=base")
    sh(
        "create_finetuning_data --input_data_dir=glue/ --spm_model_file=base/assets/spiece.model "
        "--train_data_output_path=data/train.tf_record --eval_data_output_path=data/eval.tf_record "
        "--meta_data_file_path=data/meta_data --fine_tuning_task_type=classification "
        f"--max_seq_length=32 --classification_task_name={task}"
    )
    rows = 41 if task == "COLA" else 40
    assert json.loads((tmp_path / "data" / "meta_data").read_text()) == {
        "task_type": "albert_classification",
        "processor_type": task.replace("STS", "STSB"),
        "num_labels": outputs,
        "train_data_size": rows,
        "eval_data_size": rows,
        "max_seq_length": 32,
    }
    said = sh(
        "run_classifer --train_data_path=data/train.tf_record --eval_data_path=data/eval.tf_record "
        f"--input_meta_data_path=data/meta_data {TF2_MODEL} --task_name={task} --output_dir=out "
        "--do_train --do_eval --do_predict --input_data_dir=glue --train_batch_size=16 "
        "--predict_data_path=data/predict.tf_record --learning_rate=1e-5 --custom_training_loop"
    )
    assert "Fresh: classifier." in said.err and "--custom_training_loop has no effect" in said.err
    scores = scores_in(tmp_path / "out" / "eval_results.txt")
    assert (scores["global_step"], scores["examples"]) == ("7", str(rows))
    assert ("matthew_corr" if task == "COLA" else "pearson") in scores
    results, (header, *answers) = (
        table_in(tmp_path / "out" / f"{n}_results.tsv") for n in ("test", "submit")
    )
    assert [len(row) for row in results] == [outputs] * 40 and header == ["index", "prediction"]
    assert [index for index, _ in answers] == list(map(str, range(40)))
    assert (tmp_path / "data" / "predict.tf_record").exists()
    sh("export --model_dir=out --format=huggingface --output_dir=exported")
    assert len(json.loads((tmp_path / "exported/config.json").read_text())["id2label"]) == outputs


@slow
def test_albert_tf2_on_squad_2(sh, tmp_path):
    (tmp_path / "q.json").write_text(json.dumps(weather(30, seed=0)))
    sh("converter --tf_hub_path=base --model_type=albert")
    sh(
        "create_finetuning_data --squad_data_file=q.json --spm_model_file=base/assets/spiece.model "
        "--train_data_output_path=out/train.tf_record --meta_data_file_path=out/meta_data "
        "--fine_tuning_task_type=squad --max_seq_length=64 --max_query_length=8 "
        "--version_2_with_negative"
    )
    line = (
        "run_squad --input_meta_data_path=out/meta_data --train_data_path=out/train.tf_record "
        f"--predict_file=q.json {TF2_MODEL.replace('model.h5', 'model_full.h5')} --model_dir=out "
        "--version_2_with_negative=True --strategy_type=mirror"
    )
    assert "Fresh: answerability, span." in sh(line).err
    first = (tmp_path / "out" / "null_odds.json").read_text()
    sh(f"{line} --mode=predict --null_score_diff_threshold=-1000")
    assert json.loads((tmp_path / "out" / "predictions.json").read_text()) == {
        f"q{n}": "" for n in range(30)
    }
    assert (tmp_path / "out" / "null_odds.json").read_text() == first


@slow
def test_albert_tf2_pretrains_from_nothing_and_fine_tunes_from_that(sh, glue, manual, tmp_path):
    sh(
        f"create_pretraining_data --input_file={manual} --output_file=train.tfrecord "
        "--spm_model_file=base/assets/spiece.model --meta_data_file_path=train_meta_data "
        "--max_seq_length=32 --dupe_factor=1"
    )
    sh(
        "run_pretraining --albert_config_file=base/assets/albert_config.json --do_train "
        "--input_files=train.tfrecord --meta_data_file_path=train_meta_data --output_dir=base2 "
        "--num_train_epochs=0.05"
    )
    with h5py.File(tmp_path / "base2" / "tf2_model.h5") as file:
        names = [name.decode() for name in file["albert_model"].attrs["weight_names"]]
        assert names[0] == "albert_model/word_embeddings/embeddings:0" and len(names) == 25
    said = sh(
        f"run_classifier {TF2_MODEL.replace('base/tf2', 'base2/tf2')} --data_dir=glue --do_train "
        "--task_name=CoLA --max_seq_length=32 --train_step=2 --warmup_step=1 --output_dir=out"
    )
    assert "Dialect: albert," in said.err and "Loaded 25 weights" in said.err
    assert {"cola_train.tf_record", "model.ckpt-best.index"} < {
        p.name for p in (tmp_path / "out").iterdir()
    }


@slow
def test_bert_pretrains_and_fine_tunes_from_that(sh, run, glue, manual, tmp_path):
    sh(
        f"create_pretraining_data --input_file={manual} --output_file=examples.tfrecord "
        "--vocab_file=bert/vocab.txt --max_seq_length=32 --dupe_factor=1 --dialect=bert"
    )
    sh(
        "run_pretraining --input_file=examples.tfrecord --output_dir=pre --do_train=True "
        "--do_eval=True --bert_config_file=bert/bert_config.json --max_seq_length=32 "
        "--num_train_steps=20 --num_warmup_steps=0 --learning_rate=2e-3 --max_eval_steps=2"
    )
    ran = json.loads((tmp_path / "pre" / "shardmill" / "run" / "run.json").read_text())
    assert ran["config"]["warmup_proportion"] == 0
    with pytest.raises(shardmill.ShardmillError, match="without a vocabulary"):
        shardmill.load_model("pre/shardmill/run")
    scores = scores_in(tmp_path / "pre" / "eval_results.txt")
    assert {"masked_lm_accuracy", "next_sentence_loss"} < {*scores} and scores["examples"] == "16"
    line = (
        f"run_classifier {BERT_MODEL} --task_name=CoLA --data_dir=glue/CoLA --max_seq_length=32 "
        "--init_checkpoint=pre/model.ckpt-20 --learning_rate=0"
    )
    sh(f"{line} --do_train=true --do_predict=true --num_train_epochs=2.0 --output_dir=out")
    before, after = (open_checkpoint(path).read(WORDS) for path in ("pre", "out/model.ckpt-2"))
    assert (before == after).all()

    # A folder as the old script leaves it is predicted from, and never trained over.
    shutil.copytree("out", "theirs", ignore=shutil.ignore_patterns("shardmill", "*.json", "*.tsv"))
    assert "cannot be resumed" in run(*shlex.split(line), "--do_train", output_dir="theirs").error
    sh(f"{line} --do_predict --output_dir=theirs")
    ours, theirs = (table_in(tmp_path / name / "test_results.tsv") for name in ("out", "theirs"))
    assert ours == theirs and len(ours) == 40

    # The file `checkpoint` says which of several is meant.
    for path in (tmp_path / "pre").glob("model.ckpt-20.*"):
        shutil.copy(path, tmp_path / "theirs")
    assert open_checkpoint("theirs", "bert/bert_config.json").spec.task == "classification"
    with open("glue/CoLA/test.tsv", "a") as rows:
        rows.write("40\tone\ttoo many\n")
    assert "would slip" in run(*shlex.split(line), "--do_predict", output_dir="out").err


@slow
def test_the_references_readers_read_what_is_written(sh, glue, manual, tmp_path):
    (tmp_path / "q.json").write_text(json.dumps(weather(30, seed=0)))
    windows = "--max_seq_length=64 --max_query_length=8 --train_file=q.json --predict_file=q.json"
    steps = "--do_train --do_predict --num_train_epochs=1"
    sh(f"run_squad {BERT_MODEL} {windows} {steps} --version_2_with_negative --output_dir=b")
    albert = "--albert_hub_module_handle=base"
    features = "--train_feature_file=a/train --predict_feature_file=a/dev"
    sh(f"run_squad_v2 {albert} {windows} {steps} {features} --output_dir=a")
    assert "f1" in scores_in(tmp_path / "a" / "eval_results.txt")
    assert len(json.loads((tmp_path / "b" / "predictions.json").read_text())) == 30
    for task, folder in (("CoLA", "cola"), ("STS", "sts")):
        sh(
            "create_finetuning_data --input_data_dir=glue --vocab_file=bert/vocab.txt "
            f"--train_data_output_path={folder} --meta_data_file_path=meta "
            f"--classification_task_name={task}"
        )
    sh(
        f"create_pretraining_data --input_file={manual} --output_file=masked "
        "--spm_model_file=base --dupe_factor=1"
    )

    def of(name, length=64, **more):
        return {
            "input_file": tmp_path / name,
            "seq_length": length,
            "drop_remainder": False,
            **more,
        }

    alberts = {"use_tpu": False, "bsz": 7}
    masked = {
        "input_files": [tmp_path / "masked"],
        "max_seq_length": 512,
        "max_predictions_per_seq": 20,
    }
    *counts, shapes = oracle(
        "old_readers",
        {
            "calls": [
                ("read", "bert.run_classifier", "file_based_input_fn_builder", of("cola", 128)),
                (
                    "read",
                    "albert.classifier_utils",
                    "file_based_input_fn_builder",
                    of("sts", 128, task_name="sts-b", **alberts),
                ),
                ("read", "bert.run_squad", "input_fn_builder", of("b/eval.tf_record")),
                (
                    "read",
                    "albert.squad_utils",
                    "input_fn_builder",
                    of("a/dev", is_v2=True, **alberts),
                ),
                (
                    "garden",
                    "create_squad_dataset",
                    {
                        "file_path": tmp_path / "b/train.tf_record",
                        "seq_length": 64,
                        "is_training": True,
                    },
                ),
                ("read", "bert.run_pretraining", "input_fn_builder", masked),
            ]
        },
    )
    sizes = [
        sum(1 for _ in tf.data.TFRecordDataset(path)) for path in ("b/eval.tf_record", "a/dev")
    ]
    assert counts == [41, 40, *sizes, 1000] and shapes["masked_lm_ids"] == [7, 20]


@slow
def test_sqa_through_run_task_main(sh, tmp_path):
    learnable(tmp_path / "sqa", "sqa")
    shutil.copy("sqa/dev.tsv", "sqa/test.tsv")
    task = "run_task_main --task=SQA --output_dir=out --max_seq_length=32"
    sh(f"{task} --input_dir=sqa --bert_vocab_file=bert/vocab.txt --mode=create_data")
    model = "--init_checkpoint=bert/model.ckpt --bert_config_file=bert/bert_config.json"
    sh(f"{task} {model} --mode=train --test_mode")
    said = sh(f"{task} {model} --mode=predict_and_evaluate --loop_predict=false").out
    folder = tmp_path / "out" / "sqa"
    assert open_checkpoint(str(folder / "model" / "model.ckpt-10")).spec.task == "table_qa"
    stems = ("random-split-1-dev", "test_10", "test_sequence", "random-split-1-dev_sequence_10")
    assert all(len(table_in(folder / "model" / f"{stem}.tsv")) == 25 for stem in stems)

    plain = tmp_path / "dev.tfrecord"
    plain.write_bytes(
        gzip.decompress((folder / "tf_examples" / "random-split-1-dev.tfrecord").read_bytes())
    )
    scored = {
        "interactions": folder / "interactions" / "test.tfrecord",
        "predictions": folder / "model" / "test_sequence.tsv",
    }
    read = {"paths": [plain], "length": 32, "predictions": 0}
    count, accuracy = oracle("tapas_parts", {"calls": [("read", read), ("score", scored)]})
    assert count == 32 and f"test_seq question accuracy: {accuracy:.4f}" in said
    last = shardmill.inspect(shardmill.InspectConfig(data_dir=plain, start=24, limit=1))
    assert last["examples"][0]["features"]["question_id"] == ["EMPTY-0_0"]
