import os
import subprocess
import sys

from shardmill import compiling


def test_editing_an_imported_function_recompiles_its_callers(tmp_path):
    header = "from shardmill.compiling import compiled\n"
    for name, callee in (("outer", "middle"), ("middle", "inner")):
        caller = f"from {callee} import {callee}\n@compiled\ndef {name}():\n    return {callee}()\n"
        (tmp_path / f"{name}.py").write_text(header + caller)
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(f"{header}@compiled\ndef inner():\n    return {value}\n")
        printed = subprocess.check_output(
            [sys.executable, "-c", "import outer; print(outer.outer())"],
            cwd=tmp_path,
            env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        )
        assert int(printed) == value
    assert list((tmp_path / "cache").rglob("outer*.nbi"))


def test_a_read_only_install_caches_elsewhere_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda path, mode: str(path).startswith(str(tmp_path)))
    assert compiling.compiled(lambda: 7)() == 7
    assert list(tmp_path.rglob("*.nbi"))
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert compiling.compiled(lambda: 8)() == 8
