"""`hf://datasets/...`, against a mock of Hugging Face on this machine."""

import gzip

import huggingface_hub
import pytest
from huggingface_hub import constants

from shardmill import ShardmillError, files
from tests import corpora
from tests.corpora import rows_in
from tests.hub_mock import HubMock

ROOT = "hf://datasets/owner/name"
FILES = {
    ".gitattributes": b"*.parquet filter=lfs",
    "README.md": b"# A dataset",
    "data/hi/train-0.parquet": corpora.parquet([[f"row {n}"] for n in range(20)]),
    "data/mr/train 1.jsonl.gz": gzip.compress(corpora.jsonl([["last"]])),
}


@pytest.fixture
def mock(monkeypatch):
    server = HubMock()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    # The library has read HF_ENDPOINT already.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    assert huggingface_hub.hf_hub_url("owner/name", "a", endpoint=endpoint).startswith(endpoint)
    assert huggingface_hub.HfApi().endpoint == endpoint
    files.access._storage.cache_clear()
    server.push(FILES)
    yield server
    server.shutdown()
    files.access._storage.cache_clear()


def test_a_dataset_gives_the_documents_of_its_files(mock, clean):
    texts = [*(f"row {n}" for n in range(20)), "last"]
    assert [row["text"] for row in rows_in(clean(f"{ROOT}/data"))] == texts
    assert list(files.match(f"{ROOT}/**/*.parquet")) == [f"{ROOT}/data/hi/train-0.parquet"]
    assert list(files.match(ROOT)) == [f"{ROOT}/{name}" for name in list(FILES)[1:]]


def test_a_file_is_read_in_ranges_and_from_the_commit_that_it_was_listed_in(mock):
    mock.push({"a.txt": b"old " * 10**6}, "refs/convert/parquet")
    (file,) = files.describe(files.match(f"{ROOT}@refs/convert/parquet/a.txt"))
    mock.push({"a.txt": b"new " * 10**6}, "refs/convert/parquet")
    with files.open_input(file) as stream:
        stream.seek(3_000_000)
        assert stream.read(4) == b"old "
    ((_, first, last),) = mock.ranges
    assert first == 3_000_000 and last - first < 100_000
    assert files.describe(files.match(file.path))[0].etag != file.etag


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("hf://datasets/owner/other/*", "in no dataset or revision"),
        (f"{ROOT}@v9/*", "in no dataset or revision"),
        (f"{ROOT}/none/*.txt", "No file matches"),
        ("hf://owner/name/a.txt", "Write hf://datasets/OWNER/NAME"),
    ],
)
def test_a_wrong_path_gets_its_message(mock, path, message):
    with pytest.raises(ShardmillError, match=message):
        files.match(path)


def test_nothing_is_written_there(mock, clean):
    with pytest.raises(ShardmillError, match="only reads"):
        clean(["text"], output_dir=f"{ROOT}/out")
