import ctypes
import gc
import json
import math
import os
import random
import shutil
import signal
import sys
from pathlib import Path
from pydoc_data.topics import topics

import psutil
import pytest

import shardmill
from shardmill import files
from shardmill.cli.main import main
from tests import release, servers
from tests.gcs_mock import GcsMock
from tests.questions import json_lines
from tests.support import ROOT, Corpus, Outcome, slow, verified, write_vocab
from tests.training.forking import trace_without_stacks, use_grappler
from tests.training.support import start_on_jax, words_for

gc.set_threshold(50_000, 20)  # With so many libraries loaded, collecting took a tenth of the time.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(pool, "1")  # Each core already has a process of tests.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# For a tiny model, optimizing the machine code takes longer than all of its updates.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.fsync = lambda _: None  # No test cuts the power, and each build would wait for the disk.
os.environ |= servers.DUMMY_CREDENTIALS
# A shell's background job ignores Ctrl-C, and so would every program that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(os.environ.get("SHARDMILL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the workers finish together."""
    long = {item.path for item in items if slow.mark in item.iter_markers()}
    items.sort(key=lambda item: item.path not in long)


def pytest_collection_finish():
    if "tensorflow" in sys.modules:
        use_grappler(False)  # For a tiny model, it takes longer than all of the updates.
        trace_without_stacks()


@pytest.fixture(scope="session")
def collect_garbage():
    """Finished pipelines and models are old cycles, which would grow to over 10 GB a process.

    In between, freed memory is kept for the next test, since fresh pages are slow to get.
    """
    process, held = psutil.Process(), 0
    gc.freeze()
    shardmill.process.keep_batch_memory()
    shardmill.process._call_glibc = lambda *_: None

    def collect_garbage():
        nonlocal held
        if process.memory_info().rss > held + 500e6:
            gc.collect()
            gc.freeze()  # What is left is mostly modules, which later collections need not scan.
            ctypes.CDLL(None).malloc_trim(0)
            held = process.memory_info().rss

    return collect_garbage


@pytest.fixture(autouse=True)
def _without_garbage(collect_garbage):
    collect_garbage()


@pytest.fixture
def grappler():
    """TensorFlow optimizes its graphs, as it does for users."""
    use_grappler(True)
    yield
    use_grappler(False)


def unavailable(reason):
    if os.environ.get("SHARDMILL_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of real files."""
    if not SHARED.is_dir():
        unavailable(f"the optional test data is not at {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def hub():
    """Returns the path of a file of a Hugging Face model."""
    from huggingface_hub import hf_hub_download

    def download(name, file):
        try:
            return hf_hub_download(name, file)
        except Exception as error:
            unavailable(f"{name} cannot be downloaded: {type(error).__name__}")

    return download


@pytest.fixture(scope="session")
def albert(hub):
    return hub("albert/albert-base-v2", "spiece.model")


@pytest.fixture(scope="session")
def bert(hub):
    return hub("google-bert/bert-base-uncased", "vocab.txt")


@pytest.fixture(scope="session")
def letters(tmp_path_factory):
    """An uncased WordPiece vocabulary that spells any ASCII text."""
    chars = [chr(code) for code in range(33, 127) if not chr(code).isupper()]
    pieces = [*chars, *(f"##{c}" for c in chars if c.isalnum()), "the", "rain", "##ing"]
    return write_vocab(tmp_path_factory.mktemp("letters") / "vocab.txt", pieces)


@pytest.fixture(scope="session")
def manual(tmp_path_factory):
    """Python's manual, with some Russian, Hindi and Japanese."""
    words = ["привет", "читатель", "большой", "фонарь", "कुल", "कल", "फूल", "फल", "ガス", "カス"]
    rng = random.Random(0)
    foreign = "\n".join(" ".join(rng.choices(words, k=8)) for _ in range(200))
    path = tmp_path_factory.mktemp("manual") / "manual.txt"
    path.write_text("\n\n".join([*topics.values(), foreign]), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def trained(manual, tmp_path_factory):
    """The folder of a SentencePiece model made by train_vocab."""
    folder = tmp_path_factory.mktemp("trained")
    config = shardmill.VocabConfig(input_file=manual, output_dir=folder, vocab_size=1000)
    shardmill.train_vocab(config)
    return folder


@pytest.fixture(params=["letters", "trained"])
def either_tokenizer(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def run(capfd):
    """Runs the program in this process. Keywords become flags."""

    def run(*arguments, **flags):
        capfd.readouterr()
        status = main([*map(str, arguments), *(f"--{k}={v}" for k, v in flags.items())])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def run_on_jax():
    """Does the same in a process that has JAX, eight CPU devices, and no TensorFlow."""
    with start_on_jax(JAX_NUM_CPU_DEVICES="8") as process:

        def run_on_jax(name, **flags):
            flags = flags if name == "export" else {"num_replicas": 1} | flags
            print(json.dumps(words_for(name, flags)), file=process.stdin, flush=True)
            return Outcome(*json.loads(process.stdout.readline()))

        yield run_on_jax


@pytest.fixture(scope="session")
def every_task(tmp_path_factory):
    """A folder with a small dataset of each kind, and the digests of their files."""
    home = tmp_path_factory.mktemp("every_task")
    with release.with_its_warnings():
        return home, release.digests_of_every_task(home)


@pytest.fixture
def pretrain(tmp_path, letters):
    """Builds a dataset from a path, or from text or bytes, and returns its folder."""
    counter = iter(range(1000))

    def pretrain(source, /, workers=1, **settings):
        home = tmp_path / f"build{next(counter)}"
        home.mkdir()
        if isinstance(source, str | bytes):
            content = source.encode() if isinstance(source, str) else source
            source = home / "corpus.txt"
            source.write_bytes(content)
        defaults = {"tokenizer": letters, "max_seq_length": 64, "dupe_factor": 1}
        if "token_budget" in settings:
            del defaults["dupe_factor"]
        config = shardmill.PretrainingConfig(
            input_file=source, **{"output_dir": home / "out", **defaults, **settings}
        )
        shardmill.prepare_pretraining(
            config, shardmill.RunOptions(num_workers=workers, progress=False)
        )
        return verified(config.output_dir)

    return pretrain


@pytest.fixture
def clean(tmp_path):
    """Runs prepare_corpus on a path, on bytes, or on texts or rows. Returns its folder."""
    counter = iter(range(1000))

    def clean(source, /, workers=1, **settings):
        (home := tmp_path / f"corpus{next(counter)}").mkdir()
        if isinstance(source, list):
            rows = (row if isinstance(row, dict) else {"text": row} for row in source)
            source = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
        if isinstance(source, bytes):
            (home / "raw").write_bytes(source)
            source = home / "raw"
        config = shardmill.CorpusConfig(
            input_file=source, **{"output_dir": home / "out", **settings}
        )
        shardmill.prepare_corpus(config, shardmill.RunOptions(num_workers=workers, progress=False))
        return verified(config.output_dir)

    return clean


@pytest.fixture
def classify(tmp_path, letters):
    """Builds a dataset from paths, or from text or bytes, and returns its folder."""
    counter = iter(range(1000))

    def classify(train=None, dev=None, test=None, workers=1, **settings):
        home = tmp_path / f"rows{next(counter)}"
        home.mkdir()
        for split, source in (("train", train), ("dev", dev), ("test", test)):
            if isinstance(source, str | bytes):
                (home / split).write_bytes(source.encode() if isinstance(source, str) else source)
                source = home / split
            settings[f"{split}_file"] = source
        defaults = {"output_dir": home / "out", "tokenizer": letters, "max_seq_length": 64}
        config = shardmill.ClassificationConfig(**{**defaults, **settings})
        options = shardmill.RunOptions(num_workers=workers, progress=False)
        shardmill.prepare_classification(config, options)
        return verified(config.output_dir)

    return classify


@pytest.fixture
def prepare_rows(tmp_path, letters):
    """Runs prepare_tagging, prepare_choice or prepare_pairs on paths, text, or a list of rows."""
    counter = iter(range(1000))

    def prepare_rows(task, train=None, dev=None, test=None, workers=1, **settings):
        (home := tmp_path / f"{task}{next(counter)}").mkdir()
        for split, source in (("train", train), ("dev", dev), ("test", test)):
            source = json_lines(source) if isinstance(source, list) else source
            if isinstance(source, str | bytes):
                (home / split).write_bytes(source.encode() if isinstance(source, str) else source)
                source = home / split
            settings[f"{split}_file"] = source
        defaults = {"output_dir": home / "out", "tokenizer": letters, "max_seq_length": 64}
        config = getattr(shardmill, f"{task.title()}Config")(**defaults | settings)
        options = shardmill.RunOptions(num_workers=workers, progress=False)
        getattr(shardmill, f"prepare_{task}")(config, options)
        return verified(config.output_dir)

    return prepare_rows


@pytest.fixture
def ask(tmp_path, letters):
    """Builds questions from paths, text, a SQuAD object or a list of rows. Returns the folder."""
    counter = iter(range(1000))

    def ask(train=None, dev=None, test=None, nq=False, workers=1, **settings):
        home = tmp_path / f"questions{next(counter)}"
        home.mkdir()
        for split, source in (("train", train), ("dev", dev), ("test", test)):
            if isinstance(source, dict | list):
                source = json_lines([source] if isinstance(source, dict) else source)
            if isinstance(source, str | bytes):
                (home / split).write_bytes(source.encode() if isinstance(source, str) else source)
                source = home / split
            settings.setdefault(f"{split}_file", source)
        kind, prepare = shardmill.SquadConfig, shardmill.prepare_squad
        if nq:
            kind, prepare = shardmill.NqConfig, shardmill.prepare_nq
        config = kind(**{"output_dir": home / "out", "tokenizer": letters, **settings})
        prepare(config, shardmill.RunOptions(num_workers=workers, progress=False))
        return verified(config.output_dir)

    return ask


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """A proxy before a real S3 server, which has a bucket named `bucket`."""
    import boto3

    program = shutil.which(
        "minio", path=f"{ROOT}/.venv/servers/bin{os.pathsep}{os.environ['PATH']}"
    )
    if not program:
        unavailable("minio is not installed; `make servers` installs it")
    with servers.minio(program, tmp_path_factory.mktemp("minio")) as port:
        proxy = servers.FlakyProxy(port)
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{proxy.server_port}"
        boto3.client("s3").create_bucket(Bucket="bucket")
        yield proxy


@pytest.fixture(scope="session")
def gcs_emulator(tmp_path_factory):
    with servers.gcs_emulator(tmp_path_factory.mktemp("gcs")) as port:
        yield servers.FlakyProxy(port)


@pytest.fixture(scope="session")
def gcs_mock():
    return servers.FlakyProxy(GcsMock().server_port)


@pytest.fixture(params=["s3", "gs"])
def bucket(request, tmp_path, monkeypatch):
    """The URL of an empty folder in a store, and the proxy before it. `emulated` is `gs` too."""
    servers = {"s3": "minio", "gs": "gcs_mock", "emulated": "gcs_emulator"}
    proxy, scheme = request.getfixturevalue(servers[request.param]), request.param
    if scheme != "s3":
        scheme = "gs"
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{proxy.server_port}")
    files.access._storage.cache_clear()
    proxy.requests.clear()
    proxy.failures.clear()
    yield f"{scheme}://bucket/{tmp_path.name}", proxy
    proxy.rate, proxy.per_second = 0, math.inf
    files.access._storage.cache_clear()


@pytest.fixture
def tabulate(tmp_path, letters):
    """Builds a dataset of tables from a folder, or from the file flags, and returns its folder."""
    counter = iter(range(1000))

    def tabulate(folder, task="sqa", workers=1, **settings):
        defaults = {"output_dir": tmp_path / f"tables{next(counter)}", "tokenizer": letters}
        settings = {**defaults, "max_seq_length": 96, **settings}
        config = shardmill.TablesConfig(data_dir=folder, task_name=task, **settings)
        shardmill.prepare_tables(config, shardmill.RunOptions(num_workers=workers, progress=False))
        return verified(config.output_dir)

    return tabulate


@pytest.fixture
def merged(tmp_path):
    """Merges some paths, and returns the folder."""
    counter = iter(range(1000))

    def merged(*inputs, **settings):
        folder = tmp_path / f"merged{next(counter)}"
        shardmill.merge(shardmill.MergeConfig(inputs=inputs, output_dir=folder, **settings))
        return verified(folder)

    return merged


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("chromium is not on the path")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a file or a URL. The test fails if the page complains, or asks for anything else."""
    complaints, context = [], browser.new_context()

    def visit(place):
        url, page = place if isinstance(place, str) else place.as_uri(), context.new_page()
        page.on("console", lambda one: one.type in ("error", "warning") and complaints.append(one))
        page.on("request", lambda one: one.url.startswith(url) or complaints.append(one))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda one: complaints.append(one))
        page.goto(url)
        return page

    yield visit
    context.close()
    assert complaints == []


@pytest.fixture
def stories(tmp_path, letters):
    """Builds a dataset of headlines from paths or text, and returns its folder."""
    counter = iter(range(1000))

    def stories(train, dev=None, test=None, workers=1, **settings):
        (home := tmp_path / f"stories{next(counter)}").mkdir()
        for split, source in (("train", train), ("dev", dev), ("test", test)):
            if isinstance(source, str):
                (home / f"{split}.json").write_text(source)
                source = home / f"{split}.json"
            settings[f"{split}_file"] = source
        defaults = {"tokenizer": letters, "output_dir": home / "out", "max_num_articles": 3}
        config = shardmill.HeadlinesConfig(
            **defaults | {"len_title": 6, "len_passage": 12} | settings
        )
        shardmill.prepare_headlines(
            config, shardmill.RunOptions(num_workers=workers, progress=False)
        )
        return verified(config.output_dir)

    return stories
