"""Runs each reader on ten times the rows, and on rows ten times as long, under a memory cap.

It also runs the largest single inputs that the limits allow for.
"""

import csv
import json
import random
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from benchmarks.measuring import SHARDMILL, Cost, measure, parser_for
from tests import corpora

Texts = Sequence[str]
Writer = Callable[[Path, Texts], list[str]]
"""Writes an input for each text, and returns the command that reads them."""
CAP, ROWS, WORDS = 3 << 30, 1000, 200
VOCABULARY = [f"w{number}" for number in range(5000)]


def _lines(path: Path, rows: Iterable[Any]) -> None:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def _csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with open(path, "w", newline="") as stream:
        csv.writer(stream).writerows(rows)


def _parquet(path: Path, rows: Iterable[Any]) -> None:
    parquet.write_table(pa.Table.from_pylist(list(rows)), path, compression="zstd")


def _task(
    name: str, write: Callable[[Path, Any], object], row_of: Callable[[str, int], Any], *flags: str
) -> Writer:
    def writer(path: Path, texts: Texts) -> list[str]:
        write(path, [row_of(text, number) for number, text in enumerate(texts)])
        return [f"prepare_{name}", f"--train_file={path}", *flags]

    return writer


def _corpus(contents_of: Callable[[list[list[str]]], str | bytes], *flags: str) -> Writer:
    def writer(path: Path, texts: Texts) -> list[str]:
        contents = contents_of([[text] for text in texts])
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return ["prepare_pretraining", f"--input_file={path}", "--masking=dynamic", *flags]

    return writer


def _labelled(text: str, number: int) -> dict[str, Any]:
    return {"text": text, "label": number % 2}


def _page(text: str, number: int) -> dict[str, Any]:
    span = {"start_token": 0, "end_token": 9}
    found = {"long_answer_candidates": [span], "annotations": [{"long_answer": span}]}
    return {"example_id": number, "question_text": "w1", "document_text": f"<P> {text}", **found}


def _table(rows: int, questions: int, *flags: str) -> Writer:
    """Each text becomes a table, unless the table has a number of `rows`."""

    def writer(path: Path, texts: Texts) -> list[str]:
        asked = [("question", "table_file", "answer_text")]
        for number, text in enumerate(texts):
            cells = [(f"w{n}", n % 997, n % 89) for n in range(rows)] or [
                (word, 1, 2) for word in text.split()[::10]
            ]
            _csv(path.with_name(f"{number}.csv"), [("a", "b", "c"), *cells])
            asked += [("w1", f"{number}.csv", cells[0][0])] * questions
        _csv(path, asked)
        return ["prepare_tables", "--task_name=sqa", f"--train_file={path}", *flags]

    return writer


def _text(path: Path, rows: Texts) -> None:
    path.write_text("\n".join(rows))


READERS: dict[str, Writer] = {
    "CSV rows": _task(
        "classification", _csv, lambda t, n: (t, n % 2), "--text_columns=0", "--label_column=1"
    ),
    "JSON rows": _task("classification", _lines, _labelled),
    "Parquet rows": _task("classification", _parquet, _labelled),
    "fastText": _task("classification", _text, lambda t, n: f"__label__{n % 2} {t}"),
    "Several labels": _task("classification", _lines, _labelled, "--multi_label"),
    "CoNLL": _task("tagging", _text, lambda t, n: f"{t} ".replace(" ", "\tB-X\n")),
    "Spans": _task("tagging", _lines, lambda t, n: {"text": t, "spans": [[0, t.index(" "), "X"]]}),
    "Choices": _task("choice", _lines, lambda t, n: _labelled(t, n) | {"choices": ["w1", "w2"]}),
    "Pairs": _task("pairs", _lines, lambda t, n: {"query": "w1", "positive": t}),
    "SQuAD": _task(
        "squad",
        _lines,
        lambda t, n: {
            "id": n,
            "question": "w1",
            "context": t,
            "answers": [{"text": t.split()[0], "answer_start": 0}],
        },
    ),
    "Natural Questions": _task("nq", _lines, _page),
    "Stories": _task("headlines", _lines, lambda t, n: {"headline": "w1", "articles": [t]}),
    "Tables": _table(0, 1),
    "Plain text": _corpus(corpora.sentences),
    "JSON corpus": _corpus(corpora.jsonl),
    "Parquet corpus": _corpus(corpora.parquet),
    "WET": _corpus(corpora.wet),
    "MediaWiki": _corpus(corpora.mediawiki),
}
# Each has its reader, its rows, and the words in each.
LARGEST: dict[str, tuple[Writer, int, int]] = {
    "256 Parquet rows of 1 MB": (READERS["Parquet rows"], 256, 170_000),
    "64 Parquet documents of 4 MB": (READERS["Parquet corpus"], 64, 680_000),
    "A table of a million rows": (_table(1_000_000, 1), 1, 1),
    "A page of 30 MB": (READERS["Natural Questions"], 1, 5_200_000),
    "1,000 Interactions of 10,000 rows": (
        _table(10_000, 1000, "--write_interactions=binary"),
        1,
        1,
    ),
}


def cost_of(writer: Writer, rows: int, words: int, distinct: int) -> Cost:
    rng = random.Random(0)
    texts = [" ".join(rng.choices(VOCABULARY, k=words)) for _ in range(distinct)]
    with tempfile.TemporaryDirectory() as folder:
        (home := Path(folder)).joinpath("vocab.txt").write_text(
            "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *VOCABULARY])
        )
        command = writer(home / "input", texts * (rows // distinct))
        flags = f"--tokenizer={home}/vocab.txt", f"--output_dir={home}/out", "--num_workers=1"
        return measure(["prlimit", f"--data={CAP}", *SHARDMILL, *command, *flags])


def main() -> None:
    flags = parser_for(__doc__, [*READERS, *LARGEST]).parse_args()
    print("| reader | CPU-seconds | 10 x rows | 10 x length | peak MB | 10 x rows | 10 x length |")
    for name in (name for name in READERS if name in flags.only):
        cost_of(READERS[name], 10, WORDS, 10)  # This compiles.
        sizes = (ROWS, WORDS), (10 * ROWS, WORDS), (ROWS, 10 * WORDS)
        costs = [cost_of(READERS[name], rows, words, rows) for rows, words in sizes]
        cells = [*(f"{c.cpu_seconds:.1f}" for c in costs), *(f"{c.peak_mb:.0f}" for c in costs)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for name in (name for name in LARGEST if name in flags.only):
        cost = cost_of(*LARGEST[name], 1)
        print(f"| {name} | {cost.cpu_seconds:.1f} | {cost.peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
