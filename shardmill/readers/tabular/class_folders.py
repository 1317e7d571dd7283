"""Reads a folder for each class, such as `pos/0.txt` and `neg/0.txt`. Each file is one row."""

import dataclasses
import itertools
import json
import os
from collections.abc import Iterator, Sequence

import numpy as np

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.files.inputs import InputFile
from shardmill.readers import text_files
from shardmill.readers.chunks import MAX_ROW_BYTES, Chunk, LineIssue
from shardmill.readers.tabular.columns import LABEL, A, ColumnRequest
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.tokenization.batches import Texts

_FILES_IN_A_SOURCE = 1000


@dataclasses.dataclass(frozen=True)
class ClassFolder(RowFile):
    """A run of files, of which `file` is the first. A file's place in the run is its line."""

    others: tuple[InputFile, ...]

    @property
    def form(self) -> str:
        return "a file for each row"

    @property
    def other_files(self) -> Sequence[InputFile]:
        return self.others

    def chunks(self) -> Iterator[Chunk]:
        rows, size, line = list[tuple[str, str, str]](), 0, 1
        for file in (self.file, *self.others):
            rows.append((file.name, _text_of(file), _class_of(file)))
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
    first = [file for file in inputs if file.split == inputs[0].split]
    is_text = all(os.path.splitext(file.path)[1].lower() in ("", ".txt") for file in inputs)
    if wanted.names or not is_text or len(set(map(_class_of, first))) < 2:
        return []
    try:
        open_rows(inputs[0], wanted)
    except ShardmillError:
        by_split = (tuple(own) for _, own in itertools.groupby(inputs, lambda file: file.split))
        runs = (
            own[start : start + _FILES_IN_A_SOURCE]
            for own in by_split
            for start in range(0, len(own), _FILES_IN_A_SOURCE)
        )
        return [ClassFolder(run[0], {A: "text", LABEL: "label"}, run[1:]) for run in runs]
    return []


def _class_of(file: InputFile) -> str:
    return os.path.basename(os.path.dirname(file.path))


def _text_of(file: InputFile) -> str:
    if file.size > MAX_ROW_BYTES:
        raise ShardmillError(
            f"{file.path} is one row, and a row may have {MAX_ROW_BYTES >> 20} MiB. Shorten it."
        )
    with files.open_input(file) as stream:
        return text_encoding.decode(stream.read(), file.path, file.encoding).strip()
