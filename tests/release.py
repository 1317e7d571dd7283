"""Describes what an installed shardmill offers and writes, through its public API alone.

A release's description is a fixture. To make one, install that release, and run this file from a
checkout: python -P tests/release.py tests/fixtures/v1/release.json
"""

import csv
import dataclasses
import hashlib
import inspect
import json
import random
import sys
import tempfile
from pathlib import Path
from unittest import mock

import shardmill
import shardmill.pipelines

WORDS = ["rain", "falls", "on", "the", "plain", "sun", "shines", "wind", "blows", "7", "28"]
TABLE_TASKS = ("sqa", "wtq", "wikisql", "wikisql_supervised", "tabfact", "pretraining")


def public_names():
    """Returns each public name, with the parameters of a function or the fields of a config."""
    found = {}
    for package in (shardmill, shardmill.pipelines):
        for name in package.__all__:
            value, parameters = getattr(package, name), {}
            if dataclasses.is_dataclass(value) or inspect.isfunction(value):
                listed = inspect.signature(value).parameters.values()
                parameters = {one.name: f"{one.kind.name} {one.default!r}" for one in listed}
            found[f"{package.__name__}.{name}"] = parameters
    return found


def write_inputs(home):
    rng = random.Random(0)

    def text(least, most):
        return " ".join(rng.choices(WORDS, k=rng.randint(least, most)))

    def write_lines(name, rows):
        (home / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    def write_rows(name, rows, separator):
        with open(home / name, "w", newline="") as stream:
            csv.writer(stream, delimiter=separator).writerows(rows)

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS[2:], "ra", "##in", "fall", "##s"]
    (home / "vocab.txt").write_text("\n".join(pieces) + "\n")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "max_position_embeddings": 32, "initializer_range": 0.2}
    (home / "model.json").write_text(json.dumps(sizes))
    documents = ("\n".join(text(3, 12) for _ in range(rng.randint(1, 9))) for _ in range(60))
    (home / "corpus.txt").write_text("\n\n".join(documents) + "\n")
    rows = [(text(1, 40), number % 3) for number in range(50)]
    write_rows("rows.csv", [("text", "label"), *rows], ",")
    for split in ("train", "dev", "test"):
        write_rows(f"{split}.tsv", [("sentence", "label"), *((t, n % 2) for t, n in rows)], "\t")
    contexts = [f"{text(5, 40)} wind {text(5, 20)}" for _ in range(12)]
    answers = [{"text": ["wind"], "answer_start": [c.index("wind")]} for c in contexts]
    questions = (
        {"id": f"q{n}", "question": text(2, 5), "context": context, "answers": answers[n]}
        for n, context in enumerate(contexts)
    )
    write_lines("squad.jsonl", questions)
    span = {"start_token": 0, "end_token": 10}
    annotation = {"long_answer": span, "short_answers": [{"start_token": 2, "end_token": 4}]}
    page = {"long_answer_candidates": [span | {"top_level": True}], "annotations": [annotation]}
    pages = (
        page
        | {"example_id": n, "question_text": text(2, 5), "document_text": f"<P> {text(8, 8)} </P>"}
        for n in range(8)
    )
    write_lines("nq.jsonl", pages)
    stories = ({"headline": text(3, 6), "articles": [text(9, 30), text(9, 30)]} for _ in range(9))
    write_lines("stories.jsonl", stories)
    write_rows("table.csv", [("sun", "wind"), ("rain", 7), ("plain", 28)], ",")
    columns = "id annotator position question table_file answer_coordinates answer_text class_index"
    cells = [(["(1, 1)"], ["28"]), (["(1, 0)"], ["plain"])]
    asked = [(n, 0, 0, text(9, 12), "table.csv", *cells[n // 3], n % 2) for n in range(6)]
    write_rows("questions.tsv", [columns.split(), *asked], "\t")


def jobs(home):
    """Yields each job's name, its function, its config class and its own settings."""

    def both(name):
        return {"train_file": home / name, "dev_file": home / name}

    short = {"max_seq_length": 32}
    corpus = {"input_file": home / "corpus.txt", "dev_fraction": 0.2, **short}
    pretrain = (shardmill.prepare_pretraining, shardmill.PretrainingConfig)
    for objective in ("sop", "nsp", "mlm"):
        yield objective, *pretrain, corpus | {"objective": objective}
    yield "dynamic_packed", *pretrain, corpus | {"masking": "dynamic", "pack": True}
    rows = (shardmill.prepare_classification, shardmill.ClassificationConfig)
    yield "classification", *rows, both("rows.csv") | short
    yield "regression", *rows, both("rows.csv") | short | {"regression": True}
    glue = {"task_name": "SST-2", "data_dir": home}
    yield "glue", shardmill.prepare_glue, shardmill.GlueConfig, glue | short
    yield "squad", shardmill.prepare_squad, shardmill.SquadConfig, both("squad.jsonl") | short
    yield "nq", shardmill.prepare_nq, shardmill.NqConfig, both("nq.jsonl") | short
    stories = both("stories.jsonl") | {"len_title": 8, "len_passage": 16}
    yield "headlines", shardmill.prepare_headlines, shardmill.HeadlinesConfig, stories
    for task in TABLE_TASKS:
        tables = both("questions.tsv") | short | {"task_name": task, "data_dir": home}
        yield f"tables_{task}", shardmill.prepare_tables, shardmill.TablesConfig, tables


def digests_of_every_task(home):
    """Builds a small dataset of each kind, and returns a digest of each of its files."""
    write_inputs(home)
    found = {}
    for name, prepare, kind, settings in jobs(home):
        config = kind(tokenizer=home / "vocab.txt", output_dir=home / name, **settings)
        prepare(config, shardmill.RunOptions(num_workers=1, progress=False))
        for path in sorted((home / name).rglob("*")):
            if path.is_file() and path.name not in (
                "build.json",
                "job.yaml",
            ):  # Those name the machine.
                digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
                found[str(path.relative_to(home))] = digest
    return found


def streams_of(home):
    """Returns a digest of the order and masks in two epochs of some of those datasets."""
    found = {}
    for name in ("sop", "dynamic_packed"):
        data = shardmill.open_dataset(home / name).tf_dataset(batch_size=10**6, seed=7, epochs=2)
        for feature, rows in next(data.as_numpy_iterator()).items():
            found[f"{name}/{feature}"] = hashlib.sha256(rows.tobytes()).hexdigest()[:16]
    return found


def training_flags(home, name):
    """Returns the flags of ten updates on one of those datasets."""
    flags = {"data_dir": home / name, "model_config": home / "model.json", "log_steps": 1}
    return flags | {"num_train_steps": 10, "train_batch_size": 8, "learning_rate": 0.01}


def losses_of_every_task(home):
    """These depend on the first weights, the order, the masks, the model and the optimizer."""
    found = {}
    for name, *_ in jobs(home):
        run = home / f"{name}_run"
        shardmill.train(
            shardmill.TrainConfig(output_dir=run, dropout=0, **training_flags(home, name))
        )
        lines = (run / "metrics.jsonl").read_text().splitlines()
        found[name] = [round(json.loads(line)["loss"], 6) for line in lines]
    return found


def with_its_warnings():
    """The `jobs` have one file for train and dev, of which the release did not always warn."""
    return mock.patch("shardmill.pipelines.plan.overlap.shared_inputs_warnings", lambda *_: ())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        described = {"names": public_names(), "files": digests_of_every_task(home := Path(folder))}
        described |= {"streams": streams_of(home), "losses": losses_of_every_task(home)}
    Path(sys.argv[1]).write_text(json.dumps(described, indent=1) + "\n")
