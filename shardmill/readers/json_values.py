"""Converts a JSON value to the wanted type, however the exporting tool wrote it."""

import re
from typing import Any


def text_of(value: Any) -> str | None:
    """Returns a string or number as text, or else None. pandas writes NaN for an empty cell."""
    if isinstance(value, str):
        return value
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return str(value) if is_number and value == value else None


def list_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None or value != value else [value]


def number_of(value: Any) -> int | None:
    if value is None or (type(value) is int and -(2**62) < value < 2**62):
        return value
    if isinstance(value, str) and re.fullmatch(r"\s*-?\d{1,18}\s*", value):
        return int(value)
    whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole and abs(value) < 2**62 else None


def numbers_of(values: list[Any], absent: int) -> list[int]:
    """Like `number_of` for each value, but fast if all are plain integers or all are missing."""
    types = set(map(type, values))
    if types == {int} and max(map(abs, values)) < 2**62:
        return values
    if types == {type(None)}:
        return [absent] * len(values)
    return [absent if number is None else number for number in map(number_of, values)]


def boolean_of(value: Any) -> bool | None:
    if isinstance(value, str):
        return {"true": True, "1": True, "false": False, "0": False}.get(value.strip().lower())
    return bool(value) if isinstance(value, int | float) else None
