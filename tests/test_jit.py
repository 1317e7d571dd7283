import os
import subprocess
import sys

import pytest

from shardmill import jit, jit_cache, precompile
from tests.support import ROOT, slow

HEADER = "from shardmill.jit import compiled\n"


def start(folder, program):
    variables = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", "-c", program]
    return subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)


def test_editing_an_imported_function_or_constant_recompiles_the_callers(tmp_path):
    sources = {
        "outer": "from own.middle import middle\n@compiled\ndef outer():\n    return middle()\n",
        "middle": "from own import (\n    sizes,\n)\nfrom own.inner import inner\n"
        "from own.limits import LIMIT\n"
        "@compiled\ndef middle():\n    return inner() + LIMIT + sizes.SIZE\n",
        "inner": "@compiled\ndef inner():\n    return 1\n",
        "limits": "LIMIT = 10\n",
        "sizes": "SIZE = 100\n",
    }
    (tmp_path / "own").mkdir()
    for name, source in sources.items():
        (tmp_path / "own" / f"{name}.py").write_text(HEADER + source)
    printed = []
    for edited in (None, "inner", "limits", "sizes"):
        if edited:
            path = tmp_path / "own" / f"{edited}.py"
            path.write_text(path.read_text().replace(" 1", " 2"))
        program = "from own.outer import outer; print(outer())"
        printed.append(int(start(tmp_path, program).communicate()[0]))
    assert printed == [111, 112, 122, 222]
    assert list((tmp_path / "cache").rglob("outer*.nbc"))


def test_a_cached_file_that_was_cut_short_is_compiled_again(tmp_path):
    (tmp_path / "work.py").write_text(HEADER + "@compiled\ndef seven():\n    return 7\n")
    for _ in range(2):
        assert start(tmp_path, "import work; print(work.seven())").communicate()[0] == "7\n"
        (path,) = tmp_path.glob("cache/*/seven*.nbc")
        assert path.stat().st_size > 100
        os.truncate(path, 100)


def test_of_two_processes_that_start_together_only_one_compiles(tmp_path):
    source = "@compiled\ndef total(n):\n    return sum([k * k for k in range(n)])\n"
    (tmp_path / "work.py").write_text(HEADER + source)
    program = (
        "import glob, os, time, work; open(f'ready{os.getpid()}', 'w')\n"
        "while len(glob.glob('ready*')) < 2: time.sleep(0.01)\n"
        "print(work.total(4), len(work.total.stats.cache_misses))"
    )
    both = [start(tmp_path, program) for _ in range(2)]
    assert sorted(one.communicate()[0] for one in both) == ["14 0\n", "14 1\n"]


@pytest.fixture
def fresh_choice():
    yield jit_cache.writable_folder.cache_clear
    jit_cache.writable_folder.cache_clear()


def test_a_read_only_install_caches_elsewhere_or_not_at_all(tmp_path, monkeypatch, fresh_choice):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda path, mode: tmp_path in path.parents and path.exists())
    fresh_choice()
    assert jit.compiled(lambda: 7)() == 7
    assert list(tmp_path.rglob("*.nbc"))
    fresh_choice()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert jit.compiled(lambda: 8)() == 8


@slow
def test_the_loops_that_the_usual_jobs_call_are_compiled_at_install_time():
    command = [sys.executable, "-m", "tests.signatures"]
    listed = subprocess.check_output(command, cwd=ROOT, text=True)
    kept = precompile.SIGNATURES.read_text().splitlines()
    assert listed and set(listed.splitlines()) <= set(kept), "run `make signatures`"
    assert all(precompile.compile_line(line).is_file() for line in kept)
