"""Reads fastText's lines, such as `__label__good Slow, but worth it`."""

import dataclasses
import json
import re
from collections.abc import Iterator

import numpy as np

from shardmill.readers.chunks import Chunk, cut_text, repair_utf8, whole_lines
from shardmill.readers.preamble import is_comment
from shardmill.readers.tabular.columns import LABEL, A
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.readers.text_files import TextFile
from shardmill.tokenization.batches import Texts

_LABEL = re.compile(r"(?<![^\s\ufeff])__label__(\S+?)(?: ?,)?(?!\S)")
_SAMPLED_LINES = 20


def _is_row(line: str) -> bool:
    return "__label__" in line or bool(line.strip() and not is_comment(line.encode()))


def is_fasttext(head: bytes) -> bool:
    lines = list(filter(_is_row, head[:100_000].decode(errors="ignore").split("\n")))
    labelled = [bool(_LABEL.search(line)) for line in lines[:_SAMPLED_LINES]]
    return any(labelled[:1]) and 2 * sum(labelled) > len(labelled)


@dataclasses.dataclass(frozen=True)
class FastTextFile(RowFile):
    text: TextFile

    @property
    def form(self) -> str:
        return "fastText's lines"

    def chunks(self) -> Iterator[Chunk]:
        return cut_text(self.text, whole_lines)

    def parse(self, data: bytes, line: int) -> Rows:
        data, repaired = repair_utf8(data, line)
        lines = {n: own for n, own in enumerate(data.decode().split("\n"), line) if _is_row(own)}
        texts = Texts.of(_LABEL.sub("", own).strip() for own in lines.values())
        labels = list(map(_LABEL.findall, lines.values()))
        rows = Rows({A: texts}, np.fromiter(lines, np.int64), np.arange(len(lines)), [], repaired)
        if LABEL in self.structured:
            return dataclasses.replace(rows, objects={LABEL: labels})
        if LABEL not in self.names:
            return rows
        rows.columns[LABEL] = Texts.of("".join(own[:1]) for own in labels)
        return rows.without(
            np.array([len(own) > 1 for own in labels], np.bool_),
            "several_labels",
            lambda row: f"it has {json.dumps(labels[row][:5])}; pass --multi_label",
        )
