"""Finds a task's files in its released layout, and opens each by the format of its contents."""

import fnmatch
import os
import re
from collections.abc import Iterator

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import frames
from shardmill.readers.chunks import ChunkedFile
from shardmill.readers.preamble import preamble_size
from shardmill.readers.tabular.dialects import open_delimited
from shardmill.readers.text_files import TextFile, head_of
from shardmill.tasks.tables import config as tasks
from shardmill.tasks.tables.features.inputs import Conversation
from shardmill.tasks.tables.readers import tabfact
from shardmill.tasks.tables.readers.delimited import SQA_COLUMNS, WTQ_COLUMNS, SqaFile, WtqFile
from shardmill.tasks.tables.readers.grouping import GroupedFile
from shardmill.tasks.tables.readers.interactions import (
    OPENS_TEXT,
    BinaryInteractions,
    TextInteractions,
)
from shardmill.tasks.tables.readers.wikisql import WikiSqlFile

TableQuestions = ChunkedFile[list[Conversation]]

_SPLITS = ("train", "dev", "test")
# For each task, the possible file names of its three splits. The layout that finds the most splits
# is used, and the first in a tie.
_LAYOUTS = {
    tasks.SQA: ["random-split-1-train.tsv random-split-1-dev.tsv test.tsv"],
    tasks.WTQ: [
        "data/random-split-1-train.tsv data/random-split-1-dev.tsv data/pristine-unseen-tables.tsv",
        "data/training.tsv - data/pristine-unseen-tables.tsv",
    ],
    tasks.WIKISQL: [
        "train.jsonl dev.jsonl test.jsonl",
        "data/train.jsonl data/dev.jsonl data/test.jsonl",
    ],
    tasks.TABFACT: [
        " ".join(f"tokenized_data/{n}_examples.json" for n in ("train", "val", "test"))
    ],
}
_TABFACT_LISTS = "data/train_id.json data/val_id.json data/test_id.json"
_OF_ANY_TASK = [
    *(" ".join(split + suffix for split in _SPLITS) for suffix in (".tsv", ".tfrecord", ".txtpb")),
    "random-split-1-train.tfrecord random-split-1-dev.tfrecord test.tfrecord",
    "train-*-of-* dev-*-of-* test-*-of-*",
]
_TABFACT = re.compile(rb'\s*(\{\s*"[^"]*"\s*:\s*\[\s*\[|\[\s*")')
_JSON = re.compile(rb"\s*\{")
_WTQ = re.compile(rb"(?i)\butterance\b[^\n]*\bcontext\b")


def released_files(task: str, folder: str) -> dict[str, list[str]]:
    """Returns the files of each split that a task's folder has."""
    task = tasks.WIKISQL if task == tasks.SUPERVISED else task
    layouts = [*_LAYOUTS.get(task, ()), *_OF_ANY_TASK]
    if task == tasks.TABFACT and files.exists(files.join(folder, tabfact.STATEMENTS[0])):
        layouts.insert(0, _TABFACT_LISTS)
    best: dict[str, list[str]] = {}
    for layout in layouts:
        found = {
            s: _matching(folder, name) for s, name in zip(_SPLITS, layout.split(), strict=True)
        }
        best = max(best, {split: paths for split, paths in found.items() if paths}, key=len)
    if not best:
        names = dict.fromkeys(layout.split()[0] for layout in (layouts[0], _OF_ANY_TASK[0]))
        raise ShardmillError(
            f"{folder} has no file of {task}, such as {' or '.join(names)}. Check --data_dir, "
            "or name the files as --train_file, --dev_file and --test_file."
        )
    return best


def _matching(folder: str, name: str) -> list[str]:
    place, pattern = os.path.split(files.join(folder, name))
    names = files.list_folder(place) if files.is_folder(place) else []
    return [
        files.join(place, n) for n in names if fnmatch.fnmatchcase(n.removesuffix(".gz"), pattern)
    ]


def open_questions(file: InputFile, data_dir: str | None) -> TableQuestions:
    """Opens a file of questions in whichever format it has.

    Its tables are in `data_dir`, or else beside the file, or one folder up in a released layout.
    """
    if frames.starts_with_frame(head_of(file)):
        return BinaryInteractions(file)
    text, folder = TextFile.open(file), os.path.dirname(file.path)
    head = next(text.blocks(), b"")

    def root(released: str) -> str:
        above = os.path.dirname(folder)
        up = not files.is_folder(files.join(folder, released))
        return data_dir or (
            above if up and files.is_folder(files.join(above, released)) else folder
        )

    if OPENS_TEXT.match(head):
        return TextInteractions.open(text, head)
    if _TABFACT.match(head, preamble_size(head)):
        return tabfact.TabFactFile(file, root(tabfact.TABLES))
    if _JSON.match(head, preamble_size(head)):
        return WikiSqlFile(file, data_dir or folder, text)
    if _WTQ.search(head[:1000]) and b"table_file" not in head[:1000]:
        return WtqFile(file, root("csv"), open_delimited(text, WTQ_COLUMNS))
    return SqaFile(file, data_dir or folder, open_delimited(text, SQA_COLUMNS))


def other_files(source: TableQuestions) -> Iterator[str]:
    return source.other_files() if isinstance(source, GroupedFile) else iter(())


def is_benchmark(source: TableQuestions) -> bool:
    """Users bring their own questions in SQA's form, so only its files' names tell them apart."""
    return type(source) is not SqaFile or "random-split-" in os.path.basename(source.file.path)
