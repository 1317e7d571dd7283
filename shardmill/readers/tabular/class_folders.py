"""Reads a folder for each class, such as `pos/0.txt` and `neg/0.txt`. Each file is one row."""

import dataclasses
import itertools
import json
import os
from collections.abc import Iterator, Sequence

import numpy as np

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError, quoted_list
from shardmill.files.inputs import InputFile
from shardmill.readers import text_files
from shardmill.readers.chunks import MAX_ROW_BYTES, Chunk, LineIssue
from shardmill.readers.tabular.columns import LABEL, A, ColumnRequest
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.tokenization.batches import Texts

_FILES_IN_A_SOURCE, _NAMES = 1000, {A: "text", LABEL: "label"}


@dataclasses.dataclass(frozen=True)
class ClassFolder(RowFile):
    """A run of files, of which `file` is the first. A file's place in the run is its line.

    The classes are the folders in `root`, as for Keras's `text_dataset_from_directory`.
    """

    others: tuple[InputFile, ...]
    root: str

    @property
    def form(self) -> str:
        return "a file for each row"

    @property
    def other_files(self) -> Sequence[InputFile]:
        return self.others

    def chunks(self) -> Iterator[Chunk]:
        rows, size, line = list[tuple[str, str, str]](), 0, 1
        for file in (self.file, *self.others):
            rows.append((file.name, _text_of(file), _folders_of(file, self.root)[0]))
            if (size := size + len(rows[-1][1])) >= text_files.BLOCK_BYTES:
                yield Chunk(json.dumps(rows).encode(), line, None)
                rows, size, line = [], 0, line + len(rows)
        if rows:
            yield Chunk(json.dumps(rows).encode(), line, None)

    def parse(self, data: bytes, line: int) -> Rows:
        names, texts, labels = zip(*json.loads(data), strict=True)
        lost = (n for n, text in enumerate(texts) if "\N{REPLACEMENT CHARACTER}" in text)
        repaired = [LineIssue("invalid_utf8", line + n, id=names[n]) for n in lost]
        numbers = np.arange(len(texts))
        return Rows(
            {A: Texts.of(texts), LABEL: Texts.of(labels)}, line + numbers, numbers, [], repaired
        )


def open_class_folders(inputs: Sequence[InputFile], wanted: ColumnRequest) -> list[RowFile]:
    """Returns nothing unless the inputs are text files without columns, in several folders."""
    by_split = itertools.groupby(inputs, lambda file: file.split)
    splits = [_in_classes(list(own)) for _, own in by_split]
    if wanted.names or not all(texts for _, texts, _ in splits):
        return []
    root, texts, _ = splits[0]
    if len({_folders_of(file, root)[0] for file in texts}) < 2:
        return []
    try:
        open_rows(texts[0], wanted)
    except ShardmillError:
        return [
            ClassFolder(run[0], _NAMES, run[1:], root, warnings=() if start else warnings)
            for root, texts, warnings in splits
            for start in range(0, len(texts), _FILES_IN_A_SOURCE)
            for run in [tuple(texts[start : start + _FILES_IN_A_SOURCE])]
        ]
    return []


def _in_classes(inputs: Sequence[InputFile]) -> tuple[str, list[InputFile], tuple[str, ...]]:
    """Returns the folder above a split's classes, the text files in those, and any warnings."""
    texts = [file for file in inputs if os.path.splitext(file.path)[1].lower() in ("", ".txt")]
    folders = {tuple(file.path.split("/")[:-1]) for file in texts}
    levels = zip(*folders, strict=False)
    shared = [names[0] for names in itertools.takewhile(lambda own: len(set(own)) == 1, levels)]
    root = "/".join(shared[:-1] if len(folders) == 1 else shared) + "/"
    texts, warnings = [file for file in texts if _folders_of(file, root)], []
    if left_out := sorted({file.name for file in inputs} - {file.name for file in texts}):
        warnings.append(
            f"Only .txt files in a class's folder are rows, so not {quoted_list(left_out)}."
        )
    if deeper := next((file for file in texts if len(_folders_of(file, root)) > 1), None):
        warnings.append(
            f"A file's class is its outermost folder, such as {_folders_of(deeper, root)[0]!r} for "
            f"{deeper.name}. If that is not so, give the folder that holds the classes."
        )
    return root, texts, tuple(warnings)


def _folders_of(file: InputFile, root: str) -> list[str]:
    return file.path[len(root) :].split("/")[:-1]


def _text_of(file: InputFile) -> str:
    if file.size > MAX_ROW_BYTES:
        raise ShardmillError(
            f"{file.path} is one row, and a row may have {MAX_ROW_BYTES >> 20} MiB. Shorten it."
        )
    with files.open_input(file) as stream:
        return text_encoding.decode(stream.read(), file.path, file.encoding).strip()
