"""Prism, Beam's portable runner, with workers that are separate processes."""

import concurrent.futures
import json
import os
import shlex
import shutil
import signal
import sys
import sysconfig
from pathlib import Path

import pytest

import shardmill
from tests import release
from tests.conftest import unavailable
from tests.support import ROOT, SHARED_CACHE, contents_of, objects_in, slow, upload
from tests.test_beam_runner import wait_for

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
    """The flags for workers that cannot import the checkout, and the folder for their files."""
    home, python = tmp_path_factory.mktemp("cluster"), sys._base_executable
    variables = SHARED_CACHE | {"PYTHONPATH": sysconfig.get_path("purelib")}
    words = [f"{name}={value}" for name, value in variables.items()]
    command = shlex.join(["exec", "env", *words, python, "-P", f"{ROOT}/tests/prism_worker.py"])
    (home / "start").write_text(f'#!/bin/sh\n{command} {home} "$@"\n')
    (home / "start").chmod(0o700)
    start = f"--environment_config={json.dumps({'command': f'{home}/start'})}"
    return [*prism, "--environment_type=PROCESS", start], home


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
@pytest.mark.parametrize("name", ["nsp", "glue", "squad", "tables_sqa"])
def test_three_workers_with_only_the_staged_package_lose_one_and_give_the_local_bytes(
    name, cluster, bucket, tmp_path, caplog
):
    def strike():
        wait_for(lambda: any("/receipts/scan/" in path for _, path, _ in proxy.requests))
        wait_for(lambda: len(set(home.glob("worker-*")) - earlier) == 3)
        victim = max(set(home.glob("worker-*")) - earlier)
        os.kill(int(victim.name.split("-")[1]), signal.SIGKILL)

    (flags, home), (url, proxy) = cluster, bucket
    (inputs := tmp_path / "in").mkdir()
    release.write_inputs(inputs)
    upload(inputs, f"{url}/in")
    _, prepare, config, settings = next(job for job in release.jobs(inputs) if job[0] == name)
    settings["tokenizer"] = inputs / "vocab.txt"
    prepare(config(output_dir=tmp_path / "local", **settings))

    for key, value in settings.items():
        settings[key] = (
            str(value).replace(str(inputs), f"{url}/in") if isinstance(value, Path) else value
        )
    options = shardmill.RunOptions(runner="PrismRunner", num_workers=3, beam_args=flags[1:])
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        earlier, struck = set(home.glob("worker-*")), pool.submit(strike)
        prepare(config(output_dir=f"{url}/out", **settings), options)
    struck.result()
    assert "A worker died" in caplog.text
    assert objects_in(f"{url}/out") == contents_of(tmp_path / "local")
