import errno
import os

import pytest

from shardmill import ShardmillError, files


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name in ("a.txt", "b.txt", "deep/c.txt", "deep/.hidden", "odd[1],2.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("text")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ("b.txt, ?.txt", ["b.txt", "a.txt"]),
        ("a.txt,deep", ["a.txt", "deep/c.txt"]),
        ("**/[ac].txt", ["a.txt", "deep/c.txt"]),
        ("odd[1],2.txt", ["odd[1],2.txt"]),
        (["deep/c.txt"], ["c.txt"]),
    ],
)
def test_patterns_expand_in_order_without_repeats(tree, patterns, names):
    assert [file.name for file in files.describe(files.match(patterns))] == names


def test_what_cannot_be_an_input_is_named(tree):
    with pytest.raises(ShardmillError, match=r"No file matches 'z\*\.txt'"):
        files.match("a.txt,z*.txt")
    with pytest.raises(ShardmillError, match="is a URL"):
        files.match("ftp://host/a.txt")
    os.mkfifo("pipe")
    with pytest.raises(ShardmillError, match="pipe is a pipe"):
        files.describe(files.match("pipe"))


def test_an_input_that_changes_after_planning_is_refused(tree, tmp_path):
    (file,) = files.describe(files.match("a.txt"))
    (tmp_path / "a.txt").write_text("longer text")
    with pytest.raises(ShardmillError, match="changed during the job"):
        files.open_input(file)


def test_a_failed_attempt_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "file"
    files.publish(str(target), b"old")
    with pytest.raises(ZeroDivisionError), files.publishing(str(target)) as stream:
        stream.write(b"new")
        assert target.read_bytes() == b"old"
        raise ZeroDivisionError
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_a_folder_that_cannot_be_locked_gets_a_warning(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with files.locked(str(tmp_path)):
        assert f"{tmp_path} cannot be locked (No locks available)" in caplog.text


def test_a_folder_is_listed_through_links_and_each_file_once(tree, tmp_path):
    (tmp_path / "deep/.git").mkdir()
    (tmp_path / "deep/.git/config").touch()
    (tmp_path / "deep/again.txt").symlink_to(tmp_path / "a.txt")
    (tmp_path / "linked").symlink_to(tmp_path / "deep")
    for pattern, names in [
        (".", ["a.txt", "b.txt", "deep/c.txt", "odd[1],2.txt"]),
        ("linked,deep,a.txt", ["again.txt", "c.txt"]),
    ]:
        assert [file.name for file in files.describe(files.match(pattern))] == names
