"""Labelled rows and tables, beside BERT's and TAPAS's converters."""

import sys
from functools import partial
from pathlib import Path

import shardmill
from benchmarks.measuring import measure
from benchmarks.speed.bench import Bench, Row, Rows, row
from benchmarks.texts import write_pairs
from tests.support import oracle

PAIRS, PEER_PAIRS = 1_000_000, 40_000
FILES = ["random-split-1-train", "random-split-1-dev", "test"]


def glue(bench: Bench) -> Rows:
    for count in (1, PEER_PAIRS, PAIRS):
        (folder := bench.home / f"pairs-{count}").mkdir()
        write_pairs(bench.data / "glue" / "MRPC" / "train.tsv", folder / "train.tsv", count)

    def ours(count: int, vocab: Path) -> float:
        paths = f"--data_dir={bench.home}/pairs-{count}", f"--tokenizer={vocab}"
        return bench.build("prepare_glue", "--task_name=MRPC", *paths).cpu_seconds

    def bert(count: int) -> float:
        arguments = bench.home / f"pairs-{count}", bench.bert, f"{bench.out}.tfrecord"
        return measure([sys.executable, "-m", "benchmarks.bert_converter", *arguments]).cpu_seconds

    vocabs = {"SentencePiece": bench.albert, "WordPiece": bench.bert}
    runs = [partial(ours, count, vocab) for vocab in vocabs.values() for count in (1, PAIRS)]
    start, whole, *own = bench.in_turns(partial(bert, 1), partial(bert, PEER_PAIRS), *runs)
    theirs = PEER_PAIRS / (whole - start)
    for kind, start, whole in zip(vocabs, own[::2], own[1::2], strict=True):
        yield row(f"MRPC, {kind}", PAIRS / (whole - start), "BERT", theirs, "pairs")


def tiny_tables(bench: Bench) -> Path:
    (tiny := bench.home / "table").mkdir(exist_ok=True)
    (tiny / "t.csv").write_text("year\n1999\n")
    (tiny / "train.tsv").write_text("question\ttable_file\tanswer_text\n2000?\tt.csv\t1999\n")
    return tiny


def tables(bench: Bench) -> Rows:
    yield from (_tables(bench, task, tiny_tables(bench)) for task in ("sqa", "wtq"))


def _tables(bench: Bench, task: str, tiny: Path) -> Row:
    """Runs in this process, since these builds are too short to tell from a start-up's noise."""

    def ours(folder: Path) -> float:
        paths = {"data_dir": folder, "tokenizer": bench.bert}
        return bench.in_process(
            shardmill.prepare_tables, shardmill.TablesConfig, task_name=task, **paths
        )

    ours(folder := bench.data / "tables" / task)
    start, whole = bench.in_turns(lambda: ours(tiny), lambda: ours(folder))
    job = {"task": task.upper(), "folder": folder, "files": FILES, "mend": False, "length": 512}
    job |= {"vocab": bench.out / "tokenizer" / "vocab.txt", "output": bench.home}
    (theirs,), count = oracle("tapas_features", {"jobs": [job]}), bench.count("inputs_read")
    return row(
        task.upper(), count / (whole - start), "TAPAS", count / theirs["seconds"], "questions"
    )
