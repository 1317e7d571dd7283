"""The older scripts' flags, and the scripts that only write records."""

import ast
import importlib.util
import json
import shlex
from pathlib import Path

import pytest

from shardmill.cli.old.parsing import parse
from shardmill.cli.old.scripts import SCRIPTS
from tests.questions import json_lines, page, qa, squad
from tests.support import parse_records

DATA = "create_pretraining_data --input_file=a --output_file=b"
SQUAD = "run_squad --vocab_file=v --bert_config_file=c --output_dir=o"


def parsed(line):
    name, *arguments = shlex.split(line)
    return parse(name, arguments)


def features(length, **others):
    base = dict.fromkeys(("input_ids", "input_mask", "segment_ids"), ("int64", [length]))
    return {name: {"dtype": d, "shape": s} for name, (d, s) in (base | others).items()}


@pytest.mark.parametrize(
    ("package", "script", "required"),
    [
        ("bert", "create_pretraining_data", "input_file output_file"),
        ("bert", "run_pretraining", "input_file bert_config_file output_dir"),
        ("bert", "run_classifier", "data_dir task_name vocab_file bert_config_file output_dir"),
        ("bert", "run_squad", "vocab_file bert_config_file output_dir"),
        ("tapas", "run_task_main", "output_dir"),
    ],
)
def test_every_flag_of_a_reference_script_is_known_with_its_default(package, script, required):
    (folder,) = importlib.util.find_spec(package).submodule_search_locations
    calls = [
        node.args[:2]
        for node in ast.walk(ast.parse(Path(folder, f"{script}.py").read_text()))
        if getattr(getattr(node, "func", None), "attr", "").startswith("DEFINE_")
    ]
    theirs = {name.value: ast.literal_eval(default) for name, default in calls}
    given = dict.fromkeys(required.split(), "x")
    given |= {"task": "sqa", "mode": "train"} if package == "tapas" else {}
    ours = parse(script, [f"--dialect={package}", *(f"--{k}={v}" for k, v in given.items())])
    assert len(theirs) >= 10
    assert all(
        f"{name}" in f"{SCRIPTS[script].dialects[package]} {SCRIPTS[script].extras}"
        for name in theirs
    )
    differing = {
        name
        for name, value in (theirs | given).items()
        if (getattr(ours, name) or None) != (value or None)
    }
    assert differing <= {"loop_predict"}


@pytest.mark.parametrize(
    ("line", "dialect", "length"),
    [
        (f"{DATA} --spm_model_file=m", "albert", 512),
        (f"{DATA} --spm_model_file m --meta_data_file_path=d", "albert_tf2", 512),
        (f"{DATA} --vocab_file=v --gzip_compress", "bert", 128),
        (f"{DATA} --vocab_file=v --dialect=BERT --do_lower_case=True", "bert", 128),
        (f"{SQUAD} --nouse_tpu --init_checkpoint=", "bert", 384),
        (
            "run_classifer --albert_config_file=c --data_dir=d --task_name=t --output_dir=o",
            "albert",
            512,
        ),
    ],
)
def test_the_dialect_follows_from_the_flags(line, dialect, length):
    assert (parsed(line).dialect, parsed(line).max_seq_length) == (dialect, length)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{DATA} --vocab_file=v", "--dialect=bert|albert"),
        (f"{DATA} --spm_model_file=m --do_permutation", "--do_permutation=true cannot be honoured"),
        (f"{DATA} --spm_model_file=m --nofavor_shorter_ngram", "--favor_shorter_ngram=false"),
        (f"{DATA} --dialect=bert --ngram=2", "bert has no --ngram"),
        (f"{DATA} --dupe_facter=2", "Did you mean --dupe_factor?"),
        (f"{SQUAD} --tpu_zone=z", "--tpu_zone=z cannot be honoured"),
        (f"{SQUAD} --doc_stride=x", "--doc_stride is 'x'"),
        (f"{SQUAD} --do_train --num_train_epochs=0", "trains nothing"),
        ("run_task_main --task=SQA --output_dir= --mode=train", "needs --output_dir"),
        (SQUAD, "Pass --do_train or --do_predict"),
        ("run_squad --bert_config_file=c", "needs --output_dir and --vocab_file"),
        ("run_task_main --task=SQA --output_dir=o --mode=train --compression_type=ZLIB", "ZLIB"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(run, line, words):
    assert words in run(*shlex.split(line)).error


def test_another_scripts_flag_is_none_and_a_misspelt_one_is_an_error():
    assert parsed(SQUAD).task_name is None
    with pytest.raises(AttributeError, match="do_trian"):
        parsed(SQUAD).pick("do_trian")


@pytest.mark.parametrize("name", SCRIPTS)
def test_help_lists_each_familys_flags(run, name):
    assert all(f"for {dialect}:" in run(name, "--help").out for dialect in SCRIPTS[name].dialects)


def test_pretraining_records_and_their_count_land_at_the_given_paths(
    run, manual, trained, tmp_path
):
    paths = [tmp_path / name for name in ("a.tfrecord", "b.tfrecord")]
    flags = {"input_file": manual, "spm_model_file": trained / "spiece.model", "dupe_factor": 1}
    flags |= {"output_file": f"{paths[0]},{paths[1]}", "meta_data_file_path": tmp_path / "meta"}
    said = run("create_pretraining_data", **flags)
    assert "Dialect: albert_tf2" in said.err and "masks only about 4%" in said.out
    records = parse_records(paths, features(512, masked_lm_weights=("float32", [20])))
    assert json.loads((tmp_path / "meta").read_text()) == {
        "task_type": "albert_pretraining",
        "train_data_size": len(records["input_ids"]),
        "max_seq_length": 512,
        "max_predictions_per_seq": 20,
    }
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"a.tfrecord", "b.tfrecord", "meta"}
    assert not any(path.is_dir() for path in tmp_path.iterdir())
    assert "is an input" in run("create_pretraining_data", **flags | {"output_file": manual}).error


def test_albert_tf2s_squad_records_have_its_floats(run, letters, tmp_path):
    questions = squad(("Rain.", qa("a", "b", ("Rain", 0)), qa("c", "d", is_impossible=True)))
    (tmp_path / "q.json").write_text(json.dumps(questions))
    flags = {"squad_data_file": tmp_path / "q.json", "fine_tuning_task_type": "squad"}
    flags |= {
        "train_data_output_path": tmp_path / "train",
        "meta_data_file_path": tmp_path / "meta",
    }
    run("create_finetuning_data", "--version_2_with_negative", vocab_file=letters, **flags)
    own = {
        "p_mask": ("float32", [128]),
        "is_impossible": ("float32", []),
        "cls_index": ("int64", []),
    }
    assert parse_records([tmp_path / "train"], features(128, **own))["is_impossible"].tolist() == [
        0,
        1,
    ]
    assert json.loads((tmp_path / "meta").read_text()) == {
        "task_type": "albert_squad",
        "train_data_size": 2,
        "max_seq_length": 128,
        "max_query_length": 64,
        "doc_stride": 128,
        "version_2_with_negative": True,
    }


def test_natural_questions_for_training_and_for_evaluation(run, letters, tmp_path):
    pages = [page(n, "<P> rain falls </P>", long=0, short=[(1, 2)]) for n in range(5)]
    (tmp_path / "nq.jsonl").write_text(json_lines(pages))
    flags = {"input_jsonl": tmp_path / "nq.jsonl", "output_tfrecord": tmp_path / "out"}
    assert "markers" in run("prepare_nq_data", vocab_file=letters, max_examples=3, **flags).err
    records = parse_records([tmp_path / "out"], features(384, answer_types=("int64", [])))
    assert records["answer_types"].tolist() == [3] * 3
    run("prepare_nq_data", "--nois_training", vocab_file=letters, **flags)
    assert (
        len(
            parse_records([tmp_path / "out"], features(384, token_map=("int64", [384])))[
                "token_map"
            ]
        )
        == 5
    )
