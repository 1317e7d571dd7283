"""Keeps the answers of the reference packages, which take long to import and to run.

An answer is filed under a digest of the oracle's source, the packages' versions and the contents
of its inputs. If any of those changes, the oracle is asked again. `make oracles` renews them all.
Of real data, only checksums are kept.
"""

import gzip
import hashlib
import json
import os
import warnings
import zlib
from pathlib import Path

import numpy as np

from tests.support import ROOT, oracle

ORACLES = ROOT / "tests" / "oracles"
RECORDED = ORACLES / "recorded"
_PINNED = ("sentencepiece=", "tensorflow=", "tokenizers=", "torch=", "transformers=")


def recorded(name, inputs, ask):
    """Returns `ask()`, which runs the oracle `name` on nothing but those `inputs`."""
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    sources = [
        ORACLES / f"{name}.py",
        *sorted(ORACLES.glob("*shims.py")),
        ROOT / "tests/oracles.txt",
    ]
    described = _with_contents([[one for one in pins if one.startswith(_PINNED)], sources, inputs])
    key = hashlib.sha256(json.dumps(described).encode()).hexdigest()[:16]
    if (path := RECORDED / f"{name}-{key}.json.gz").exists():
        return json.loads(gzip.decompress(path.read_bytes()))
    answer = json.dumps(ask())
    if os.environ.get("SHARDMILL_RECORD_ORACLES"):
        RECORDED.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(answer.encode(), mtime=0))
    else:
        warnings.warn(f"The oracle {name} had to run. `make oracles` records it.", stacklevel=2)
    return json.loads(answer)


def recorded_oracle(name, request):
    return recorded(name, request, lambda: oracle(name, request))


def checksums(rows, block=1000):
    """Returns one for each block of rows, so that a difference can be found."""
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    return [zlib.crc32(repr(rows[at : at + block]).encode()) for at in range(0, len(rows), block)]


def _with_contents(value):
    """Replaces each absolute path by a digest of its file, or of the files in its folder."""
    if isinstance(value, dict):
        return {key: _with_contents(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_contents, value))
    if not (isinstance(value, Path) or (isinstance(value, str) and _is_path(value))):
        return value
    if (path := Path(value)).is_dir():
        inside = (one for one in sorted(path.iterdir()) if one.name != "build.json")
        return {one.name: _with_contents(one) for one in inside}
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _is_path(text):
    return os.path.isabs(text) and text.count("/") > 1 and text.strip("/.") and os.path.exists(text)
