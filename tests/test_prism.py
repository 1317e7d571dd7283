"""Prism, Beam's portable runner, with workers that are separate processes."""

import concurrent.futures
import os
import shutil
import signal
import sys
import sysconfig

import pytest

from tests import release
from tests.conftest import unavailable
from tests.support import ROOT, contents_of, objects_in, slow, upload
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
