"""Reads a list out of a cell, however the exporting tool wrote it."""

import ast
import contextlib
import re
import warnings
from typing import Any

import numpy as np

from shardmill.readers.json_objects import parse_json
from shardmill.tokenization.batches import Texts

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(rf"{_QUOTED}|[-+]?[0-9]{{1,18}}(?:\.[0-9]*)?|True|False", re.DOTALL)
_FLAT_LIST = re.compile(rf"[\[({{]\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+[\])}}]", re.DOTALL)
_MAX_LITERAL_CHARS = 100_000


def structure_in(value: Any) -> Any:
    """Returns the list or object that a text spells in JSON, Python or NumPy, or else the value."""
    if not (
        isinstance(value, str) and (text := value.strip())[:1] + text[-1:] in ("[]", "{}", "()")
    ):
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return parse_json(text)
    with (
        contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        if _FLAT_LIST.fullmatch(text):  # NumPy writes no commas, and Python would join such items.
            return list(map(ast.literal_eval, _ITEM.findall(text)))
        if len(text) <= _MAX_LITERAL_CHARS and isinstance(
            found := ast.literal_eval(text), list | dict
        ):
            return found
    return value


def list_in(value: Any) -> list[Any]:
    """Returns a cell's list. An empty cell is an empty list, and any other value a list of one."""
    found = structure_in(value)
    if isinstance(found, list):
        return found
    return [] if is_empty(value) else [value]


def is_empty(value: Any) -> bool:
    """Says whether a value is how JSON, pandas, R, SQL or a spreadsheet writes an empty cell."""
    if isinstance(value, str):
        return value.strip() in ("", "NaN", "nan", "NA", "<NA>", "#N/A", "NULL", "null", "\\N")
    return value is None or value != value


def emptied(cells: Texts) -> Texts:
    """Returns the cells without the text of those that only spell an empty one."""
    short, ends = np.flatnonzero(cells.ends - cells.starts <= len("NULL")), cells.ends.copy()
    empty = short[np.fromiter(map(is_empty, cells.select(short)), np.bool_)]
    ends[empty] = cells.starts[empty]
    return Texts(cells.data, cells.starts, ends)
