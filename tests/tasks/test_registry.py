"""Shared code knows tasks only through the registry, and another package can add one."""

import dataclasses
import importlib.metadata
import json
import random
import re
import shutil
import site
import subprocess
import sys

import pytest

import shardmill
from shardmill.tasks import Task, registry
from tests.support import ROOT, slow

EXAMPLE = ROOT / "examples" / "truecasing"
MAY_NAME_TASKS = ("tasks/", "cli/old/", "__init__.py", "pipelines/__init__.py")
TWIN = dataclasses.replace(registry.task_named("squad"), commands=())
EXTRA = Task(name="extra", model="absent:Model", predictor="absent:Predictor")


def test_shared_code_names_no_task():
    package = ROOT / "shardmill"
    texts = {
        str(path.relative_to(package)): path.read_text()
        for pattern in ("*.py", "*.html")
        for path in package.rglob(pattern)
    }
    naming = [n for n, text in texts.items() if re.search("squad|tapas|headline|glue", text, re.I)]
    assert "tasks/registry.py" in naming
    assert [name for name in naming if not name.startswith(MAY_NAME_TASKS)] == []


@pytest.mark.parametrize("task", registry.all_tasks(), ids=lambda task: task.name)
def test_every_part_that_a_task_names_can_be_loaded(task):
    from shardmill.tasks import Predictor, TaskModel, TaskRecords

    assert issubclass(task.model_class(), TaskModel)
    assert issubclass(task.predictor_class(), Predictor)
    assert issubclass(task.records_class(), TaskRecords)
    assert all(callable(getattr(shardmill, command.name)) for command in task.commands)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("no_such_package:TASK", "No module named"),
        ("json:loads", "neither a Task nor"),
        (f"{__name__}:TWIN", "already has the name squad"),
    ],
)
def test_a_broken_package_gets_a_warning_and_stops_nothing(monkeypatch, caplog, reference, cause):
    declared = {"broken": reference, "extra": f"{__name__}:EXTRA"}
    entries = [importlib.metadata.EntryPoint(*pair, "") for pair in declared.items()]
    known = registry.all_tasks()
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: entries)
    assert registry.all_tasks.__wrapped__() == (*known, EXTRA)
    assert "The task broken is left out" in caplog.text and cause in caplog.text


def test_the_example_package_is_short():
    sources = [EXAMPLE / "pyproject.toml", *(EXAMPLE / "truecasing").glob("*.py")]
    assert 0 < sum(len(path.read_text().splitlines()) for path in sources) < 150


def write_texts(folder):
    """Only `the` has a capital. Each file ends with a row that has no text."""
    rng = random.Random(0)
    for split, count in (("train", 200), ("dev", 20)):
        texts = (
            " ".join(rng.choices(["The", "rain", "a"], k=rng.randint(1, 9))) for _ in range(count)
        )
        rows = [*({"text": text} for text in texts), {"title": "none"}]
        (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (folder / "new.jsonl").write_text('{"text": "a rain the rain"}\n{"text": 5}\n')


@slow
def test_the_example_package_adds_a_task_to_a_new_environment(letters, tmp_path):
    """The environment has the example installed, and finds the libraries in this one."""
    python = tmp_path / "environment" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    (libraries,) = python.parents[1].glob("lib/*/site-packages")
    borrowed = "".join(f"import site; site.addsitedir({one!r})\n" for one in site.getsitepackages())
    (libraries / "borrowed.pth").write_text(borrowed)
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-deps", source], check=True)

    def run(*arguments):
        command = [python, "-m", "shardmill", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    write_texts(tmp_path)
    assert "prepare_truecasing" in run("--help")
    files = ("--train_file=train.jsonl", "--dev_file=dev.jsonl", f"--tokenizer={letters}")
    built = run("prepare_truecasing", *files, "--max_seq_length=16", "--output_dir=data")
    assert re.search(r"dropped: no_text +1 +1\b", built) and re.search(r"examples +200 +20", built)
    assert "Nothing is wrong" in run("verify", "data")
    assert "rain" in run("inspect", "data")
    settings = ("--model_config=albert-tiny", "--num_train_steps=30", "--learning_rate=0.003")
    assert (
        json.loads(run("train", "--data_dir=data", *settings, "--output_dir=run"))["accuracy"] == 1
    )
    run("predict", "--model_dir=run", "--input_file=new.jsonl", "--output_dir=out")
    good, bad = map(json.loads, (tmp_path / "out" / "predictions.jsonl").read_text().splitlines())
    assert good == {"file": "new.jsonl", "line": 1, "text": "a rain The rain"}
    assert bad["line"] == 2 and "its text must be text" in bad["error"]
