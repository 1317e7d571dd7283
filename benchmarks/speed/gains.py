"""The same builds beside version 0.1.0. A peer's speed varies too much to show a gain."""

import contextlib
import functools
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measuring import SHARDMILL
from benchmarks.release import extract_release, python_with
from benchmarks.speed.bench import MB, Bench, Row, Rows, row
from benchmarks.speed.tasks import tiny_tables
from benchmarks.speed.workers import linked_files
from benchmarks.texts import unseen_copies
from tests.support import ROOT

STATIC = ("--objective=nsp", "--dupe_factor=10")
SHORT = ("--max_seq_length=128", "--max_predictions_per_seq=20")


def _python_of_release(bench: Bench) -> tuple[str, ...]:
    if not (source := bench.home / "release").exists():
        source.mkdir()
        extract_release(source)
    return python_with(source)


def tables(bench: Bench) -> Rows:
    """These builds are too short to tell from a start-up's noise, so they time themselves.

    The two versions take turns at every build, since the machine's speed changes within seconds.
    """
    script = ROOT / "benchmarks" / "speed" / "timed_tables.py"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}

    def seconds(builder: subprocess.Popen) -> float:
        print(file=builder.stdin, flush=True)
        start, whole = map(float, builder.stdout.readline().split())
        return whole - start

    for task in ("sqa", "wtq"):
        arguments = task, bench.bert, bench.out, tiny_tables(bench), bench.data / "tables" / task
        with contextlib.ExitStack() as stack:
            builders = [
                stack.enter_context(
                    subprocess.Popen([*one, script, *arguments], text=True, **pipes)
                )
                for one in (python_with(ROOT), _python_of_release(bench))
            ]
            rounds = [list(map(seconds, builders)) for _ in range(1 + 7 * bench.repeats)][1:]
        ours, old = map(statistics.median, zip(*rounds, strict=True))
        count = bench.count("inputs_read")
        yield row(task.upper(), count / ours, "0.1.0", count / old, "questions")


def corpora(bench: Bench) -> Rows:
    programs = SHARDMILL, (*_python_of_release(bench), "-m", "shardmill")

    def compare(work: str, text: Path, vocab: Path, flags: Sequence[str]) -> Row:
        def seconds(program: Sequence[str], own: Path) -> float:
            return bench.pretrain(own, vocab, *flags, program=program).cpu_seconds

        texts, size = (bench.tiny, text), text.stat().st_size / MB
        runs = [functools.partial(seconds, one, own) for one in programs for own in texts]
        for run in runs[1::2]:  # This compiles whatever the input needs.
            run()
        start, whole, old_start, old_whole = bench.in_turns(*runs)
        return row(work, size / (whole - start), "0.1.0", size / (old_whole - old_start), "MB")

    dynamic, seven = ("--masking=dynamic",), bench.seven_languages
    for work, text, vocab, flags in (
        ("Static, English, SentencePiece", bench.corpus("en", 60 * MB), bench.albert, STATIC),
        ("Static, English, WordPiece", bench.corpus("en", 60 * MB), bench.bert, STATIC + SHORT),
        ("Dynamic, English", bench.corpus("en", 200 * MB), bench.albert, dynamic),
        ("Dynamic, Arabic", bench.corpus("ar", 100 * MB), seven, dynamic),
        ("Dynamic, Chinese", bench.corpus("zh", 25 * MB, unseen_copies), seven, dynamic),
        ("Dynamic, Japanese", bench.corpus("ja", 25 * MB, unseen_copies), seven, dynamic),
        ("Dynamic, Thai", bench.corpus("th", 25 * MB, unseen_copies), seven, dynamic),
    ):
        yield compare(work, text, vocab, flags)
    text = linked_files(bench, 10)
    ours, old = (
        bench.pretrain(text, bench.albert, *dynamic, workers=2, program=p) for p in programs
    )
    yield row(
        "Two workers, on 2 GB", 2000 / ours.wall_seconds, "0.1.0", 2000 / old.wall_seconds, "MB/s"
    )
    yield row("Peak memory of a worker there", ours.worker_mb, "0.1.0", old.worker_mb, "MB")
