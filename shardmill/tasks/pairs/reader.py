"""Reads rows of a query, the text that answers it, and hard negatives."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Self

import msgspec

from shardmill.config.settings import items_of
from shardmill.errors import BadInput, quoted
from shardmill.features.labels import label_of
from shardmill.files.inputs import InputFile
from shardmill.readers.chunks import Inputs, LineIssue
from shardmill.readers.json_objects import field
from shardmill.readers.json_values import text_of
from shardmill.readers.tabular.cells import list_in
from shardmill.readers.tabular.columns import A, B, HeaderMismatch, first_place, key_of
from shardmill.readers.tabular.converted_rows import ConvertedRows, Row, StructuredRequest
from shardmill.readers.tabular.row_files import open_rows
from shardmill.tasks.pairs.config import PairsConfig

NEGATIVE, REPEATED = "negative ", "negative_is_positive"
NOT_POSITIVE, _RELEVANT = "not_positive", "relevant"
_JUDGEMENTS = ("label", "relevant", "relevance", "is_duplicate")
_USUAL = {
    A: ("query", "anchor", "question"),
    B: ("positive", "pos", "positives", "positive_passages", "positive_ctxs", "passage", "answer"),
}
_NEGATIVES = re.compile(r"(hard)?neg(ative)?(s|\d*|passages|ctxs)")


class Pair(msgspec.Struct, frozen=True):
    query: str
    positive: str
    negatives: Sequence[str]


class _Columns(StructuredRequest):
    """A column whose flag has its default may also have another usual name."""

    def find(self, header: Sequence[str]) -> dict[str, int]:
        names = dict(self.names)
        for role, usual in _USUAL.items():
            if names[role] != usual[0]:
                continue
            if (place := first_place(usual, header)) is None:
                raise HeaderMismatch(f"has no column {usual[0]!r}", f"Pass --{usual[0]}_column")
            names[role] = header[place]
        if len(names) == 2:
            names |= _negative_roles(
                [name for name in header if _NEGATIVES.fullmatch(key_of(name))]
            )
        is_judged = not key_of(names[B]).startswith("pos")
        if is_judged and (place := first_place(_JUDGEMENTS, header)) is not None:
            names[_RELEVANT] = header[place]
        return StructuredRequest(names, labelled=False).find(header)


def _negative_roles(names: Sequence[str]) -> dict[str, str]:
    return {f"{NEGATIVE}{number}": name for number, name in enumerate(names)}


@dataclasses.dataclass(frozen=True)
class PairFile(ConvertedRows[Pair]):
    """A row with several positives gives a pair for each."""

    @classmethod
    def open(cls, file: InputFile, config: PairsConfig) -> Self:
        texts = (config.query_column, config.positive_column)
        others = items_of(config.negative_columns)
        wanted = _Columns.by_flags(texts, None, _negative_roles(others), labelled=False)
        return cls(file, open_rows(file, wanted))

    def _read(self, row: Row, line: int, found: Inputs[Pair]) -> None:
        if label_of(str(row.get(_RELEVANT))).lower() in ("0", "-1", "false", "no"):
            name = self.rows.names[_RELEVANT]
            raise BadInput(NOT_POSITIVE, f"its {name!r} is {quoted(str(row[_RELEVANT]))}")
        query, positives = self._text(row, A).strip(), _texts_in(row[B])
        if not (query and positives):
            raise BadInput("empty_text", f"its {'positive' if query else 'query'} is empty")
        listed = [
            text for role in row if role.startswith(NEGATIVE) for text in _texts_in(row[role])
        ]
        negatives = dict.fromkeys(listed)
        if not negatives.keys().isdisjoint(positives):
            found.repaired.append(LineIssue(REPEATED, line))
        others = [text for text in negatives if text not in positives]
        found.inputs += [Pair(query, positive, others) for positive in positives]


def _texts_in(cell: Any) -> dict[str, None]:
    """An item may be an object with a text and a title, as in DPR's and Tevatron's files."""
    texts = []
    for item in list_in(cell):
        parts = [field(item, "title"), field(item, "text")] if isinstance(item, dict) else [item]
        if isinstance(item, list) or (isinstance(item, dict) and text_of(parts[1]) is None):
            raise BadInput("nested_field", "a positive or a negative is not a text")
        texts.append(" ".join(filter(None, map(text_of, parts))).strip())
    return dict.fromkeys(filter(None, texts))
