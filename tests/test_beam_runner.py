import json
import os
import re
import resource
import signal
import subprocess
import sys
import time

import apache_beam as beam
import psutil
import pytest
import tokenizers

from shardmill import RunOptions, ShardmillError
from shardmill.beam_runner import choose_runner
from shardmill.builds.ledger import Ledger, Stage
from shardmill.dataset.folder import WORK, DatasetFolder
from shardmill.pipelines.units import RunUnits
from tests import worker_tasks
from tests.support import ROOT, contents_of, run_program, slow

STAGE = Stage("test", "Testing", "examples")


def run_units(folder, work, units, workers, runner="DirectRunner"):
    ledger = Ledger(DatasetFolder(str(folder)), "fingerprint")
    ledger.open()
    options = RunOptions(num_workers=workers, runner=runner)
    choose_runner(options).run(beam.Create([units]) | RunUnits(ledger, STAGE, work))
    return [ledger.receipt(STAGE, number).result for number in range(len(units))]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def large(corpus, tmp_path_factory):
    """The flags of a build with several slices and parts."""
    path = tmp_path_factory.mktemp("large") / "large.txt"
    path.write_text("\n\n".join(corpus.texts * 20))
    return [
        *("prepare_pretraining", f"--input_file={path}", f"--tokenizer={corpus.vocab}"),
        *("--objective=nsp", "--max_seq_length=128", "--dev_fraction=0.1", "--num_shards=3"),
    ]


@pytest.fixture(scope="module")
def built_alone(large, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    assert run_program(*large, f"--output_dir={folder}", "--num_workers=1").status == 0
    return contents_of(folder)


def test_four_fresh_processes_share_the_units_without_tensorflow(tmp_path):
    results = run_units(tmp_path, worker_tasks.report_process, list(range(8)), 4)
    pids = [result["pid"] for result in results]
    assert sorted(pids.count(pid) for pid in set(pids)) == [2, 2, 2, 2]
    assert os.getpid() not in pids
    assert not any(result["tensorflow"] for result in results)


@slow
def test_four_workers_write_the_bytes_of_one_and_no_noise(large, built_alone, tmp_path):
    outcome = run_program(*large, "--output_dir=an odd $folder", "--num_workers=4", cwd=tmp_path)
    assert contents_of(tmp_path / "an odd $folder") == built_alone
    titles = {line.split(":")[0] for line in outcome.err.splitlines()}
    assert titles == {"Tokenizer", "Scanning", "Tokenizing", "Writing shards", "Joining shards"}


def test_one_large_file_makes_work_for_every_worker(run, large, tmp_path, monkeypatch):
    monkeypatch.setattr(DatasetFolder, "remove_work", lambda self: None)
    assert run(*large, output_dir=tmp_path, num_workers=1, num_shards=1).status == 0
    for stage in ("tokenize", "write"):
        receipts = [
            json.loads(p.read_text()) for p in (tmp_path / WORK / "receipts" / stage).iterdir()
        ]
        assert sum(receipt["amount"] > 0 for receipt in receipts) >= 4


@pytest.mark.parametrize("runner", ["DirectRunner", "directrunner"])
@slow
def test_100000_elements_need_no_download(runner, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam.runners.portability.prism_runner", None)
    total = tmp_path / "total"
    transform = (
        beam.Create(range(100_000))
        | beam.Reshuffle()
        | beam.CombineGlobally(sum)
        | beam.Map(lambda value: total.write_text(str(value)))
    )
    choose_runner(RunOptions(runner=runner, num_workers=1 if runner.islower() else 2)).run(
        transform
    )
    assert int(total.read_text()) == sum(range(100_000))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_mistake_in_a_worker_is_the_same_error_and_stops_the_others(workers, tmp_path):
    with pytest.raises(ShardmillError) as caught:
        run_units(tmp_path, worker_tasks.misbehave, ["refuse", "linger"], workers)
    assert str(caught.value) == "naïve.txt, line 3: a mistake. Mend it."
    pids = {int(path.stem) for path in tmp_path.glob("*.pid")} - {os.getpid()}
    wait_for(lambda: all(map(gone, pids)))


@slow
def test_the_program_prints_a_workers_mistake_as_its_own(letters, tmp_path):
    (tmp_path / "one.txt").write_text("a b\nc d\ne f\ng h\n")
    flags = ["prepare_pretraining", "--input_file=one.txt", f"--tokenizer={letters}"]
    flags += ["--objective=nsp", "--output_dir=out"]
    inside, outside = (run_program(*flags, f"--num_workers={n}", cwd=tmp_path) for n in (2, 1))
    assert inside.error == outside.error


def test_a_bug_in_a_worker_keeps_its_traceback(tmp_path):
    with pytest.raises(Exception, match=r"(?s)misbehave.*ZeroDivisionError: a bug"):
        run_units(tmp_path, worker_tasks.misbehave, ["crash", "fine"], 2)


def test_a_dead_worker_fails_the_job(tmp_path):
    with pytest.raises(ShardmillError, match="A worker process died"):
        run_units(tmp_path, worker_tasks.misbehave, ["die", "linger"], 2)


@slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_driver_leaves_no_workers_and_the_same_command_finishes(
    blow, large, built_alone, run, tmp_path
):
    flags = [*large, f"--output_dir={tmp_path}", "--num_workers=2", "--progress=false"]
    command = [sys.executable, "-m", "shardmill", *flags]
    driver = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for((tmp_path / WORK / "receipts" / "tokenize").exists)
    workers = psutil.Process(driver.pid).children(recursive=True)
    (os.killpg if blow == signal.SIGINT else os.kill)(driver.pid, blow)
    said = driver.communicate(timeout=120)[1].splitlines()[1:]
    wait_for(lambda: all(gone(worker.pid) for worker in workers))
    assert workers and not (tmp_path / "meta_data.json").exists()
    if blow != signal.SIGKILL:
        assert (driver.returncode, said) == (
            128 + blow,
            ["Interrupted. Run the same command again to finish."],
        )
    assert run(*flags, num_workers=1).status == 0
    assert contents_of(tmp_path) == built_alone


@slow
def test_a_file_that_cannot_be_written_gives_one_message(large, built_alone, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    outcome = run_program(*large, f"--output_dir={tmp_path}", "--num_workers=2", preexec_fn=limit)
    assert "File too large" in outcome.error and str(tmp_path) in outcome.error


@pytest.mark.parametrize("is_program", [True, False])
def test_only_the_program_leaves_out_beams_optional_modules(is_program, corpus, tmp_path):
    (text := tmp_path / "text.txt").write_text("\n\n".join(corpus.texts))
    code = (
        f"import sys, shardmill.cli.main as cli; cli.main(None if {is_program} else sys.argv[1:])\n"
        "print('pyarrow' in sys.modules); import pyarrow"
    )
    flags = f"--input_file={text}", f"--tokenizer={corpus.vocab}", f"--output_dir={tmp_path}/out"
    command = [sys.executable, "-c", code, "prepare_pretraining", *flags]
    assert subprocess.check_output(command, text=True).split()[-1] == str(not is_program)
    assert (tmp_path / "out" / "meta_data.json").exists()


FORKING = """
import functools, json, os, sys, threading
from shardmill import RunOptions, process
process.limit_to_core_beam()
from shardmill.beam_runner import choose_runner
import apache_beam as beam
from shardmill.builds.ledger import Ledger, Stage
from shardmill.dataset.folder import DatasetFolder
from shardmill.pipelines.units import RunUnits
from tests import worker_tasks

folder, case, *units = sys.argv[1:]
(ledger := Ledger(DatasetFolder(folder), "fingerprint")).open()
if case == "thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
steps = beam.Create([units]) | RunUnits(ledger, stage := Stage("", "", ""), worker_tasks.misbehave)
if case == "combine":
    steps = steps | beam.combiners.Count.Globally()
with choose_runner(RunOptions(num_workers=2)).started(lambda: None) as runner:
    runner.run(steps)
print(json.dumps([ledger.receipt(stage, number).result for number in range(len(units))]))
"""


def run_forking(folder, case, *units):
    """Runs units as a command does, in a process that has no other thread."""
    command = [sys.executable, "-c", FORKING, folder, case, *units]
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=variables)


@pytest.mark.skipif(sys.platform != "linux", reason="Workers are forked only on Linux.")
def test_a_forked_worker_takes_the_next_unit_while_another_is_busy(tmp_path):
    done = run_forking(tmp_path, "", "wait for the last", *["fine"] * 5, "last")
    slow_one, *others = json.loads(done.stdout)
    assert all(one["is_forked"] for one in (slow_one, *others))
    assert len({one["pid"] for one in others} | {slow_one["pid"]}) == 2
    assert slow_one not in others


@slow
@pytest.mark.parametrize("case", ["thread", "combine"])
def test_workers_start_afresh_beside_a_thread_or_for_other_transforms(tmp_path, case):
    results = json.loads(run_forking(tmp_path, case, "fine", "fine").stdout)
    assert len({one["pid"] for one in results}) == 2
    assert not any(one["is_forked"] for one in results)


@pytest.mark.parametrize(
    ("unit", "said"),
    [
        ("refuse", r"ShardmillError: naïve.txt, line 3: a mistake. Mend it.\n$"),
        ("crash", r"(?s)misbehave.*ZeroDivisionError: a bug"),
        ("die", "MachineError: A worker process died"),
    ],
)
def test_a_forked_workers_failure_is_reported_and_stops_the_others(tmp_path, unit, said):
    assert re.search(said, run_forking(tmp_path, "", "linger", unit).stderr)
    assert all(gone(int(path.stem)) for path in tmp_path.glob("*.pid"))


def test_workers_do_not_share_a_file_that_a_users_filter_holds_open(corpus, tmp_path):
    (tmp_path / "text.txt").write_text("\n\n".join(corpus.texts * 8))
    (tmp_path / "own.py").write_text(
        "import os\nOPENED_BY = os.getpid()\ndef keep(text): return os.getpid() == OPENED_BY\n"
    )
    flags = "--input_file=text.txt", "--filter=own:keep", "--output_dir=out", "--num_workers=2"
    assert run_program("prepare_corpus", *flags, cwd=tmp_path).status == 0
    train = json.loads((tmp_path / "out" / "meta_data.json").read_text())["splits"]["train"]
    assert train["inputs_used"] == train["inputs_read"] > 0


@slow
@pytest.mark.parametrize("kind", ["a piece that saving changes", "no unknown token"])
def test_forked_workers_tokenize_as_one_worker_does(kind, tmp_path):
    if kind == "no unknown token":
        model = tokenizers.models.Unigram([(piece, -1.0) for piece in ("</s>", "▁", *"ACGT")])
        flags = ["--objective=causal"]
    else:
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "\u2028", *"ACGT"]
        model = tokenizers.models.WordPiece({piece: n for n, piece in enumerate(pieces)})
        flags = ["--objective=mlm"]
    library = tokenizers.Tokenizer(model)
    if kind == "no unknown token":
        library.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    library.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "text.txt").write_text("A C G T A G G T C\n\n" * 500)
    flags += ["--input_file=text.txt", "--tokenizer=tokenizer.json", "--max_seq_length=32"]
    for count in (1, 2):
        own = f"--num_workers={count}", f"--output_dir={count}"
        assert run_program("prepare_pretraining", *flags, *own, cwd=tmp_path).status == 0
    assert contents_of(tmp_path / "1") == contents_of(tmp_path / "2")
