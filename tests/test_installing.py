"""The package works when installed, far from this checkout."""

import concurrent.futures
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, SHARED_CACHE, slow

pytestmark = slow


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the checkout's files as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init",), ("add", "."), (*author, "commit", "-m", "Test")):
        call("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an environment")
    call(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def resolved(python, extras, *flags):
    uv = (sys.executable, "-m", "uv", "pip", "compile", "--python-version", python, *flags)
    extras = (f"--extra={name}" for name in extras)
    return call(*uv, *extras, "--constraint", "constraints.txt", "pyproject.toml", cwd=ROOT)


@pytest.mark.parametrize("extra", ["jax", "cuda", "tpu"])
def test_an_extra_for_jax_resolves_without_tensorflow(extra, tmp_path):
    """It leaves out `libtpu`, which some mirrors of PyPI lack."""
    (overrides := tmp_path / "overrides.txt").write_text("libtpu; sys_platform == 'none'")
    names = re.findall(r"^([\w-]+)==", resolved("3.11", [extra], f"--override={overrides}"), re.M)
    assert {"jax", "keras"} <= set(names) and not any("tensorflow" in name for name in names)
    assert ("jax-cuda13-plugin" in names) == (extra == "cuda")


def test_the_constraints_resolve_on_every_supported_python():
    def with_extras(python):
        return resolved(python, ("dask", "dataflow", "jax", "onnx", "serve"))

    with concurrent.futures.ThreadPoolExecutor() as pool:  # They mostly wait for the index.
        found = pool.map(with_extras, ("3.11.0", "3.12", "3.13"))
        assert all("apache-beam==" in one for one in found)


def follow_dockerfile(context, folder, programs):
    """Runs the steps that both images share, with nothing but the files that they copy."""
    text = (context / "Dockerfile").read_text().replace("\\\n", "")
    (beam,) = re.findall(r"ARG BEAM=(.*)", text)
    assert f"apache-beam=={beam}\n" in (context / "constraints.txt").read_text()
    variables = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    folder.mkdir()
    for step, rest in re.findall(r"^(ARG|COPY|RUN) (?!--from)(.*)", text, re.MULTILINE):
        if step == "ARG":
            variables.update([rest.split("=")])
        else:
            *sources, target = rest.split()
            copy = ["cp", "-r", *(context / name for name in sources), target]
            call(*(copy if step == "COPY" else ["sh", "-c", rest]), cwd=folder, env=variables)


@pytest.mark.parametrize("way", ["wheel", "git", "Dockerfile"])
def test_an_installed_copy_runs_the_main_job(
    way, repository, programs, manual, trained, tmp_path, monkeypatch
):
    """Only the wheel comes with machine code, since each build of that installs Numba again."""
    monkeypatch.setenv("SHARDMILL_PRECOMPILE", str(int(way == "wheel")))
    monkeypatch.setenv("UV_CONSTRAINT", str(ROOT / "constraints.txt"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", SHARED_CACHE["NUMBA_CACHE_DIR"])
    source = f"git+file://{repository}"
    if way == "wheel":
        build = (sys.executable, "-m", "build", "--installer=uv")
        call(*build, "--outdir", tmp_path / "dist", repository)
        (source,) = (tmp_path / "dist").glob("*.whl")
        # uv puts the wheel's dependencies in place minutes sooner, and pip then checks them.
        uv = (sys.executable, "-m", "uv", "pip", "install", "--python", programs / "python")
        call(*uv, f"{source}[dataflow]")
    pip = (programs / "python", "-m", "pip")
    call(*pip, "uninstall", "--yes", "shardmill", cwd=tmp_path)
    if way == "Dockerfile":
        follow_dockerfile(repository, tmp_path / "image", programs)
    else:
        call(*pip, "install", "--constraint", ROOT / "constraints.txt", source, cwd=tmp_path)
    assert "tensorflow" not in call(*pip, "list", cwd=tmp_path)

    flags = (f"--input_file={manual}", f"--tokenizer={trained}", "--output_dir=out")
    command = (programs / "shardmill", "prepare_pretraining", *flags, "--num_workers=2")
    if way == "wheel":
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    summary = call(*command, cwd=tmp_path)
    assert not list(tmp_path.glob("cache/*/*.nbc"))
    examples = json.loads((tmp_path / "out" / "meta_data.json").read_text())["train_data_size"]
    assert examples > 1000 and f"{examples:,}" in summary
