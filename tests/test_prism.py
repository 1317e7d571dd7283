"""Prism, Beam's portable runner, with workers that are separate processes."""

import json
import os
import re
import shlex
import shutil
import signal
import sys
import sysconfig
import threading

import pytest

import shardmill
from tests import release
from tests.conftest import unavailable
from tests.support import ROOT, SHARED_CACHE, contents_of, objects_in, slow, uploaded

pytestmark = slow


@pytest.fixture(scope="module")
def prism():
    path = f"{ROOT}/.venv/servers/bin{os.pathsep}{os.environ['PATH']}"
    if not (program := shutil.which("prism", path=path)):
        unavailable("prism is not installed; `make servers` builds it")
    return ["--runner=PrismRunner", f"--prism_location={program}"]


def test_local_workers_give_the_same_bytes_or_one_message(prism, run, corpus, tmp_path):
    flags = {"input_file": corpus.path, "tokenizer": corpus.vocab, "dupe_factor": 1}
    run("prepare_pretraining", output_dir=tmp_path / "direct", **flags)
    said = run("prepare_pretraining", *prism, num_workers=2, output_dir=tmp_path / "prism", **flags)
    assert said.status == 0, said.err
    assert contents_of(tmp_path / "prism") == contents_of(tmp_path / "direct")
    flags |= {"min_document_chars": 10**6, "output_dir": tmp_path / "none", "num_workers": 1}
    assert "Loosen that filter" in run("prepare_pretraining", *prism, **flags).error


@pytest.fixture(scope="module")
def cluster(prism, tmp_path_factory):
    """The flags for workers that cannot import the checkout."""
    home, python = tmp_path_factory.mktemp("cluster"), sys._base_executable
    variables = {"PYTHONPATH": sysconfig.get_path("purelib")}
    variables["MACHINE_CODE"] = SHARED_CACHE["NUMBA_CACHE_DIR"]
    words = [f"{name}={value}" for name, value in variables.items()]
    command = shlex.join(["exec", "env", *words, python, "-P", f"{ROOT}/tests/prism_worker.py"])
    (home / "start").write_text(f'#!/bin/sh\n{command} {home} "$@"\n')
    (home / "start").chmod(0o700)
    start = f"--environment_config={json.dumps({'command': f'{home}/start'})}"
    return [*prism, "--environment_type=PROCESS", start]


class KillOneOfThree:
    """Waits until three workers are each about to finish a unit of tokenizing, and kills one."""

    def __init__(self):
        self._together, self.workers = threading.Event(), []
        self.has_waited_in_vain = False

    def __call__(self, request, _):
        if (
            request.command != "PUT"
            or "/receipts/tokenize/" not in request.path
            or self._together.is_set()
        ):
            return False
        worker = int(re.search(r"app/(\d+)", request.headers["User-Agent"])[1])
        self.workers.append(worker)
        if len(set(self.workers)) < 3:
            self.has_waited_in_vain |= not self._together.wait(50)
            return False
        os.kill(worker, signal.SIGKILL)
        self._together.set()
        return True


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
@pytest.mark.parametrize("name", ["nsp", "glue", "squad", "tables_sqa"])
def test_three_workers_with_only_the_staged_package_lose_one_and_give_the_local_bytes(
    name, cluster, bucket, tmp_path, caplog, monkeypatch
):
    (url, proxy), inputs = bucket, tmp_path / "in"
    inputs.mkdir()
    release.write_inputs(inputs)
    _, prepare, config, settings = next(job for job in release.jobs(inputs) if job[0] == name)
    settings["tokenizer"] = inputs / "vocab.txt"
    if name == "nsp":  # A unit has only one source, or one split.
        corpus = settings.pop("input_file")
        settings["source"] = [f"{one}={shutil.copy(corpus, inputs / one)}" for one in "abc"]
    elif name != "glue":
        settings["test_file"] = settings["dev_file"]
    prepare(config(output_dir=tmp_path / "local", **settings))

    settings = uploaded(settings, inputs, url)
    strike = KillOneOfThree()
    monkeypatch.setattr(proxy, "watchers", [strike])
    options = shardmill.RunOptions(runner="PrismRunner", num_workers=3, beam_args=cluster[1:])
    prepare(config(output_dir=f"{url}/out", **settings), options)
    assert len(set(strike.workers)) == 3 and not strike.has_waited_in_vain
    assert "A worker died" in caplog.text
    assert objects_in(f"{url}/out") == contents_of(tmp_path / "local")
