"""Files that are written past the page cache."""

import errno
import fcntl
import os
import random

import numpy as np
import pytest

from shardmill import files
from shardmill.files import direct_writing

BLOCK = 4096
pytestmark = pytest.mark.skipif(not hasattr(os, "O_DIRECT"), reason="the system has no O_DIRECT")


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(direct_writing, "_CACHED_BYTES", BLOCK)
    monkeypatch.setattr(direct_writing, "_BUFFER_BYTES", 2 * BLOCK)


def write(path, pieces):
    with files.publishing(str(path)) as stream, files.writing_directly(stream) as target:
        assert list(map(target.write, pieces)) == list(map(len, pieces))


@pytest.mark.parametrize("seed", range(30))
def test_any_writes_give_their_bytes(seed, tmp_path):
    rng = random.Random(seed)
    sizes = rng.choices([0, 1, 700, BLOCK - 1, BLOCK, 2 * BLOCK, 9 * BLOCK + 5], k=rng.randrange(7))
    pieces = list(map(rng.randbytes, sizes))
    write(tmp_path / "file", [np.frombuffer(one, np.uint8) for one in pieces])
    assert (tmp_path / "file").read_bytes() == b"".join(pieces)


@pytest.mark.parametrize("refuses", ["the flag", "the write"])
def test_a_file_system_may_refuse_direct_writes(refuses, tmp_path, monkeypatch):
    flags, refused, real = [0], [], os.write

    def refuse_if(is_due):
        if is_due and flags[-1] & os.O_DIRECT:
            refused.append(flags.pop() if refuses == "the flag" else flags[-1])
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    def control(file, command, *new):
        flags.extend(new)
        refuse_if(refuses == "the flag")
        return flags[-1]

    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "write", lambda *given: refuse_if(True) or real(*given))
    write(tmp_path / "file", [data := random.Random(0).randbytes(9 * BLOCK + 5)])
    assert (tmp_path / "file").read_bytes() == data and len(refused) == 1


def test_an_error_in_the_thread_is_raised_and_leaves_no_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*/file"):
        patch.setattr(os, "write", full)
        write(tmp_path / "file", [bytes(3 * BLOCK)])
    assert not list(tmp_path.iterdir())
