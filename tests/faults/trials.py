"""`python -m tests.faults.trials`: strikes builds at seeded moments, and resumes them."""

import argparse
import collections
import contextlib
import gzip
import io
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from shardmill.cli.main import main
from tests.questions import json_lines, qa, squad
from tests.support import Corpus, contents_of

BLOWS = ("driver killed", "worker killed", "Ctrl-C", "full disk")
# A change belongs to the first stage that has a word in its line.
STAGES = {
    "clean-up": ("remove",),
    "start": ("build.json", "tokenizer/", "current"),
    "scan": ("copies/", "receipts/scan"),
    "dedup": ("fingerprint", "/sort", "/match", "/return"),
    "tokenize": ("tokens/", "arrays/", "receipts/tokenize"),
    "manifest": ("dropped.jsonl", "meta_data.json"),
    "join": ("receipts/join", "publish train-", "publish index/train-"),
    "write": ("",),
}


def commands(home):
    """Returns builds of several units in most stages, whose training shards need joining."""
    corpus = Corpus(home)
    pages = (f"{copy % 8} {text}" for copy in range(10) for text in corpus.texts)
    (home / "large.gz").write_bytes(gzip.compress("\n\n".join(pages).encode(), 1))
    texts = [text.replace("\n", " ")[:300] for text in corpus.texts] * 60
    rows = json_lines({"text": text, "label": len(text) % 3} for text in texts)
    (home / "rows.gz").write_bytes(gzip.compress(rows.encode(), 1))
    asked = ((text, qa(str(n), text[:7], (text[8:15], 8))) for n, text in enumerate(texts[:12000]))
    (home / "squad.json").write_text(json.dumps(squad(*asked)))
    shared = [f"--tokenizer={corpus.vocab}", "--num_shards=1", "--progress=false"]
    return [
        [command, *shared, *flags.format(home).split()]
        for command, flags in (
            (
                "prepare_pretraining",
                "--source=a={0}/large.gz --source=b={0}/corpus.txt --dedup=exact "
                "--sampling=temperature --max_seq_length=128 --dev_fraction=0.1",
            ),
            (
                "prepare_classification",
                "--train_file={0}/rows.gz --dev_file={0}/rows.gz --max_seq_length=256",
            ),
            (
                "prepare_squad",
                "--train_file={0}/squad.json --dev_file={0}/squad.json --compression=gzip",
            ),
        )
    ]


def strike(command, folder, workers, moment, blow):
    """Returns the log of changes, and the exit status."""
    log = folder.with_suffix(".log")
    log.unlink(missing_ok=True)
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    variables = {"PYTHONPATH": paths, "FAULT": json.dumps([str(folder), str(log), moment, blow])}
    flags = [*command, f"--output_dir={folder}", f"--num_workers={workers}"]
    # The workers hold these pipes too, so one that is left behind shows as a time-out.
    done = subprocess.run(
        [sys.executable, "-m", "shardmill", *flags],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
        start_new_session=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return log.read_text().splitlines(), done.returncode


def resume(command, folder):
    """Finishes the build in this process, and returns what it published."""
    flags = [*command, f"--output_dir={folder}", "--num_workers=1"]
    with (
        mock.patch("os.replace", wraps=os.replace) as replace,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        assert main(flags) == 0, said.getvalue()
    return {Path(call.args[1]) for call in replace.call_args_list}


def stage_of(line):
    return next(stage for stage, words in STAGES.items() if any(word in line for word in words))


def run_trials(home, count, tasks=3):
    """Yields the stage and the blow of each trial, having checked its resumed build."""
    rng, builds = random.Random(0), []
    for number, command in enumerate(commands(home)[:tasks]):
        log, status = strike(command, home / f"whole{number}", 1, 0, None)
        assert status == 0
        builds.append((command, log, contents_of(home / f"whole{number}")))
    stages = [stage for stage in STAGES if any(stage in map(stage_of, log) for _, log, _ in builds)]
    for trial in range(count):
        stage, blow = (
            stages[trial % len(stages)],
            BLOWS[(trial + trial // len(stages)) % len(BLOWS)],
        )
        command, log, whole = rng.choice([b for b in builds if stage in map(stage_of, b[1])])
        moment = rng.choice([n for n, line in enumerate(log, 1) if stage_of(line) == stage])
        workers = 2 if blow == "worker killed" or rng.random() < 0.4 else 1
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            folder = Path(scratch, "out")
            struck, status = strike(command, folder, workers, moment, blow)
            assert status or "after publish meta_data.json" in struck[:moment], (struck, blow)
            receipts = set(folder.glob(".shardmill-work/receipts/*/*"))
            assert not receipts & resume(command, folder), "Finished work was repeated."
            assert contents_of(folder) == whole, (command[0], struck[moment - 1], blow)
        yield stage_of(struck[moment - 1]), blow


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    with tempfile.TemporaryDirectory() as home:
        counts = collections.Counter(run_trials(Path(home), parser.parse_args().trials))
    print(f"| stage | {' | '.join(BLOWS)} |\n|---|{'--:|' * len(BLOWS)}")
    for stage in STAGES:
        print(f"| {stage} | {' | '.join(str(counts[stage, blow]) for blow in BLOWS)} |")
    print(f"All {counts.total()} resumed builds equal the unbroken ones.")
